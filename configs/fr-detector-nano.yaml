# The first half of the PRE route for fr-chagavlf-nano: a Faster R-CNN on rs-dino-nano's frozen backbone.
architecture: fr-detector
output_dir: runs/fr-detector-nano
data_root: data
license: cc-by-nc-4.0

start:
  checkpoint: rs-dino-nano
  text_encoder: sentence-transformers/all-MiniLM-L6-v2

model:
  freeze: backbone
  feature_strides: [8, 16, 32, 64, 128]
  pyramid_dim: 64
  anchor_cells: 3
  rpn_samples: 64
  rpn_candidates: 400
  num_proposals: 100
  roi_samples: 48
  roi_dim: 256
  tile_size: 448
  tile_overlap: 96

sources:
  nwpu: {dataset: nwpu, root: nwpu, split: "train:fit", weight: 94}
  kit:
    dataset: yolo
    root: kit_vehicles
    split: all
    weight: 6
    rename: {car: vehicle, truck: vehicle, bus: vehicle, minibus: vehicle}
    classes: [vehicle]

augmentation:
  crop_size: 256
  scales: [0.25, 0.5, 1.2]
  min_object_size: 12
  mosaic: 0.5
  background: 0.12

optimization:
  steps: 4000
  minutes: 13
  learning_rate: 2.0e-3
  weight_decay: 0.02
  warmup_steps: 20
  clip_norm: 5
  average_decay: 0.99
