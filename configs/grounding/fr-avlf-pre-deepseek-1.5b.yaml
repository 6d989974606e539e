# Table 7.
base: fr-avlf-pre-swin-l.yaml
output_dir: runs/grounding/fr-avlf-pre-deepseek-1.5b
start: {text_encoder: deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B}
