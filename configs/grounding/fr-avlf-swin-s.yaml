# Table 4.
base: fr-avlf-swin-t.yaml
output_dir: runs/grounding/fr-avlf-swin-s
start: {backbone: microsoft/swin-small-patch4-window7-224}
