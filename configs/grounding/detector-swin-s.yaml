# Table 5.
base: detector-swin-t.yaml
output_dir: runs/grounding/detector-swin-s
start: {backbone: microsoft/swin-small-patch4-window7-224}
