# Table 7.
base: fr-avlf-pre-swin-l.yaml
output_dir: runs/grounding/fr-avlf-pre-roberta
start: {text_encoder: FacebookAI/roberta-base}
