# Table 3.
base: fr-rsvg-swin-t.yaml
output_dir: runs/grounding/fr-rsvg-swin-s
start: {backbone: microsoft/swin-small-patch4-window7-224}
