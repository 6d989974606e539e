# Table 7.
base: finetune-dota.yaml
output_dir: runs/rs-dino/finetune-dota-quarter
sources: {dota: {fraction: 0.25}}
