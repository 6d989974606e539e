# rs-dino-nano's first run at full length, for one GPU: larger crops and batches, and nothing frozen in the backbone.
base: rs-dino-nano-teacher.yaml
output_dir: runs/rs-dino-nano-gpu
model: {frozen_stem: false, num_training_queries: 400, denoising_pairs: 64, crowd_size: 64}
augmentation: {crop_size: 512}
optimization: {steps: 12000, minutes: 30, batch_size: 32, learning_rate: 6.0e-4, backbone_learning_rate: 3.0e-4}
cache_megabytes: 24000
save_every: 500
