# fr-chagavlf-nano at full length, for one GPU. Train fr-detector-nano-gpu first.
base: fr-chagavlf-nano.yaml
output_dir: runs/fr-chagavlf-nano-gpu
start: {checkpoint: runs/fr-detector-nano-gpu}
optimization: {steps: 15000, minutes: 30, batch_size: 16, average_decay: 0.998}
cache_megabytes: 24000
save_every: 500
