# Table 4.
base: fr-avlf-swin-t.yaml
output_dir: runs/grounding/fr-avlf-swin-b
start: {backbone: microsoft/swin-base-patch4-window7-224-in22k}
