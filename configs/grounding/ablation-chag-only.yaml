# Table 8.
base: fr-avlf-pre-deepseek-1.5b.yaml
output_dir: runs/grounding/ablation-chag-only
model: {chag: true}
