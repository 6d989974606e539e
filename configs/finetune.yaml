# Teach a detector your own classes. See docs/training.md.
output_dir: runs/finetune
start: {checkpoint: rs-dino-nano}
keep_classes: true
model: {freeze_text_encoder: true}
sources:
  own: {dataset: coco, root: data, split: train}
augmentation: {crop_size: 256, scales: [0.4, 1.0, 1.5], mosaic: 0.5}
optimization:
  steps: 600
  learning_rate: 2.0e-4
  backbone_learning_rate: 3.0e-5
  weight_decay: 0.02
  warmup_steps: 10
  average_decay: 0.98
save_every: 100
