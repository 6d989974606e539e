# Table 8.
base: fr-avlf-pre-deepseek-1.5b.yaml
output_dir: runs/grounding/ablation-multi-level-only
model: {fusion: multi_level}
