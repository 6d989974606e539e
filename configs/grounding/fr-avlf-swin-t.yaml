# Table 4.
base: base.yaml
output_dir: runs/grounding/fr-avlf-swin-t
