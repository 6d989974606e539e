# Table 6.
base: ablation-base.yaml
output_dir: runs/rs-dino/ablation-queries-1500
model: {num_queries: 1500}
