# The bundled ranker. The card in model_cards/ describes the data.
architecture: box-ranker
output_dir: runs/box-ranker-nano
data_root: data
license: cc-by-nc-4.0

start:
  text_encoder: sentence-transformers/all-MiniLM-L6-v2

# A source with texts gives written sentences to choose by. One with images gives ground and textures to paint with.
sources:
  dior_rsvg: {dataset: dior-rsvg-boxes, split: train, validation_split: val}
  nwpu: {dataset: nwpu, root: nwpu, split: "train:fit", images: labelled}
  cars: {dataset: coco, root: overhead/cars_drone, split: "train:fit"}
  boats: {dataset: coco, root: overhead/boats_marinas, split: "train:fit"}
  buildings: {dataset: coco, root: overhead/buildings_oam, split: "train:fit"}

optimization:
  steps: 2300
  batch_size: 64  # generated sentences
  learning_rate: 3.0e-3
  text_learning_rate: 1.2e-4
  weight_decay: 0.01
  warmup_steps: 150
  decay_from: 0.2
  beta2: 0.98
  clip_norm: 10
  average_decay: 0.997

log_every: 100
save_every: 500
