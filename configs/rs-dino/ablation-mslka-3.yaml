# Table 4.
base: ablation-base.yaml
output_dir: runs/rs-dino/ablation-mslka-3
model: {attention_stages: 3}
