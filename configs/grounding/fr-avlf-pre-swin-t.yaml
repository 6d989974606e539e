# Table 6.
base: base.yaml
output_dir: runs/grounding/fr-avlf-pre-swin-t
start: {checkpoint: runs/grounding/detector-swin-t}
model: {freeze: pyramid}
