# The full model on DIOR, from ImageNet and BERT: what each ablation changes one thing of.
base: base.yaml
output_dir: runs/rs-dino/ablation-base
sources:
  dior: {dataset: dior, root: dior, split: trainval}
