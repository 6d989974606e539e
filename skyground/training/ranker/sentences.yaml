# What surrounds the conditions in a generated sentence. The notation is that of conditions.yaml.
# T is the description of what is sought, and X some other noun, which is no landmark.
macros:
  find: find|find|find|locate|show me|show|detect|select|mark|identify|get|give me|point to|point out|look for|box|outline|circle|pinpoint|spot|pick|choose|get me|find me|search for|zoom in on|zoom to|draw a box around|put a box on|label|flag|track|go to|fetch|grab|isolate|ground|tag|focus on|look at|take me to|bring up|return|segment|indicate|dig up|seek out|call out|frame|target|extract|check|inspect|lock onto|pull up|click on|point at|help me find|try to find|tell me about|draw a bounding box around|give the coordinates of|show the location of|give me the position of|narrow it down to|jump to|pan to|center on|drop a pin on|figure out where to find|(draw|put|place|add|make) a (red|green|yellow|blue|big|small|tight||||) (rectangle|square|circle|box|frame|ring|outline|dot|cross|polygon) (around|on|over|round|at)|(output|return|report|provide|compute) the (bounding box|box|bbox|rectangle|position|center|corners|size|extent) (of|for)
  ask: can you|could you|would you|will you|can u|could you please|would you please|can you please|would you kindly|do you think you could|are you able to|i'd like you to|i need you to|i want you to|please|pls|plz|kindly|just|now|go and|try and|let's|is it possible to|i was wondering if you could|be a dear and|it would be great if you could|your task is to|you should|would it be possible to|how about you|why don't you
  want: i want|i need|i'm looking for|i am looking for|we need|i'd like|i would like to see|looking for|i'm after|i'm interested in|i mean|i am trying to find|we are trying to locate|i can't find|what i want is|the target is|target :|query :|what about|how about|it's|it is|that would be|we're tracking|i have to check|my boss asked for|the client is asking about|i lost track of|need|searching for|i care about|we must inspect|let me see|i wonder about|the object of interest is|i'm curious about|our team has to survey|the one i mean is|i keep missing|i'm trying to get a look at|they told me to find|the answer should be
  hello: hi|hello|hey|ok|okay|so|right|alright|all right|well|um|hmm|hey there|good morning|quick question|one more thing|next|first|first of all|last one|finally|now|great|thanks|sorry|actually|right now|second question|yo|excuse me|top priority|one last request|a small favor|long story short|bottom line|no|oops|wait|for the record|before i forget|when you get a second|if you have a minute|at last
  bye: please|please|thanks|thank you|thx|for me|for me please|if you can|if possible|asap|right now|right away|quickly|now|ok|will you|would you|thanks a lot|many thanks|if there is one|that's all|and nothing else|and mark it|and draw a box around it|and tell me where it is|and zoom in|when you can|much appreciated|if you don't mind|i think|i guess|or so|ta|that would help a lot|no rush|for the survey|so i can measure it|because i need its coordinates|it's urgent|mate|got it|is that clear|before the end of the day|as a first step
  aside:
    - this is (a|an) (aerial|satellite|drone|overhead) <picture> (of (a|the) X|of a (port|city|town|coast|farm|site|base)|from last (week|year)|taken yesterday|)
    - (ignore|forget|never mind|don't worry about|skip|disregard|i don't care about) (the|all the|those) X
    - (i'm|i am|we're|we are) (doing|writing|preparing|working on|finishing) (a|an|the|my) (survey|report|audit|map|inventory|study|thesis|inspection|analysis)
    - (i left my glasses at home|i can't see well|there's a lot going on here|it's a big scene|the picture is a little dark|this one is tricky|that was right|that was wrong|let's try another|i have a question|you did well last time|my eyes are tired|it should be easy|we're nearly done|take a close look|look carefully)
  here: (in|on|from|within) (the|this|this|that|my) (aerial|satellite||||) <picture>|here|shown here|in view|that you can see|seen from above|you can see|pictured|on screen|over there|out there|in here|in sight
  sitting: located|located|sitting|lying|positioned|placed|found|seen|standing|parked|moored|docked|shown|visible|appearing|resting|set|floating|built|waiting|that appears|that lies|that sits|that stands|you can see|i see|we see|that can be seen|you'll find|which lies|that shows up|that you find|hiding|anchored|planted|spotted|pictured|stopped|growing|berthed|that is located|that's sitting|that seems to be|that should be|that turns up|lurking|idling|installed|dropped|that i noticed|that was left|which appears to be|supposedly|apparently|camped|lodged|stashed
  harmless: parked|moored|docked|visible|single|lone|only|particular|specific|individual|actual|whole|entire|main|same|other|nice|damn|anchored|distinct|obvious|said|lonesome
  setting: on the water|in the water|at sea|in the sea|on the ground|on land|in the ocean|in the group|in the cluster|of the bunch|overall|of them all
  hedge: just|like|um|uh|maybe|probably|basically|actually|really|kinda|roughly|sort of|i think|you know|also|still|simply|perhaps|exactly|definitely maybe|honestly|literally|more or less
  few: two|three|four|five|six|seven|ten|2|3|8|20
  pause: ",|,|,|.|:|-|;|!|. . ."

frame:
  - T
  - T
  - T
  - T|T .|T <here>|T <pause> <bye>
  - <find> T|<find> T .|<find> T <here>|<find> T (,|) <bye>
  - <ask> <find> T (?||.)|<ask> <find> T (,|) <bye> (?|)|<ask> <find> T <here> ?
  - <want> T (.|)|<want> T <pause> <bye>|T is (what|the one) (i want|i need|i mean|we're after)|<here> , (<find>|) T
  - (where is|where's|wheres|which is|which one is|what is|where can i find|do you see|can you see|is there|whereabouts is|have you got|where do i find|got) T (?|?||<here> ?)|(tell me|show me|do you know|i wonder|any idea|let me know) where T is (located|) (?|)|T (,|-|:) where (is it|exactly) ?|T ?|there is T
plural frame:
  - T
  - T|T .|T <here>|T <pause> <bye>
  - (<find>|<find>|list|count|enumerate|collect|map) T (<here>|.|<bye>||)|<ask> (<find>|list|count) T (?|<bye>|)|<want> T
  - (where are|which are|what are|are there|do you see|can you see) T (?|<here> ?|)|(tell me|show me) where T are
opening: <hello> (<pause>|)|<hello> <pause>|<aside> (.|,|-|;|. so|and)

article: the|the|the|the|the|the|the|the|the|a|a|an|that|this||
landmark article: the|the|the|the|the|the|the|the|a|that|this|
plural article: the|the|the|the|all|all|all the|all the|all of the|those|these|any|||both|the various|every one of the|each of the|all those|the group of|the set of|all visible|the entire (collection|bunch|row) of|each and every one of the|as many as there are of the
every: every|every|each|every single|each and every
two: the two|the two|the two|two|the 2|both|those two|the|the pair of|a pair of|the two other|2|the other two|these two
relative: that is|that is|which is|that's|is|is|thats|, which is|that looks|that appears|being|, the one|, it's|, the one that is
plural relative: that are|that are|which are|are|, which are|that look|that appear|, the ones|that lie
and: and|and|and|,|, and|and also|but|and is|that is also|but also|as well as|yet|while also|&
denial: not|not|not|not|that is not|that isn't|which is not|that's not|, but not|that are not|that aren't|never
follow-up: (.|,|;|-) (it is|it's|its|it should be|it's the one|the one|i mean the one|it must be|specifically the one|namely the one|you know , the one|it looks|that one is|make it the one)
plural follow-up: (.|,|;|-) (they are|they're|only those|just the ones|the ones|but only the ones|those|only if they are)
separator: ",|,|,|,||||-|:|;|/|=|["
# A is the whole set, and B the one that is picked from it.
partitive:
  - B (of|of|of|among|out of|amongst|from) (the|the|all the|all|those|these|all of the|the two|the three|the <few>) A
  - (of|among|out of|amongst|from|between|for|looking at|comparing|given|taking|counting only|focusing on|looking only at|as for|regarding|limited to|with) (the|the|all the|all|those|these|only the|the two|the <few>|) A (,|,|:|) (<find>||||which is|which one is|i want|where is) B
  - (there are|i see|i can see|we have|you'll see|it shows) (several|some|many|a few|lots of|a number of|multiple|a bunch of|a row of|two|three|five|12|30) A (<here>|) (.|,|;|-) (<find>|<want>|which is|which one is|<ask> <find>) B
  - (look at|take|consider|sort|compare|find|go through|check|count|rank|order) (the|all the|all) A (and|, then|and then|.) (<find>|pick|take|keep|choose) B
question: (which|which|what|tell me which|find which|show me which|do you know which) A (is|is|is|would be|looks|appears|lies|sits|comes) B (?|?|)
plural question: (which|which|what|tell me which|how many) A (are|are|are|lie|look|appear) B (?|?|)
question of: (which|which one) of (the|these|those|all the) A (is|is|lies|would be) B (?|?|)
landmark first:
  - (<find>|look at|start at|start from|see|first find|go to|begin with|note) L (,|.|;|and|, then|and then|. now|. then|?) (<find>|<find>|<want>) T
  - (there is|there's|i see|you can see|we have|do you see) L (.|,|;|and|-) (<find>|<want>|which is|where is|with) T
  - (relative to|with respect to|starting from|from|using|compared to|as seen from|going by|given|measured from|in relation to) L (as (a|the) (reference|guide|landmark|starting point)||) (,|,|:) (<find>|||) T
# A second thing to find, which one answer cannot cover.
second wish: (and|, and|and also|as well as|plus|, then|. also|and then)
pronoun: one
anything: one|one|thing|object|item|thing|object

# Nouns beside those of data/vocabulary.yaml.
nouns: >-
  airport, airfield, dam, overpass, chimney, stadium, golf field, expressway service area, expressway toll station,
  apron, jet bridge, control tower, silo, water tower, reservoir, lagoon, lock, buoy, breakwater, slipway, dry dock,
  oil rig, platform, well pad, flare stack, refinery, depot, container, trailer, excavator, bulldozer, tractor,
  combine harvester, caravan, camper, hut, cabin, mosque, temple, palace, hotel, office block, car park, driveway,
  junction, interchange, ramp, rail car, wagon, solar farm, pivot field, paddock, pen, feedlot, haystack, clearing,
  sandbank, creek, ditch, levee, soccer field, football pitch, volleyball court, cricket ground, race track, bunker,
  radar, radome, launcher, mast, transformer, stockpile, pit, heap, trampoline, gazebo, patio, deck, lot, field, court,
  track, diamond, square, town square, circle, center pivot, shopping center, data center, landing pad, termite mound,
  seal, walrus, nest, manhole, pothole, skylight, air conditioner, sign, pole, kiln, grave, ruin, target, blob, box
modifiers: >-
  cargo, fishing, sailing, oil, water, grain, fuel, military, naval, passenger, container, delivery, pickup, fire,
  school, sports, football, cooling, radio, power, solar, rail, farm, storage, service, parking, loading, ferry, patrol,
  cruise, fighter, transport, sewage, treatment, apartment, office, industrial, residential, commercial, tennis, picnic,
  mining, gas, coal, tour, city, highway, garden, pine, olive grove, cattle, fish, rescue, construction, police
syllables: ba be bo da di du fen fi ga glo gru ka ki ko la li lum ma mi mox na nu pa plo qui ra ri sna ta tor tu va vek wo xa yi za zor zu ck rp x z
code words: class|type|category|object|label|target|item|kind|group|cat|thing|feature|my class|model|site|unit

# The ranker keeps these, beside the synonyms in data/vocabulary.yaml, to match a noun with a label.
synonyms:
  ground track field: track, athletic track, race track, track and field stadium
  baseball diamond: diamond
  golf course: golf field, golf links
  soccer field: football field, football pitch, soccer pitch, soccer ball field, football ground
  train station: railway station, rail station, railroad station
  expressway service area: service area, rest area, rest stop, service station, highway service area, motorway services
  expressway toll station: toll station, toll booth, toll plaza, toll gate, tollgate
  overpass: flyover, interchange
  airport: airfield, aerodrome, air base
  chimney: smokestack, stack, cooling tower
  stadium: arena
  dam: barrage, weir
  harbor: quay
  parking lot: car park, parking area
  helicopter: chopper
  roundabout: traffic circle
kinds:
  ship: yacht, sailboat, sailing boat, motorboat, speedboat, tanker, oil tanker, freighter, container ship, barge, ferry, tug, tugboat, trawler, fishing boat, warship, destroyer, frigate, aircraft carrier, cruise ship, dinghy, catamaran, canoe, kayak
  airplane: fighter, fighter jet, bomber, jumbo jet, glider, biplane, cargo plane, airbus, boeing
  vehicle: car, bus, truck, van, minivan, pickup, pickup truck, ambulance, trailer, tractor, small vehicle, large vehicle
  car: sedan, saloon, hatchback, suv, taxi, jeep, coupe
  building: warehouse, hangar, shed, barn, factory, garage, hut, cabin, home, villa, cottage, church, school, hospital, terminal, apartment block, office block, hall, shack
  storage tank: silo, water tank, cistern
  tree: palm tree, oak, pine, conifer
  bridge: footbridge
