# The first of the bundled detector's three runs, on true labels alone. The card in model_cards/ describes the data.
output_dir: runs/rs-dino-nano-teacher
data_root: data
license: cc-by-nc-4.0

start:
  backbone: timm/resnet18.tv_in1k
  text_encoder: sentence-transformers/all-MiniLM-L6-v2

model:
  frozen_stem: true
  attention_stages: 2
  feature_strides: [8, 16, 32]
  projection_norm: batch
  neck_levels: 1
  freeze_text_encoder: true
  standalone_phrases: true
  full_prompt: true
  kinds: {vehicle: [car, bus, truck], tree: [palm tree]}
  d_model: 128
  geometry: pixel
  encoder_layers: 1
  encoder_ffn_dim: 512
  encoder_attention_heads: 4
  encoder_n_points: 4
  dense_proposals: true
  content_queries: selected
  num_queries: 900
  num_training_queries: 160
  decoder_layers: 2
  decoder_ffn_dim: 384
  decoder_attention_heads: 4
  denoising_pairs: 0
  extra_matches: 2
  extra_match_iou: 0.6
  score_margin: 2
  crowd_size: 10
  tile_size: 512
  tile_overlap: 96
  nms_threshold: 0.6
  ground_resolutions: [0.1, 2.0]

any_object: true
exclusive_classes: true

# `classes` holds what a source labels in full, and what its images lack.
sources:
  nwpu:
    dataset: nwpu
    root: nwpu
    split: "train:fit"
    validation_split: "train:holdout"
    images: labelled
    weight: 27
    classes: [airplane, ship, storage tank, baseball diamond, tennis court, basketball court, ground track field, harbor, bridge, vehicle, wind turbine]
    labelled_from: {ship: 28, vehicle: 28}
    augmentation: {scales: [0.17, 0.75, 2.2]}
  nwpu_empty:
    dataset: nwpu
    root: nwpu
    split: "train:fit"
    validation_split: "train:holdout"
    images: empty
    weight: 3
    classes: [airplane, ship, storage tank, baseball diamond, tennis court, basketball court, ground track field, harbor, bridge, vehicle, wind turbine]
    augmentation: {scales: [0.4, 0.9, 1.4]}
  tanks:
    <<: &overhead {dataset: coco, split: "train:fit", validation_split: "train:holdout"}
    root: overhead/tanks_spot
    weight: 9
    classes: [storage tank, airplane, tennis court, basketball court, wind turbine, palm tree]
    augmentation: {scales: [0.55, 1.25, 3.2]}
  pleiades:
    <<: *overhead
    root: overhead/airplanes_pleiades
    weight: 3
    classes: &airport [airplane, ship, harbor, baseball diamond, tennis court, basketball court, ground track field, wind turbine, swimming pool]
    augmentation: {scales: [0.13, 0.55, 2.2]}
  hrplanes:
    <<: *overhead
    root: overhead/airplanes_hrplanes
    weight: 6
    classes: *airport
    augmentation: {scales: [0.33, 0.9, 3.0]}
  masati:
    <<: *overhead
    root: overhead/ships_masati
    weight: 5
    classes: &coast [ship, airplane, baseball diamond, tennis court, basketball court, ground track field, wind turbine]
    augmentation: {scales: [0.55, 1.1, 3.0]}
  marinas:
    <<: *overhead
    root: overhead/boats_marinas
    weight: 6
    classes: *coast
    augmentation: {scales: [0.35, 1.1, 3.0]}
  drone:
    <<: *overhead
    root: overhead/cars_drone
    weight: 4
    rename: {van: car}
    classes: &street [car, bus, truck, vehicle, airplane, ship, storage tank, harbor, baseball diamond, tennis court, basketball court, ground track field, wind turbine, swimming pool, palm tree]
    augmentation: &vehicles {scales: [0.28, 0.85, 3.0], rotation: 0.5}
  kit:
    dataset: yolo
    root: kit_vehicles
    split: all
    weight: 0.7
    rename: {minibus: car}
    classes: *street
    augmentation: *vehicles
  bus_depot:
    dataset: dota
    root: dota/v1.5
    split: all
    weight: 1.3
    rename: {small-vehicle: car, large-vehicle: bus}
    classes: *street
    augmentation: &large_vehicles {scales: [0.2, 0.6, 2.0], rotation: 0.5}
  car_terminal:
    dataset: dota
    root: dota/tiles
    split: all
    weight: 2
    rename: {small-vehicle: car, large-vehicle: truck}
    classes: *street
    augmentation: *large_vehicles
  dota:
    dataset: coco
    root: overhead/dota_tiles
    weight: 5
    rename: {small vehicle: car, large vehicle: vehicle, soccer ball field: object}
    classes: [airplane, ship, storage tank, baseball diamond, tennis court, basketball court, ground track field, harbor, bridge, swimming pool, wind turbine]
    partly_labelled: [car, vehicle, object]
    augmentation: {scales: [0.35, 0.9, 2.5]}
  trees:
    <<: *overhead
    root: overhead/trees_naip
    weight: 7
    classes: [tree, palm tree, airplane, ship, storage tank, harbor, wind turbine]
    augmentation: {scales: [0.55, 1.2, 3.5], swap_channels: 0}
  palms:
    <<: *overhead
    root: overhead/palms_drone
    weight: 2.5
    classes: [palm tree, airplane, ship, storage tank, harbor, baseball diamond, tennis court, basketball court, ground track field, wind turbine, swimming pool, vehicle, building]
    augmentation: {scales: [0.25, 0.8, 2.8], grey: 0.3}
  turbines:
    <<: *overhead
    root: overhead/turbines_naip
    weight: 3
    classes: [wind turbine, airplane, ship, harbor, baseball diamond, tennis court, basketball court, ground track field, swimming pool, palm tree]
    augmentation: {scales: [0.35, 1.0, 3.0], rotation: 0.1}
  oam:
    <<: *overhead
    root: overhead/buildings_oam
    weight: 6
    classes: &village [building, airplane, ship, storage tank, harbor, wind turbine]
    augmentation: &buildings {scales: [0.17, 0.7, 2.2]}
  maxar:
    <<: *overhead
    root: overhead/buildings_maxar
    weight: 4
    classes: *village
    augmentation: *buildings
  pools:
    <<: *overhead
    root: overhead/pools
    weight: 3.5
    classes: [swimming pool, airplane, ship, storage tank, harbor, wind turbine, baseball diamond, ground track field]
    augmentation: {scales: [0.15, 0.6, 2.2], swap_channels: 0, grey: 0.02}
  # Scenes without boxes, as background for what each kind of scene lacks.
  forest: &wild
    dataset: images
    root: overhead/scenes_ucmerced
    split: forest
    weight: 0.2
    classes: [airplane, ship, storage tank, baseball diamond, tennis court, basketball court, ground track field, harbor, bridge, vehicle, wind turbine, swimming pool, building, palm tree]
    augmentation: &scenes {scales: [0.5, 0.9, 2.0]}
  chaparral: {<<: *wild, split: chaparral}
  crops: {<<: *wild, split: agricultural}
  beach: {<<: *wild, split: beach}
  river: {<<: *wild, split: river}
  golf: {<<: *wild, split: golf course}
  runway: {<<: *wild, split: runway}
  fields: {<<: *wild, root: overhead/scenes_rsscn7, split: field}
  town: &built
    <<: *wild
    split: buildings
    weight: 0.3
    classes: [airplane, ship, storage tank, baseball diamond, tennis court, basketball court, ground track field, harbor, wind turbine]
  suburb: {<<: *built, split: dense residential}
  mobile_homes: {<<: *built, split: mobile home park}
  car_parks: {<<: *built, split: parking lot}
  freeway: {<<: *built, split: freeway}
  crossings: {<<: *built, split: intersection}
  far_car_parks: {<<: *built, root: overhead/scenes_rsscn7, split: parking lot}

augmentation:
  crop_size: 320
  min_object_size: 8
  mosaic: 0.7
  background: 0.15
  rotation: 0.2
  stretch: 1.2
  grey: 0.08
  swap_channels: 0.04
  blur: 0.12
  gamma: 0.3
  compression: 0.15
  shapes: 0.3
  absent_labels: 3

optimization:
  steps: 9000
  batch_size: 8
  learning_rate: 8.0e-4
  backbone_learning_rate: 2.5e-4
  weight_decay: 0.05
  warmup_steps: 200
  average_decay: 0.999

cache_megabytes: 6000
log_every: 100
save_every: 200
