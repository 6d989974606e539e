# Table 2, fine-tuned.
base: base.yaml
output_dir: runs/rs-dino/finetune-dota
start: {checkpoint: runs/rs-dino/zero-shot-dota}
sources:
  dota: {dataset: dota, root: dota, split: train, tile_size: 800}
