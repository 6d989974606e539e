# Table A6.
base: fr-avlf-pre-swin-l.yaml
output_dir: runs/grounding/ablation-iou-60
model: {chag: true, cascade_ious: [0.60, 0.70, 0.80]}
