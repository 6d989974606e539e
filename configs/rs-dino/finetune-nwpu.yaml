# Table 3, fine-tuned.
base: base.yaml
output_dir: runs/rs-dino/finetune-nwpu
start: {checkpoint: runs/rs-dino/zero-shot-nwpu}
sources:
  nwpu: {dataset: nwpu, root: nwpu, split: train}
