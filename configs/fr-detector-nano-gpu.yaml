# fr-detector-nano at full length, for one GPU.
base: fr-detector-nano.yaml
output_dir: runs/fr-detector-nano-gpu
model: {freeze: nothing, roi_samples: 128}
augmentation: {crop_size: 448}
optimization: {steps: 5000, minutes: 10, batch_size: 32, backbone_learning_rate: 1.0e-4, average_decay: 0.998}
cache_megabytes: 24000
