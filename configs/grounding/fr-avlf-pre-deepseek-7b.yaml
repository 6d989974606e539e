# Table 7.
base: fr-avlf-pre-swin-l.yaml
output_dir: runs/grounding/fr-avlf-pre-deepseek-7b
start: {text_encoder: deepseek-ai/DeepSeek-R1-Distill-Qwen-7B}
