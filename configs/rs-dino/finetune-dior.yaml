# Table 1, fine-tuned.
base: base.yaml
output_dir: runs/rs-dino/finetune-dior
start: {checkpoint: runs/rs-dino/zero-shot-dior}
sources:
  dior: {dataset: dior, root: dior, split: trainval}
