# Table 8: the full model.
base: fr-avlf-pre-deepseek-1.5b.yaml
output_dir: runs/grounding/fr-chagavlf-pre
model: {fusion: multi_level, chag: true}
