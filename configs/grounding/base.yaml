# Table 2 of the grounding paper. It used one GPU.
architecture: fr-grounding
data_root: data
model: {fusion: concatenation, chag: false}
sources:
  dior_rsvg: {dataset: dior-rsvg, root: dior-rsvg, split: train}
validation: {dataset: dior-rsvg, root: dior-rsvg, split: val}
validate_every: 1687  # an epoch
augmentation: {crop_size: 800, expressions: 1}
optimization:
  epochs: 12
  batch_size: 16
  learning_rate: 1.0e-4
  backbone_learning_rate: 1.0e-4
  one_cycle: {lowest_rate: 0.01}
  beta2: 0.99
  weight_decay: 0
  average_decay: 0
