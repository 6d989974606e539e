# Table 5.
base: ablation-base.yaml
output_dir: runs/rs-dino/ablation-ffn
model: {decoder_ffn: ffn}
