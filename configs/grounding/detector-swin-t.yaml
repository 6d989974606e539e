# Section 4.3.2 and Table 5: the detector that the PRE models start from.
architecture: fr-detector
output_dir: runs/grounding/detector-swin-t
data_root: data
sources:
  dior: {dataset: dior, root: dior, split: trainval}
augmentation: {crop_size: 800, whole_images: true, colour: 0, grey: 0, blur: 0}
optimization:
  epochs: 12
  batch_size: 2
  learning_rate: 2.0e-4
  backbone_learning_rate: 2.0e-4
  one_cycle: {lowest_rate: 0.1, length: 0.8333, final_rate: 0.02}
  beta2: 0.99
  weight_decay: 0
  average_decay: 0
