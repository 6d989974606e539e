# Table 5.
base: detector-swin-t.yaml
output_dir: runs/grounding/detector-swin-l
start: {backbone: microsoft/swin-large-patch4-window7-224-in22k}
