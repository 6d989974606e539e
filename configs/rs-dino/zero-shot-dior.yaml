# Table 1: train on the other two datasets, then score on this one.
base: base.yaml
output_dir: runs/rs-dino/zero-shot-dior
sources:
  dota: {dataset: dota, root: dota, split: train, tile_size: 800}
  nwpu: {dataset: nwpu, root: nwpu, split: train}
