# Table 5.
base: ablation-base.yaml
output_dir: runs/rs-dino/ablation-glu
model: {decoder_ffn: glu}
