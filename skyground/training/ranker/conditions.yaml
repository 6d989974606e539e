# Ways to say each condition. This only generates training sentences: the ranker never looks a phrase up.
#
# "a|b" is a choice, round brackets nest one, and <name> is an entry of `macros` or a form of the direction.
# N is the thing's noun, L a landmark's whole phrase, K an ordinal and C a cardinal, and <nouns> repeats the
# noun in the plural. The lines of a list are options too.

# noun: "on the left"; adjective: "the upper part"; most: "topmost"; adverb: "furthest up"; past: "above L";
# yonder: "up top". A corner also has its two sides, `upright` and `level`.
directions:
  left:
    noun: left
    adjective: left|left|left hand|lefthand
    most: leftmost|leftmost|left most|far left|most left
    adverb: left|to the left|leftward|leftwards
    past: left of|(to|on|at) the left of
    opposite: right
    coordinate: (smallest|lowest|minimum) x
    yonder: over left|out left|off left
  right:
    noun: right
    adjective: right|right|right hand|righthand
    most: rightmost|rightmost|right most|far right|most right
    adverb: right|to the right|rightward|rightwards
    past: right of|(to|on|at) the right of
    opposite: left
    coordinate: (largest|highest|maximum) x
    yonder: over right|out right|off right
  top:
    noun: top
    adjective: top|upper
    most: topmost|topmost|top most|uppermost|highest|upmost|upper most
    adverb: up|to the top|upward|up top
    past: above|above|above|over|higher than|up from|further up than|upward of
    opposite: bottom
    coordinate: (smallest|minimum) y
    yonder: up top|high up|up high|up there|up above|at the back
  bottom:
    noun: bottom|bottom|bottom|bottom|bottom|bottom|bottom|bottom|foot|btm
    adjective: bottom|lower
    most: bottommost|bottommost|bottom most|lowermost|lowest|lowest|lower most
    adverb: down|to the bottom|downward|down below
    past: below|below|under|beneath|underneath|lower than|down from|further down than
    opposite: top
    coordinate: (largest|maximum) y
    yonder: down low|low down|down there|down below|in the foreground
  top left:
    noun: (top|upper) left|(top|upper) left|(top|upper) left|left (top|upper)|topleft|(top|upper) left hand
    adjective: (top|upper) left|(top|upper) left|(top|upper) left|left (top|upper)|topleft|(top|upper) left hand
    most: (top|upper) (leftmost|left most)|most (top|upper) left
    adverb: up and (to the|) left|to the (top|upper) left
    past: (above|up) and (to the|) left of|(to the|) left and above
    opposite: bottom right
    upright: top
    level: left
  top right:
    noun: (top|upper) right|(top|upper) right|(top|upper) right|right (top|upper)|topright|(top|upper) right hand
    adjective: (top|upper) right|(top|upper) right|(top|upper) right|right (top|upper)|topright|(top|upper) right hand
    most: (top|upper) (rightmost|right most)|most (top|upper) right
    adverb: up and (to the|) right|to the (top|upper) right
    past: (above|up) and (to the|) right of|(to the|) right and above
    opposite: bottom left
    upright: top
    level: right
  bottom left:
    noun: (bottom|lower) left|(bottom|lower) left|(bottom|lower) left|left (bottom|lower)|bottomleft|(bottom|lower) left hand
    adjective: (bottom|lower) left|(bottom|lower) left|(bottom|lower) left|left (bottom|lower)|bottomleft|(bottom|lower) left hand
    most: (bottom|lower) (leftmost|left most)|most (bottom|lower) left
    adverb: down and (to the|) left|to the (bottom|lower) left
    past: (below|down) and (to the|) left of|(to the|) left and below
    opposite: top right
    upright: bottom
    level: left
  bottom right:
    noun: (bottom|lower) right|(bottom|lower) right|(bottom|lower) right|right (bottom|lower)|bottomright|(bottom|lower) right hand
    adjective: (bottom|lower) right|(bottom|lower) right|(bottom|lower) right|right (bottom|lower)|bottomright|(bottom|lower) right hand
    most: (bottom|lower) (rightmost|right most)|most (bottom|lower) right
    adverb: down and (to the|) right|to the (bottom|lower) right
    past: (below|down) and (to the|) right of|(to the|) right and below
    opposite: top left
    upright: bottom
    level: right
  west:
    noun: west
    adjective: west|western|western|westerly
    most: westernmost|westernmost|western most|westmost|most (western|westerly)|far west
    adverb: west|west|to the west|westward
    past: west of|west of|to the west of|westward of|west of|w of|west from
    opposite: east
    coordinate: (lowest|smallest) (longitude|easting)
    yonder: out west|over west
  east:
    noun: east
    adjective: east|eastern|eastern|easterly
    most: easternmost|easternmost|eastern most|eastmost|most (eastern|easterly)|far east
    adverb: east|east|to the east|eastward
    past: east of|east of|to the east of|eastward of|east of|e of|east from
    opposite: west
    coordinate: (highest|greatest) (longitude|easting)
    yonder: out east|over east
  north:
    noun: north
    adjective: north|northern|northern|northerly
    most: northernmost|northernmost|northern most|northmost|most (northern|northerly)|far north
    adverb: north|north|to the north|northward|up north
    past: north of|north of|to the north of|northward of|north of|n of|north from
    opposite: south
    coordinate: (highest|greatest) (latitude|northing)
    yonder: up north
  south:
    noun: south
    adjective: south|southern|southern|southerly
    most: southernmost|southernmost|southern most|southmost|most (southern|southerly)|far south
    adverb: south|south|to the south|southward|down south
    past: south of|south of|to the south of|southward of|south of|s of|south from
    opposite: north
    coordinate: (lowest|smallest) (latitude|northing)
    yonder: down south
  northwest:
    noun: northwest|northwest|north west|nw
    adjective: northwest|northwestern|north western|north west|nw
    most: (northwestern|north western) most|northwesternmost|north westernmost|most northwesterly
    adverb: northwest|northwest|north west|nw
    past: <noun> of
    opposite: southeast
    upright: north
    level: west
  northeast:
    noun: northeast|northeast|north east|ne
    adjective: northeast|northeastern|north eastern|north east|ne
    most: (northeastern|north eastern) most|northeasternmost|north easternmost|most northeasterly
    adverb: northeast|northeast|north east|ne
    past: <noun> of
    opposite: southwest
    upright: north
    level: east
  southwest:
    noun: southwest|southwest|south west|sw
    adjective: southwest|southwestern|south western|south west|sw
    most: (southwestern|south western) most|southwesternmost|south westernmost|most southwesterly
    adverb: southwest|southwest|south west|sw
    past: <noun> of
    opposite: northeast
    upright: south
    level: west
  southeast:
    noun: southeast|southeast|south east|se
    adjective: southeast|southeastern|south eastern|south east|se
    most: (southeastern|south eastern) most|southeasternmost|south easternmost|most southeasterly
    adverb: southeast|southeast|south east|se
    past: <noun> of
    opposite: northwest
    upright: south
    level: east

macros:
  picture: image|image|image|picture|photo|scene|frame|map|view|tile|photograph|screen|area|raster|snapshot|crop|capture
  of it: "||||of (the|the|this) <picture>"
  at: at|on|in|at|on|in|to|towards|toward|near|by|around|over (at|to|in|by)|out (on|in|at)|somewhere (on|in|at|near)|roughly (at|in|on)|within|along|off to
  part: side|side|side|part|portion|section|area|region|end|third|stretch|reaches|flank|patch|bit of it|slice|strip|band|expanse|space|territory|locality|parts|neighborhood|vicinity|district
  rim: edge|edge|edge|border|side|end|rim|limit|fringe|extremity
  centre: middle|middle|center|centre|center|mid|ctr|hub|exact (center|middle)|very (center|middle)|dead (center|centre)|midst|center point|midpoint
  furthest: furthest|farthest|furthest|farthest|most|most distant|the furthest|the farthest|the most|further|farther|as far as possible|deepest
  closest: closest|nearest|closest|nearest|closer|nearer|the closest|the nearest|most near|as close as possible|most proximate|least distant
  counting: "|||counting|counted|starting|going|when counting|if you count|as seen|looking|moving|beginning|if you start|in order|sorted|ordered|reading|scanning|walking|numbered|listed|proceeding|heading in|coming|in|over|along|in the row|in line"
  others: the other <nouns>|all (the|) other <nouns>|the rest of the <nouns>|any of the other <nouns>|the remaining <nouns>|the others|the others|the rest|all the others|any other|all the rest|the other ones|its neighbors|the remaining ones|its peers|any of the others
  measure: area|size|footprint|extent|surface area|dimensions|box|outline|coverage|diameter|volume|capacity|mass
  largest: largest|largest|largest|biggest|biggest|biggest|larger|bigger|hugest|greatest|most massive|most sizeable|most extensive|max size|fattest|vastest|grandest|roomiest|chunkiest|beefiest|most enormous|heaviest|most spacious|most voluminous|mightiest|most imposing|top sized|most gigantic|stoutest|most prominent|amplest|most expansive
  smallest: smallest|smallest|smallest|smallest|tiniest|tiniest|smaller|littlest|most compact|min size|least big|least large|slightest|most petite|most miniature|tinier|least sizeable|smallest sized|most minute|runtiest|teensiest|most undersize|scrawniest|least sized|least massive|most minor|itsiest|least extensive|weeniest|least spacious
  very: "|||||very|really|fairly|quite|pretty|rather|relatively|noticeably|somewhat|kind of|extremely|unusually"
  slightly: a little|a little|a bit|slightly|somewhat|just a bit|a little bit|a touch|barely|only just|a hair|just slightly
  much: much|much|far|a lot|way|considerably|significantly|several times|a great deal|substantially|massively|enormously
  just: just|directly|immediately|right|straight|exactly|precisely|squarely
  like: shaped like|that looks like|resembling|in the shape of|in the form of|that resembles|with the outline of

place:
  side:
    - N (at|on|in|to) the <noun> <of it>
    - N (at|on|in|to) the <noun>
    - N <at> the <noun> <of it>
    - N <at> the <adjective> <part> <of it>
    - N (at|on|in) the <adjective> <part> <of it>|N (on|at|in) <noun>|N <adjective> side|<adjective> side N|N <noun>
  straight side:
    - N (at|in|on) (the|) (<adjective> (middle|center|centre)|(middle|center|centre|mid) <noun>) <of it>
    - N <yonder>|N (in|at) the (middle|center|centre) of the <adjective> (side|edge|part)|N (on|at) the <noun> (,|) (halfway along|around the middle of that side|centered)|(<adjective> (center|middle)|(center|middle) <noun>) N
  diagonal side:
    - N (in|at|in|near|by|towards) the <adjective> corner <of it>
    - N (in|at|in|near|by|towards) the <adjective> corner <of it>|N (on|to|at) the <level> (side|) (,||and) (near|at|towards|close to) the <upright>|N (at|near|in) the <upright> (,||and) (on|to|towards|over to) the <level>
  half: [N (in|on|within|inside|from) (the|the|the|) <adjective> half <of it>, N <past> (the|) (center|centre|middle|midline|center line) <of it>]
  diagonal half: [N (in|within|inside|from) (the|the|the|) <adjective> (quadrant|quarter) <of it>]
  border: [N (near|at|on|along|by|close to|next to|against|touching|right at|up against) the <adjective> (edge|edge|border|rim|fringe) <of it>]
  middle:
    - N (in|in|in|at|near) the <centre> <of it>
    - N (right in|smack in|bang in|towards|about|close to|roughly in|somewhere in|around|by|more or less in) the <centre> <of it>
    - N in the (central|middle|center) (part|portion|region|section) <of it>|N (in|at) (middle|center|centre)|N (center|centre|middle)|(centered|centred|centrally located) N|N (centered|centred|dead center|mid frame)|N (in|at) the <picture>'s (center|centre|middle)
  edge: [N (at|on|near|along|by|close to|touching) (the|the|an|any) (edge|border|rim|periphery|outskirts|margin) <of it>, (peripheral|edge) N|N cut off by the (edge|border|frame)]
  corner: [N (in|at|near|by) (the|a|one|any) corner <of it>, corner N|N in (one of|) the corners]

size:
  tiny: [<very> (tiny|tiny|tiny|miniature|minute|microscopic|mini|very small|really small|teensy|super small|pint sized|extra small) N]
  small: [<very> (small|small|small|little|little|compact|small sized|petite|minor|slight|baby|puny|smaller sized|runty|pocket sized|small scale|stunted|meager|scant|shrunken|dwarf|junior) N, N (of|with a) (small|little|limited) (size|area|footprint)|N small in size|N on the small side]
  medium: [(medium|medium sized|mid sized|midsize|average sized|middle sized|moderately sized|normal sized|medium size|mid size) N, N of (medium|average|moderate|intermediate) size|N neither (big|large) nor small]
  large: [<very> (large|large|large|big|big|big|sizeable|sizable|large sized|major|great|fat|oversized|chunky|spacious|extensive|good sized|beefy|largish|large scale|roomy|ample|burly|stout|hulking|grand|imposing|considerable) N, N (of|with a) (large|great|big|considerable) (size|area|footprint)|N (large|big) in size|N on the (large|big) side]
  huge: [(huge|huge|huge|giant|enormous|massive|gigantic|vast|immense|very large|really big|jumbo|monster|extra large|gargantuan|tremendous|ginormous|titanic|monstrous|mighty|king sized|supersized) N]

shape:
  long:
    - <very> (long|long|long|slender|slender|elongated|elongated|narrow|thin|skinny|slim|long (and|,|) (thin|narrow|skinny|slender)|(thin|narrow) (and|) long|lengthy|stretched|stretched out|linear|sleek|streamlined|elongate|longish|extended|lean|gangly|willowy|wiry|slimline|high aspect ratio) N
    - (cigar|needle|bar|strip|rod|line|ribbon|sliver|finger|sausage) (shaped|like) N|N <like> a (cigar|needle|bar|strip|rod|line|ribbon|long bar|thin strip|ruler|pole|sausage|plank|sliver|worm)|N much longer than (it is|) wide|N with (an elongated|a long|a slender|a narrow|a long thin) (shape|outline|form|body)
  square:
    - (square|square|square|square shaped|squarish|boxy|roughly square|nearly square|almost square|perfectly square|blocky|cube shaped|squat|stubby) N
    - N <like> a (square|cube|die|tile)|N with a square (shape|outline|footprint|box)|N as (wide|broad) as it is (long|tall|high)|N (whose sides are (equal|the same length)|with equal sides|with equal width and height|of equal length and width)
  round:
    - (round|round|round|circular|circular|rounded|round shaped|roundish|spherical|cylindrical|conical|cone shaped|frustum of a cone|(circle|disc|dome|wheel|orb|globe|drum|donut) (shaped|like)|perfectly round|domed) N
    - N <like> a (circle|disc|wheel|dome|plate|button|sphere|pancake|globe|dot|drum|hoop|saucer)|N with a (round|circular) (shape|outline|footprint|roof|top)
  rectangular: [(rectangular|rectangular|rectangular|oblong|rectangle shaped|rectangle|box shaped|brick shaped) N, N <like> a (rectangle|brick)|N with a rectangular (shape|outline|footprint)]
  oval: [(oval|oval|oval|elliptical|oval shaped|egg shaped|ovoid|elliptic) N, N <like> an (oval|ellipse|egg)|N with an (oval|elliptical) (shape|outline)]
  wide:
    - (horizontal|horizontal|wide|wide|broad|horizontally (oriented|elongated|aligned|long)|sideways|landscape|wide (and|) (flat|short)|east west) N
    - N (lying|oriented|running|parked|aligned|stretched|laid out|placed|extending) (horizontally|sideways|east west|east to west|side to side|crosswise)|N (wider|broader) than (it is|) (tall|high)
  tall:
    - (vertical|vertical|tall|tall|upright|vertically (oriented|elongated|aligned|long)|portrait|tall (and|) (narrow|thin)|north south) N
    - N (lying|oriented|running|parked|aligned|stretched|laid out|standing|extending) (vertically|upright|north south|north to south|up and down)|N (taller|higher) than (it is|) (wide|broad)
  slanted: [(diagonal|slanted|tilted|angled|oblique|skewed) N, N (lying|oriented|running|parked|placed) (diagonally|at an angle|at a slant|askew)]

colour:
  names:
    red: red|red|red|red|red|reddish|crimson|scarlet|maroon|bright red|brick red|ruby|burgundy|cherry red|reddest
    orange: orange|orange|orange|orange|orangish|amber|tangerine|bright orange|terracotta
    yellow: yellow|yellow|yellow|yellow|yellowish|golden|gold|lemon|mustard|bright yellow
    green: green|green|green|green|green|greenish|olive|lime|emerald|bright green|grass green|greenest
    cyan: cyan|cyan|turquoise|teal|aqua|blue green|aquamarine
    blue: blue|blue|blue|blue|blue|bluish|blueish|navy|navy blue|azure|cobalt|sky blue|royal blue|bright blue|bluest
    purple: purple|purple|purple|violet|purplish|magenta|lilac|lavender
    pink: pink|pink|pink|pinkish|rose|salmon
    brown: brown|brown|brown|brownish|rust|chocolate|bronze|copper
    beige: beige|beige|tan|cream|sandy|khaki|ivory
    black: black|black|black|black|black|jet black|blackish|pitch black|charcoal
    gray: gray|gray|gray|grey|grey|grey|grayish|greyish|slate|ash gray
    silver: silver|silver|silvery|metallic
    white: white|white|white|white|white|whitish|bright white|snow white|pure white|off white
    dark: dark|dark|dark|deep
    light: light|pale|light
  dark alone: dark|dark|dark|darkish|dim|dull|dusky|murky
  light alone: bright|bright|light|pale|shiny|brightly lit|gleaming
  # X is the colour
  said:
    - X N
    - X N
    - X N
    - X N|X N|X (colored|coloured|painted|color|colour|looking|tinted|roofed|topped|hulled|bodied|shaded) N|(mostly|mainly|all|solid|entirely|kind of|sort of) X N
    - N (painted|colored|coloured|in|painted in|tinted|covered in|coated in|decked out in|dressed in|rendered in|drawn in|shown in|sprayed) X|N X in (color|colour)|N that (looks|appears|seems|shows up) X|N whose (color|colour|roof|paint) is X
    - N (with|having|featuring|showing|bearing) (a|a|the|) X (roof|top|color|colour|paint|hull|body|deck|surface|paint job|finish|livery|lid|tint|hue|shade|exterior)|N of X (color|colour)|N (color|colour) (:|=|) X
  denied:
    - N (not|not|not|not colored|not painted|not in|anything but|any color but|other than|of a color other than|some color other than|in any colour except) X|non X N|non X N|not X N
    - N (without|without|with no|with no|devoid of|missing|short of|that lacks|that has no|that doesn't have) (a|any|) X (roof|paint|color|colour|hull|)|N that (isn't|is not|doesn't look|does not look|aren't|isnt|is (certainly|surely|obviously) not) X

# `plain` takes no number, `ranked` takes K, and `counted` C. An order without those two gets them by rule.
order:
  most:
    plain:
      - <most> N
      - <most> N
      - <adjective> N|<most> N|(very|absolute|single|overall) <most> N|(extreme|outer|outermost|furthest|farthest|very) <noun> N
      - N <furthest> <adverb> <of it>|N <furthest> (to|towards|toward|on|in|over to|out to|off to) the <noun>
      - N <closest> (to|to|) the <noun> <of it>|N <closest> (to|to|) the <adjective> <rim> <of it>
      - N (on|at|to|in) the (far|very|extreme|outer|farthest|furthest) <noun> <of it>|N (all the way|way over|way out|way off|right over|way) (to|on|at) the <noun>|N (at|on) the (far|very|) <adjective> (end|extreme) (of the (row|line|group)|)
      - N (more|further|farther) <adverb> than <others>|N <past> (all the others|all the rest|everything else|all others|all (the|) other <nouns>)|N (that leads|ahead of|that outruns|that tops|past|beyond) (all the others|the rest|the pack|everything else) (on|to|towards) the <noun>|N (pressed|set|shifted|tight|hard) (closest|hardest|most|tightest) (against|to|towards) the <adjective> <rim>|N with (nothing|none|no others) (further|farther) <adverb>|N that (extends|reaches|lies|sits|goes|stands) <furthest> <adverb>
      - last N (on|to|at|towards) the <noun>|(last|final) N (<counting>) from the <opposite>|N <furthest> from the <opposite> (edge|side|)|first N (on|at) the <noun>|N in the <most> (position|spot|place)|N with the <coordinate> (coordinate|value|position|)
    ranked:
      - K N from the <noun>
      - K N from the <noun>
      - K N <counting> from (the|the|the|) <noun>|K N <counting> from the <adjective> <rim> <of it>|K N from the <noun> <of it>
      - K N <counting> (from|) <noun> to <opposite>|K N (going|heading|moving|counting) (towards|to) the <opposite>|K N (starting|beginning) (at|on|with) the <noun>
      - K <most> N|K (from|from the|to the|to) <noun> N|N K <counting> from (the|) <noun>|N K <furthest> <adverb>|K N (on|at|to) the <noun>|K <furthest> <adverb> N
      - N (number|no|no .|#|nr) C <counting> from (the|) <noun>|N in (K (place|position|spot)|(position|place|spot|slot) C) <counting> from the <noun>|N that (comes|is|stands|lies) K <counting> from the <noun>|N K <closest> to the <adjective> <rim>|N (you reach|you get|you hit|you meet|encountered|reached) K (when (going|moving|counting)|coming|) from the <noun>|N C (places|spots|positions|) (in|) from the <noun>
    counted:
      - C <most> N|C <most> N|<most> C N|first C N <counting> from the <noun>|C N <furthest> <adverb>|C N <closest> to the <noun>|last C N (on|to|at) the <noun>|C N on the far <noun>
    runner-up:
      - (second|next|2nd) (to|) last N (on|to|at) the <noun>|(second|next|2nd) (to|) last N from the <opposite>|penultimate N from the <opposite>|last but one N from the <opposite>
  diagonal most:
    plain: [<most> N|<adjective> N|<adjective> N, N <closest> (to|to|) the <adjective> (corner|corner|) <of it>, N <furthest> (to|towards|in|into) the <noun>|N <furthest> <adverb>|N (in|at) the (far|very|extreme) <adjective> (corner|)]
    ranked: [K N <counting> from the <adjective> (corner|), K <most> N|N K <closest> to the <adjective> corner]
  downwards:  # more ways to count from the top, and from the bottom
    ranked: [K N (down|down from the top|going down|from above|top down|from the top down|counting downwards)]
  upwards:
    ranked: [K N (up|up from the bottom|going up|from below|bottom up|from the bottom up|counting upwards)]
  central:
    plain: [(most central|central|centermost|centremost|innermost|most centered|most centrally located|center|centre) N, N <closest> (to|to|) the <centre> <of it>, N <closest> (to|to|) the <centre> <of it>|N most (in|towards) the <centre>]
    ranked: [K (most central|closest to the center) N|N K <closest> to the <centre> <of it>|K N from the <centre>]
  outermost:
    plain: [(outermost|least central|most peripheral|outer) N, N (furthest|farthest) (away|out|) from the <centre> <of it>]
  median:
    plain: [(middle|middle|middlemost|median|mid) N, N (in|at) the (middle|center|centre) of the (row|line|group|cluster|bunch|three|column)|N (amid|between|in between|in the midst of) the others]
  isolated:
    plain: [(isolated|most isolated|loneliest|lonely|outlying|stray|most remote|secluded|detached) N, N (all|off|standing|) (by itself|on its own|alone)|N with (nothing|no others|no neighbors) (around|near|next to) it|N (away|separate|far|furthest|farthest|separated) from <others>]
  first:
    plain: [first N|first N (in|of) the (row|line|queue|series)]
    ranked: [K N|K N|K N (in|of|along) the (row|line|queue|series|sequence)|N (number|#|no .) C]
    counted: [first C N]
  last:
    plain: [(last|last|final|very last|end) N|last N (in|of) the (row|line|queue|series)|N at the end (of the (row|line)|)]
    ranked: [K (to|from|) last N|K N from the end|K N from the last]
    counted: [(last|final) C N]
    runner-up: [(penultimate|next to last|last but one) N|N before the last]
  largest:
    plain:
      - <largest> N
      - <largest> N
      - (very|single|absolute|overall|by far|) <largest> N|<largest> N (by (area|size|far)|of (all|them all|the (lot|bunch|group)))
      - N (with|having|of) (the|the|) (largest|biggest|greatest|maximum|most|highest|max) <measure>|N whose <measure> is (the|) (largest|greatest|biggest)
      - N (larger|bigger|greater) than <others>|N (covering|taking up|using|filling|that covers|that takes up|that occupies|that fills) the most (space|area|room|pixels|land)|N that (towers over|exceeds|outdoes|surpasses|eclipses) <others> (in size|)
    ranked: [K <largest> N, K <largest> N, K <largest> N|K N (by|in|in order of|sorted by|according to) (size|area)|N with the K (largest|biggest|greatest) <measure>|N that (comes|is|stands) K (in|by) (size|area)|N (number|#) C (by|in) size]
    runner-up: [next (largest|biggest) N|(largest|biggest) N but one|runner up N (in|by) size]
  smallest:
    plain:
      - <smallest> N
      - <smallest> N
      - (very|single|absolute|overall|by far|) <smallest> N|<smallest> N (by (area|size|far)|of (all|them all|the (lot|bunch|group)))
      - N (with|having|of) (the|the|) (smallest|least|minimum|lowest|tiniest|min|slightest) <measure>|N whose <measure> is (the|) (smallest|least|lowest)
      - N (smaller|tinier|littler) than <others>|N (covering|taking up|using|filling|that covers|that takes up|that occupies|that fills) the (least (space|area|room|land)|fewest pixels)
    ranked: [K <smallest> N, K <smallest> N, K <smallest> N|N with the K (smallest|lowest) <measure>|K N (from|starting with) the smallest]
    runner-up: [next smallest N|smallest N but one]
  longest: {plain: [(longest|longest|longer|lengthiest) N, (longest|longer) N|N (with|of) the (greatest|most|largest|maximum) length|N longer than <others>]}
  shortest: {plain: [(shortest|shortest|shorter) N, (shortest|shorter) N|N (with|of) the (least|smallest|minimum) length|N shorter than <others>]}
  widest: {plain: [(widest|widest|wider|broadest) N, (widest|wider) N|N (with|of) the (greatest|largest|maximum) width|N wider than <others>]}
  tallest: {plain: [(tallest|tallest|taller) N, (tallest|taller) N|N (with|of) the (greatest|largest|maximum) height|N taller than <others>]}
  narrowest: {plain: [(narrowest|narrowest|narrower|thinnest|thinner) N]}
  slimmest: {plain: [(most (elongated|elongated|slender|stretched|stretched out|oblong|rectangular)|slimmest|skinniest|slenderest|more elongated|least square) N, N with the (highest|largest|most extreme) aspect ratio|most elongated N]}
  squarest: {plain: [(squarest|most square|most nearly square|least elongated|most square shaped|stubbiest|squarer) N, N closest to (a|being) square|squarest N]}
  brightest: {plain: [(brightest|brightest|lightest|palest|whitest|brighter|lighter|shiniest|lightest (colored|coloured)) N, N (brighter|lighter|paler) than <others>|N with the (brightest|lightest) (color|colour|roof)|brightest N]}
  darkest: {plain: [(darkest|darkest|darker|blackest|dimmest|darkest (colored|coloured)|least bright) N, N darker than <others>|N with the darkest (color|colour|roof)|darkest N]}

line:
  line: [N (in|on|of|from|in) the (<adjective>|<adjective>|<most>) <line>|<adjective> <line> N]
  ranked line: [N (in|on|of|from|in) the K <line> (<counting>) from the <noun>]
  first line: [N (in|on|of|from|in) (the K <line>|<line> C)]
  last line: [N (in|on|of|from|in) the (last|final) <line>]
  midline: [N (in|on|of|from|in) the (middle|center|central) <line>]

relation:
  side:
    - <past> L
    - <past> L
    - (to|on|at|towards|in|off to|over to) the <noun> of L|(to|on|at|along|towards|off) the <adjective> (side|flank) of L
    - (somewhere|anywhere|a bit|a little|slightly|further|farther|well|way|far|some way|roughly|off|a short distance|more) <past> L
    - (<noun>|to the <noun>|on the <noun>) (from|relative to|with respect to|compared to|as seen from|in relation to) L|(further|farther|more) <adverb> than L|(to|on) L's <noun>
    - (that has|with|which has|having|that keeps) L (to|on|at) its <opposite> (side|||)|(to|on) L's <adjective> side|<past> L
  diagonal side: [diagonally <past> L|<past> L|(to|on|at) the <noun> of L, (to|on|at|on) the <noun> of L|(to|on|at) the <noun> of L|(at|off|by|near) the <adjective> corner of L]
  adjacent: [<just> <past> L, <just> <past> L|(next to|beside|adjacent to) L (on|to|at) its <noun>|due <noun> of L]
  aligned left: [(in|on) the same (row|horizontal line|level) as L|(level|in a row|horizontally aligned|side by side in a line) with L|at the same (height|latitude) as L]
  aligned top: [in the same (column|vertical line) as L|(vertically aligned|in a column|lined up vertically) with L|(directly|straight) above or below L]
  beside:
    - next to L
    - (next to|beside|beside|adjacent to|alongside|by|right next to|right by|right beside|just beside|just next to|just off|next door to|at the side of|to the side of) L
    - (touching|neighboring|neighbouring|bordering|adjoining|abutting|up against|against|flanking|side by side with|attached to|butting up to|pressed against|in front of|behind|outside|just outside|along|at the (end|foot|edge|tip) of|clinging to|tied to|pulled up to|shoulder to shoulder with|brushing|nudging|cuddling|pressed up to|glued to|backing onto|skirting|lining|nxt to|next) L
    - (next to|beside) L|(with|that has|having) L (next to it|beside it|nearby|alongside|right by it|for a neighbor)|that (neighbors|touches|borders|adjoins|abuts) L
  near:
    - (near|near|near|close to|close to|nearby|near to|close by|around|at|not far from|very close to|pretty close to) L
    - (in the (vicinity|neighborhood|area|surroundings) of|in (close|) proximity to|a short (distance|way|walk|hop) from|not too far from|opposite|across from|facing|approaching|surrounding|within (sight|range|easy reach) of|a few steps from|just a step from|keeping close to|near) L
  far: [(far|far away|a long way|away|well away|distant|remote|very far|quite far|at a distance|miles away|a good distance|far off) from L|nowhere near L|well clear of L]
  nearest:
    - (closest to|nearest to|nearest|closest to|closest) L
    - (closest to|nearest to|nearest) L
    - <closest> to L|(at|with) the (smallest|shortest|minimum|minimal|lowest) (distance|gap|separation) (to|from) L|(most|) (closely adjacent|proximal) to L|least far from L|(closer|nearer) to L than <others>|that (comes|lies|sits|stands|is) <closest> to L|the shortest (walk|way|hop|drive) from L|(closest|nearest) in (distance|space|position) to L|that is the (nearest|closest) (neighbor|neighbour) (of|to) L|(quickest|easiest) to reach from L|in closest proximity to L
  farthest:
    - (farthest|furthest) (away|||) from L
    - (the farthest|the furthest|most distant|most remote|further|farther|as far as possible|least close|farthest off|furthest out) from L|(at|with) the (greatest|largest|maximum|longest|biggest) (distance|gap|separation) (to|from) L|(further|farther) from L than <others>|the longest (walk|way|drive) from L|(most|furthest) (separated|isolated|distanced) from L|that (lies|sits|stays|is) (farthest|furthest) (away|) from L
  inside: [(in|in|inside|within|on|inside of|on top of|atop) L, (parked (in|at|on)|driving (on|over|across|along)|(docked|moored|anchored|berthed) (in|at)|lying (in|on)|located (in|within)|contained in|enclosed by|surrounded by|crossing|going through|running on|standing (in|on)|overlapping|sailing in|in the middle of|in the center of|belonging to) L]
  around: [(with|with|containing|that has|has|that contains|holding|enclosing|that holds|anchored with|hosting|that includes|which has) L, (with|that has|having) L (in|on|inside|within|parked (in|on)|docked at) it|where L (is|is parked|is moored|sits)]
  larger: [(larger|bigger|larger|bigger|greater|more massive|chunkier|of greater size) than L, (larger|bigger) than L|(exceeding|surpassing) L in (size|area)|with a (larger|bigger|greater) <measure> than L|(larger|bigger) in size than L]
  smaller: [(smaller|smaller|smaller|tinier|littler|more compact|of smaller size) than L, smaller than L|not as (big|large) as L|with a (smaller|lesser) <measure> than L|smaller in size than L]
  bit-larger: [<slightly> (bigger|larger) than L]
  bit-smaller: [<slightly> smaller than L]
  much-larger: [<much> (bigger|larger) than L|<much> (bigger|larger) than L|(twice|many times|double) (the size of|as (big|large) as) L|that (towers over|eclipses|overshadows) L]
  much-smaller: [<much> smaller than L|<much> smaller than L|(half|a fraction of) the size of L|(tiny|small) (compared to|compared with|in comparison to) L|(eclipsed|overshadowed) by L]
  similar:
    - (similar|similar|close|comparable|equal|alike|identical|equivalent) in (size|size|area|scale) to L
    - (about|roughly|nearly|almost|approximately|just||) (the same size as|as (big|large) as|the size of) L|(of|with) (a similar|the same|similar|equal|much the same) (size|area|footprint) (as|to) L|(matching|that matches|that equals|equalling) L in size|whose (size|area) (matches|is like|is close to) (that of|) L|sized like L|(resembling|like|akin to|on a level with|even with|mirroring) L in (size|scale|area)|(equal|similar|comparable) in <measure> to L
  longer: [(longer|lengthier) than L]
  shorter: [shorter than L|not as long as L]
  except: (except|except for|other than|but not|apart from|excluding|besides|aside from|but|, not|that is not|save for|leaving out) L
  # "The nearest ship to L" puts a word before the noun.
  nearest around: [(nearest|closest) N (to|to|from) L]
  farthest around: [(farthest|furthest|most distant) N (from|away from) L]
  nearest ranked: [K (nearest|closest) N (to|from) L|N K (nearest|closest) (to|to|) L|K N (away|out|counting|) from L]
  farthest ranked: [K (farthest|furthest|most distant) N from L|N K (farthest|furthest) (away|) from L]
  nearest counted: [C N (nearest|closest to|nearest to) L|C (nearest|closest) N to L]
  farthest counted: [C N (farthest|furthest) from L|C (farthest|furthest) N from L]
  denied beside: [(with no|without a|without any|that has no) L (next to|beside|near|by|around|close to) it]
  denied around: [(with no|without|without a|without any|that has no|that doesn't have a|empty of) L ((in|on) it|)]
  between: [(between|between|between|between|in between|right between|halfway between|midway between|sandwiched between|in the (space|middle|area) between|somewhere between|flanked by|amid|stuck between|jammed between|separating|in the middle of|framed by|on the line (between|joining|connecting)|betwixt) L]
  between two: [(halfway|midway|on the way|on the path|on the line|en route|in the stretch) from L to M|with L on one side and M on the other|that (separates|divides) L from M]

# What boxes and colours cannot show. These words are marked, so that a user can be told that they went unused.
unread:
  - (damaged|broken|burning|destroyed|collapsed|abandoned|empty|full|loaded|old|new|newest|oldest|modern|rusty|dirty|clean|moving|fastest|slowest|sinking|sunken|leaking|flooded|open|closed|covered|striped|spotted|checkered|wooden|steel|concrete|expensive|cheap|busiest|crowded|active|unfinished|illegal|stolen|russian|chinese|american|beautiful|ugly|dead|healthy|wet|departing|arriving|triangular|curved|l shaped|hexagonal|star shaped|blurry|hidden|overturned|occupied|ruined|suspicious|private) N
  - N (on fire|under construction|under repair|taking off|leaving a wake|in motion|in shadow|in the shade|for sale|out of service|built (last year|in 1990)|casting a long shadow|facing (left|north|us)|heading (east|south|out)|pointing (up|west|right)|turning left|that (sank|crashed|arrived yesterday|was hit)|owned by the navy|with its (doors open|lights on)|made of (wood|steel|glass))
  - N (longer|shorter|wider|larger|less|more) than (20|50|100|300|12) (m|meters|metres|feet|pixels|px)|N (over|under|about|at least) (15|30|80|200) (m|meters|metres|ft|px) (long|wide|across)
