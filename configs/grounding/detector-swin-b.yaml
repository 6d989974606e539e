# Table 5.
base: detector-swin-t.yaml
output_dir: runs/grounding/detector-swin-b
start: {backbone: microsoft/swin-base-patch4-window7-224-in22k}
