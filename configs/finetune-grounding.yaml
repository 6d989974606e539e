# Teach the grounding model your own expressions. See docs/training.md.
architecture: fr-grounding
output_dir: runs/finetune-grounding
start: {checkpoint: fr-chagavlf-nano}
sources:
  own: {dataset: expressions, root: data, split: train}
augmentation: {crop_size: 448, whole_images: true, coverage: 0.55}
optimization: {steps: 600, batch_size: 4, learning_rate: 3.0e-4, warmup_steps: 10, clip_norm: 5, average_decay: 0.98}
save_every: 100
