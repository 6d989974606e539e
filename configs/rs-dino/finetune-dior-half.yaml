# Table 7.
base: finetune-dior.yaml
output_dir: runs/rs-dino/finetune-dior-half
sources: {dior: {fraction: 0.5}}
