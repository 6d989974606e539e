# Table 7.
base: finetune-nwpu.yaml
output_dir: runs/rs-dino/finetune-nwpu-quarter
sources: {nwpu: {fraction: 0.25}}
