# Table 6.
base: fr-avlf-pre-swin-t.yaml
output_dir: runs/grounding/fr-avlf-pre-swin-l
start: {checkpoint: runs/grounding/detector-swin-l}
