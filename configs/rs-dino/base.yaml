# Section 4.1 of the RS-DINO paper. It used 4 GPUs, so 8 images a step.
data_root: data
model:
  feature_strides: [4, 8, 16, 32]
  share_box_heads: true
weigh_by_size: true
augmentation: {crop_size: 800, whole_images: true, colour: 0, grey: 0, blur: 0, rewording: 0, absent_labels: 0}
optimization:
  epochs: 50
  batch_size: 2
  learning_rate: 1.0e-4
  backbone_learning_rate: 1.0e-5
  text_learning_rate: 1.0e-5
  weight_decay: 0
  drops: [0.3, 0.7]  # epochs 15 and 35
  clip_norm: 0.1
  average_decay: 0
