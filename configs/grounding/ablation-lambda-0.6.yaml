# Table A5.
base: fr-avlf-pre-swin-l.yaml
output_dir: runs/grounding/ablation-lambda-0.6
model: {giou_weight: 0.6}
