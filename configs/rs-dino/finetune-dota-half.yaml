# Table 7.
base: finetune-dota.yaml
output_dir: runs/rs-dino/finetune-dota-half
sources: {dota: {fraction: 0.5}}
