# Table 3: train on the other two datasets, then score on this one.
base: base.yaml
output_dir: runs/rs-dino/zero-shot-nwpu
sources:
  dior: {dataset: dior, root: dior, split: trainval}
  dota: {dataset: dota, root: dota, split: train, tile_size: 800}
