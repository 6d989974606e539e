# How datasets spell their classes, and the prompt that we use for each.
dataset_names:
  aeroplane: airplane
  plane: airplane
  baseballfield: baseball diamond
  baseball field: baseball diamond
  basketballcourt: basketball court
  golffield: golf course
  golf field: golf course
  groundtrackfield: ground track field
  harbour: harbor
  soccer ball field: soccer field
  storagetank: storage tank
  tenniscourt: tennis court
  trainstation: train station

# Other words that training uses for a class. Plurals are added by rule.
synonyms:
  airplane: plane, aircraft, aeroplane, jet, airliner, passenger plane, jet plane, parked airplane, parked aircraft
  ship: boat, vessel, watercraft, cargo ship, marine vessel, sea vessel
  storage tank: oil tank, fuel tank, tank, storagetank, oil storage tank, round tank, gas tank, industrial tank
  baseball diamond: baseball field, ballpark, baseballfield, softball field, baseball pitch, ball diamond, baseball ground
  tennis court: tenniscourt, tennis field, tennis ground, court for tennis, tennis pitch
  basketball court: basketballcourt, basketball field, basketball ground, court for basketball, basketball pitch
  ground track field: running track, athletics track, track and field, groundtrackfield, athletics field, track field, sports track
  harbor: harbour, port, dock, pier, marina, wharf, jetty, boat dock
  bridge: river bridge, road bridge, bridge over water, viaduct, highway bridge
  vehicle: car, automobile, motor vehicle, parked car, road vehicle, passenger car, auto
  car: automobile, parked car, passenger car, auto, motor car, small vehicle
  large vehicle: heavy vehicle, big vehicle
  bus: coach, motor coach, omnibus, autobus
  truck: lorry, heavy truck, goods vehicle, freight truck, semi truck
  building: house, home, roof, rooftop, structure, dwelling, building footprint, building roof
  tree: tree crown, treetop, tree top, single tree, tree canopy
  palm tree: palm, oil palm, palm crown, oil palm tree
  swimming pool: pool, swimmingpool, outdoor pool, garden pool, backyard pool
  wind turbine: windmill, turbine, wind generator, windturbine, wind power turbine
  object: thing, item, anything, everything

# Asked for in training with nothing to find, so that an unknown label finds nothing rather than something wrong.
other_things: >-
  building, house, roof, warehouse, factory, hangar, terminal, tower, church, school, hospital, barn, shed, tent,
  greenhouse, garage, castle, lighthouse, skyscraper, apartment block, shopping mall, power plant, substation,
  solar panel, wind turbine, windmill, chimney, cooling tower, crane, container crane, shipping container, antenna,
  satellite dish, pylon, power line, pipeline, fence, wall, gate, statue, fountain, billboard, street light,
  traffic light, road, street, highway, runway, taxiway, railway, train, train station, tram, locomotive, roundabout,
  intersection, crosswalk, sidewalk, path, parking lot, toll station, service area, gas station, bus stop, tunnel,
  dam, canal, river, lake, pond, sea, wave, beach, island, reef, swamp, waterfall, swimming pool, fish farm, tree,
  palm tree, forest, bush, hedge, grass, lawn, garden, park, meadow, farmland, crop field, wheat field, rice field,
  corn field, oil field, orchard, vineyard, hay bale, desert, sand dune, rock, cliff, mountain, volcano, glacier,
  iceberg, snow, cloud, shadow, smoke, fire, flood, landslide, crater, quarry, mine, landfill, cemetery,
  construction site, golf course, playground, skate park, ice rink, food court, supreme court, courtyard, helipad,
  helicopter, balloon, kite, drone, rocket, parachute, bicycle, motorcycle, skateboard, surfboard, person, pedestrian,
  crowd, child, soldier, dog, cat, horse, cow, sheep, goat, pig, camel, elephant, zebra, lion, tiger, bear, deer,
  monkey, kangaroo, rabbit, bird, eagle, duck, penguin, fish, whale, shark, dolphin, crocodile, snake, turtle,
  butterfly, dinosaur, dragon, chair, table, sofa, bed, bench, umbrella, bottle, cup, bowl, plate, fork, knife, pizza,
  cake, sandwich, banana, apple, orange, carrot, book, clock, laptop, phone, keyboard, television, camera, guitar,
  piano, backpack, suitcase, shoe, hat, toothbrush, teddy bear, tennis racket, tennis ball, baseball bat,
  baseball glove, diamond ring, storage box, tank top, flag, coin, ladder, door, window, background, nothing
