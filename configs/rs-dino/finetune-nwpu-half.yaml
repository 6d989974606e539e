# Table 7.
base: finetune-nwpu.yaml
output_dir: runs/rs-dino/finetune-nwpu-half
sources: {nwpu: {fraction: 0.5}}
