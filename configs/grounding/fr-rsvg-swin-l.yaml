# Table 3.
base: fr-rsvg-swin-t.yaml
output_dir: runs/grounding/fr-rsvg-swin-l
start: {backbone: microsoft/swin-large-patch4-window7-224-in22k}
