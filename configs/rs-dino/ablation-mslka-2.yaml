# Table 4.
base: ablation-base.yaml
output_dir: runs/rs-dino/ablation-mslka-2
model: {attention_stages: 2}
