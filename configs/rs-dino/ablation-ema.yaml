# Figure 5.
base: ablation-base.yaml
output_dir: runs/rs-dino/ablation-ema
model: {stage_attention: ema}
