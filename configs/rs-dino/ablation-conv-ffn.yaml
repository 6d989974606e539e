# Table 5.
base: ablation-base.yaml
output_dir: runs/rs-dino/ablation-conv-ffn
model: {decoder_ffn: conv_ffn}
