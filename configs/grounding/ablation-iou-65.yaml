# Table A6.
base: fr-avlf-pre-swin-l.yaml
output_dir: runs/grounding/ablation-iou-65
model: {chag: true, cascade_ious: [0.65, 0.75, 0.85]}
