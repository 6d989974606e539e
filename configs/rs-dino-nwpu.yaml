# A ten-class detector from NWPU and a few vehicle scenes, in 95 minutes on two CPU cores.
output_dir: runs/rs-dino-nwpu
data_root: data
license: cc-by-nc-4.0

start:
  backbone: timm/resnet18.tv_in1k
  text_encoder: sentence-transformers/all-MiniLM-L6-v2

model:
  frozen_stages: 1
  feature_strides: [8, 16, 32]
  freeze_text_encoder: true
  standalone_phrases: true
  d_model: 128
  geometry: pixel
  encoder_layers: 2
  encoder_ffn_dim: 384
  encoder_attention_heads: 4
  encoder_n_points: 2
  content_queries: selected
  num_queries: 400
  num_training_queries: 100
  decoder_layers: 3
  decoder_ffn_dim: 384
  decoder_attention_heads: 4
  denoising_pairs: 16
  extra_matches: 3
  crowd_size: 16
  tile_size: 512
  tile_overlap: 96
  nms_threshold: 0.6
  ground_resolutions: [0.1, 2.0]

sources:
  nwpu: {dataset: nwpu, root: nwpu, split: "train:fit", weight: 86}
  kit:
    dataset: yolo
    root: kit_vehicles
    split: all
    weight: 5
    rename: {car: vehicle, truck: vehicle, bus: vehicle, minibus: vehicle}
    classes: &street_classes [vehicle, airplane, ship, storage tank, harbor]
  dota_depot: &dota_vehicles
    dataset: dota
    root: dota/v1.5
    split: all
    weight: 2
    rename: {small-vehicle: vehicle, large-vehicle: vehicle}
    classes: *street_classes
  dota_car_park: {<<: *dota_vehicles, root: dota/tiles, weight: 4}
  dota_marina: {dataset: dota, root: dota/v1.0, split: all, exclude: [P1888], weight: 3, classes: [ship, airplane]}

validation: {dataset: nwpu, root: nwpu, split: "train:holdout"}

augmentation:
  crop_size: 256
  scales: [0.2, 0.75, 1.6]
  min_object_size: 11
  mosaic: 0.5
  background: 0.2
  grey: 0.12
  swap_channels: 0.12
  blur: 0.15

optimization:
  steps: 8000
  minutes: 95
  batch_size: 8
  learning_rate: 5.0e-4
  backbone_learning_rate: 1.5e-4
  weight_decay: 0.02
  warmup_steps: 100

save_every: 100
