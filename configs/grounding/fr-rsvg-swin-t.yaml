# Table 3.
base: base.yaml
output_dir: runs/grounding/fr-rsvg-swin-t
model: {feature_strides: [32]}
