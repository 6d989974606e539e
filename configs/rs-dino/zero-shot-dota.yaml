# Table 2: train on the other two datasets, then score on this one.
base: base.yaml
output_dir: runs/rs-dino/zero-shot-dota
sources:
  dior: {dataset: dior, root: dior, split: trainval}
  nwpu: {dataset: nwpu, root: nwpu, split: train}
