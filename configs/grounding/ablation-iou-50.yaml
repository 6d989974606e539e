# Table A6.
base: fr-avlf-pre-swin-l.yaml
output_dir: runs/grounding/ablation-iou-50
model: {chag: true, cascade_ious: [0.50, 0.60, 0.70]}
