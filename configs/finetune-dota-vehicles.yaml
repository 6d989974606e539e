# A worked example: two classes that rs-dino-nano was never taught, from two DOTA images.
base: finetune.yaml
output_dir: runs/finetune-dota-vehicles
data_root: data
sources:
  own: {dataset: dota, root: dota/v1.5, split: all}
  car_park: {dataset: dota, root: dota/tiles, split: all}
augmentation: {scales: [0.3, 0.55, 1.1]}
optimization: {steps: 80}
