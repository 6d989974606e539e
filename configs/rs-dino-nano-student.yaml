# The second of the bundled detector's three runs. Each source gets the teacher's boxes for the classes that it leaves
# unlabelled, so that buildings, trees and cars are learnt on every sensor's imagery and not on one. The teacher
# misses many of them on strange ground, so here its silence teaches nothing.
base: rs-dino-nano-teacher.yaml
output_dir: runs/rs-dino-nano-student
start: {checkpoint: runs/rs-dino-nano-teacher}
teacher: runs/rs-dino-nano-teacher
seed: 1

model:
  kinds: {vehicle: [car, large vehicle], large vehicle: [bus, truck], tree: [palm tree]}
  class_nms_thresholds: {tree: 0.3}

sources:
  nwpu: {weight: 25}
  nwpu_empty: {augmentation: {scales: [0.4, 0.8, 1.15]}}
  dota:
    rename: {large vehicle: large vehicle}
    partly_labelled: [car, large vehicle, vehicle, object]
  trees:
    weight: 9
    fill_in: {building: {threshold: 0.15, scales: [1, 1.5]}}
    partly_labelled: [building]
  maxar:
    fill_in: {tree: &trees {threshold: 0.3, scales: [0.5, 0.7], points: true}}
    partly_labelled: [tree]
  suburb: &suburb
    weight: 1.2
    fill_in: {building: &houses {threshold: 0.32, scales: [0.7, 1]}, vehicle: &cars {threshold: 0.36, scales: [1.4, 2]}}
    partly_labelled: [building, vehicle]
    augmentation: &aerial {scales: [0.45, 0.95, 2.5]}
  mobile_homes: {<<: *suburb, weight: 0.6}
  houses: &houses_and_trees
    <<: [*suburb, &built {dataset: images, root: overhead/scenes_ucmerced}]
    split: medium residential
    weight: 1.8
    classes: [airplane, ship, storage tank, baseball diamond, basketball court, ground track field, harbor, wind turbine]
    fill_in: {building: *houses, vehicle: *cars, tree: *trees}
    partly_labelled: [building, vehicle, tree]
  lone_houses: {<<: *houses_and_trees, split: sparse residential, weight: 1.2}
  town: {<<: *suburb, weight: 0.8}
  car_parks: &road {weight: 2.0, fill_in: {vehicle: *cars}, partly_labelled: [vehicle], augmentation: *aerial}
  freeway: {<<: *road, weight: 0.8}
  crossings: {<<: *road, weight: 0.8}
  marina_scenes:
    <<: *built
    split: harbor
    weight: 1.0
    classes: [airplane, storage tank, baseball diamond, tennis court, basketball court, ground track field, wind turbine, swimming pool, vehicle]
    fill_in: {ship: {threshold: 0.42, scales: [0.5, 0.7]}}
    partly_labelled: [ship]
    augmentation: {scales: [0.35, 0.7, 1.8]}
  airport_scenes:
    <<: *built
    split: airplane
    weight: 0.8
    classes: [ship, baseball diamond, tennis court, basketball court, ground track field, harbor, wind turbine, swimming pool]
    fill_in: {airplane: &sure {threshold: 0.5, scales: [0.7, 1]}}
    partly_labelled: [airplane]
    augmentation: &small {scales: [0.35, 0.7, 1.8]}
  tank_scenes:
    <<: *built
    split: storage tanks
    weight: 0.7
    classes: [airplane, ship, baseball diamond, tennis court, basketball court, ground track field, harbor, wind turbine]
    fill_in: {storage tank: *sure}
    partly_labelled: [storage tank]
    augmentation: *small
  tennis_scenes:
    <<: *built
    split: tennis court
    weight: 0.7
    classes: &not_in_parks [airplane, ship, storage tank, harbor, bridge, wind turbine]
    fill_in: {tennis court: *sure}
    partly_labelled: [tennis court]
    augmentation: *small
  baseball_scenes:
    <<: *built
    split: baseball diamond
    weight: 0.5
    classes: *not_in_parks
    fill_in: {baseball diamond: {threshold: 0.5, scales: [0.35, 0.5]}}
    partly_labelled: [baseball diamond]
    augmentation: *small

augmentation:
  coarsen: 0.2

optimization:
  steps: 2000
  warmup_steps: 60
  learning_rate: 6.0e-4
  backbone_learning_rate: 2.0e-4
  average_decay: 0.995
