# Table 4.
base: ablation-base.yaml
output_dir: runs/rs-dino/ablation-mslka-0
model: {attention_stages: 0}
