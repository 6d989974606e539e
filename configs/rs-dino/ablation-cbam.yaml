# Figure 5.
base: ablation-base.yaml
output_dir: runs/rs-dino/ablation-cbam
model: {stage_attention: cbam}
