# Table A5.
base: fr-avlf-pre-swin-l.yaml
output_dir: runs/grounding/ablation-lambda-1.4
model: {giou_weight: 1.4}
