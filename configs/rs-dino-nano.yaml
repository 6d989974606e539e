# The bundled detector: the last of three runs, after rs-dino-nano-teacher and rs-dino-nano-student. The student finds
# most houses and cars on strange ground, so in towns its silence now counts as background.
base: rs-dino-nano-student.yaml
output_dir: runs/rs-dino-nano
start: {checkpoint: runs/rs-dino-nano-student}
teacher: runs/rs-dino-nano-student
seed: 2

model:
  class_nms_thresholds: {tree: 0.3, building: 0.45}
  small_object_size: 20
  full_score_size: 32
  cpu_bfloat16: true
  naming_model: google/siglip2-base-patch16-224
  naming_revision: 75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2

sources:
  trees: {fill_in: {building: {threshold: 0.35}}, partly_labelled: []}
  maxar: {fill_in: {tree: {threshold: 0.36}}}
  suburb: &suburb
    fill_in: {building: &houses {threshold: 0.4}, vehicle: &cars {threshold: 0.45}}
    partly_labelled: []
  mobile_homes: *suburb
  town: {<<: *suburb, partly_labelled: [building]}
  houses: &houses_and_trees
    fill_in: {building: {threshold: 0.45}, vehicle: *cars, tree: {threshold: 0.42}}
    partly_labelled: [tree]
  lone_houses: *houses_and_trees
  far_houses:
    dataset: images
    root: overhead/scenes_rsscn7
    split: residential area
    weight: 1.2
    classes: [airplane, storage tank, ground track field, wind turbine]
    fill_in: {building: {threshold: 0.4, scales: [1, 1.5]}}
    partly_labelled: [building]
    augmentation: {scales: [0.6, 1.1, 2.5]}
  car_parks: &road {fill_in: {vehicle: {threshold: 0.42}}, partly_labelled: []}
  freeway: *road
  crossings: *road

optimization:
  steps: 3600
  average_decay: 0.998
