# The bundled grounding checkpoint. Train fr-detector-nano first.
architecture: fr-grounding
output_dir: runs/fr-chagavlf-nano
data_root: data
license: cc-by-nc-4.0

start:
  checkpoint: runs/fr-detector-nano
  text_encoder: sentence-transformers/all-MiniLM-L6-v2

model:
  freeze: pyramid
  text_rows: 23
  text_grid: 14
  attention_heads: 2
  key_grid: 7
  rpn_samples: 64
  rpn_candidates: 600
  num_proposals: 150
  roi_samples: 32
  rank_by_sentence: true
  tile_size: 544

sources:
  nwpu: {dataset: nwpu, root: nwpu, split: "train:fit"}

validation: {dataset: nwpu, root: nwpu, split: "train:holdout"}

augmentation:
  crop_size: 448
  whole_images: true
  coverage: 0.55
  colour: 0.5
  grey: 0.05
  blur: 0.05
  expressions: 4

optimization:
  steps: 4000
  minutes: 15
  batch_size: 4
  learning_rate: 1.0e-3
  head_learning_rate: 3.0e-4
  weight_decay: 0.02
  warmup_steps: 20
  clip_norm: 5
  average_decay: 0.98

save_every: 100
