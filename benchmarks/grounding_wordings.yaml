# The sentences of benchmarks/grounding.py, written before the ranker was trained. Options are separated by "|".
#
# `plain` is the obvious way to say a thing, so training may well say it so too. The other two lists are never trained
# on: `validation` is for choosing settings, and `test` is only for the published table.
#
# n: the object, ns: its plural, l and m: landmarks, ls: a landmark's plural, c: a colour, th: an ordinal,
# side: left, right, top or bottom, cell: those or a corner, wind: a compass point, beyond: "left of", "above" and so on.
plain:
  frame: "{}|{}|{}|find {}|Where is {}?"
  plural frame: "{}|find {}"
  position: the {n} at the {cell}|the {n} on the {cell}|a {n} in the {cell} of the image
  extreme: the {side}most {n}|the {n} closest to the {side} edge|the {n} on the far {side}
  ordinal: the {th} {n} from the {side}|the {th} {n} counting from the {side}
  largest: the largest {n}|the biggest {n}|the large {n}
  smallest: the smallest {n}|the small {n}|the tiniest {n}
  size ordinal: the {th} largest {n}|the {th} biggest {n}
  long: the long {n}|the elongated {n}|the slender {n}
  square: the square {n}
  round: the round {n}|the circular {n}
  colour: the {c} {n}|the {n} that is {c}
  nearest: the {n} nearest the {l}|the {n} closest to the {l}|the {n} next to the {l}
  farthest: the {n} farthest from the {l}|the {n} furthest away from the {l}
  direction: the {n} {beyond} the {l}
  described landmark: the {n} closest to the {c} {l}|the {n} next to the {c} {l}
  between: the {n} between the {l} and the {m}
  between two: the {n} between the two {ls}
  compass extreme: the {wind}ernmost {n}|the {n} farthest {wind}
  compass direction: the {n} {wind} of the {l}
  colour and extreme: the {side}most {c} {n}|the {c} {n} on the far {side}
  colour and ordinal: the {th} {c} {n} from the {side}
  colour and nearest: the {c} {n} next to the {l}|the {c} {n} closest to the {l}
  size and direction: the largest {n} {beyond} the {l}
  not colour: the {n} that is not {c}|the {n} that isn't {c}
  plural direction: the {ns} {beyond} the {l}|all {ns} {beyond} the {l}
  plural colour: the {c} {ns}|every {c} {n}
  class: the {n}|a {n}

validation:
  frame: "{}|{}|mind tracking down {}?|my colleague wants a rectangle on {}|{}, if you would be so kind|hunt down {}"
  plural frame: "{}|round up {}|{}, if you would be so kind"
  position: the {n} tucked into the {cell}|the {n} occupying the {cell} region|{n} @ {cell}|the {n} off in the {cell} bit
  extreme: the {n} pushed furthest toward the {side}|the {n} hugging the {side} margin most closely|the {n} that beats all others to the {side}
  ordinal: "sweeping in from the {side}, the {th} {n}|the {th} {n} as tallied from the {side}|{n} ranked {th} from the {side} margin"
  largest: the bulkiest {n}|the {n} that dwarfs the rest|the {n} hogging the most ground
  smallest: the puniest {n}|the {n} with the least bulk|the teeniest {n}
  size ordinal: the {n} that ranks {th} by bulk|the {th} bulkiest {n}
  long: the drawn-out {n}|the {n} shaped like a pencil|the lanky {n}
  square: the {n} with four equal sides|the squarish looking {n}
  round: the {n} shaped like a coin|the disk-like {n}
  colour: the {n} finished in {c}|the {c}-hued {n}|the {n} sporting {c} paint
  nearest: the {n} hugging the {l}|the {n} a stone's throw from the {l}|whichever {n} gets closest to the {l}
  farthest: the {n} keeping the greatest distance from the {l}|the {n} most removed from the {l}
  direction: the {n} that ends up {beyond} the {l}|taking the {l} as anchor, the {n} {beyond} it
  described landmark: the {n} hugging the {l} finished in {c}|whichever {n} gets closest to that {c} {l}
  between: the {n} wedged between the {l} and the {m}|the {n} in the gap separating the {l} from the {m}
  between two: the {n} squeezed in between both {ls}|the {n} hemmed in by the two {ls}
  compass extreme: the {n} pushed furthest toward the {wind}|the {n} reaching deepest into the {wind}
  compass direction: the {n} that ends up {wind} of the {l}|the {n} off {wind}ward from the {l}
  colour and extreme: considering just {c} {ns}, the {side}most|the {c}-hued {n} pushed furthest toward the {side}
  colour and ordinal: sweeping in from the {side}, the {th} {c} {n}
  colour and nearest: the {n} finished in {c} hugging the {l}|whichever {c} {n} gets closest to the {l}
  size and direction: the bulkiest {n} that ends up {beyond} the {l}
  not colour: the {n} lacking {c} paint|the {n} that's definitely not {c}
  plural direction: whichever {ns} end up {beyond} the {l}|the whole lot of {ns} {beyond} the {l}
  plural colour: the {ns} finished in {c}|the whole lot of {c} {ns}
  class: that {n}|the {n} somewhere in there

test:
  frame: "{}|{}|any chance you could single out {}?|for my report I have to get hold of {}|{} - cheers|home in on {}"
  plural frame: "{}|gather {}|{} - cheers"
  position: the {n} nestled at the {cell}|the {n} you come across in the {cell} sector|{n} -> {cell}|the {n} stationed around the {cell} zone
  extreme: the {n} that sticks out furthest on the {side}|the {n} with no other beyond it to the {side}|the {n} lying nearest the {side} boundary|utmost {side} {n}
  ordinal: "working inward from the {side}, the {th} {n}|the {th} {n} when enumerated from the {side}|{n} placed {th} off the {side} boundary"
  largest: the heftiest {n}|the {n} that outsizes every other|the {n} spanning the greatest surface
  smallest: the dinkiest {n}|the {n} with the most modest footprint|the most diminutive {n}
  size ordinal: the {n} placed {th} in terms of sheer size|the {th} heftiest {n}
  long: the stretched-looking {n}|the {n} shaped like a stick|the spindly {n}
  square: the {n} that forms a perfect square|the square-cut {n}
  round: the {n} shaped like a ball|the ring-like {n}
  colour: the {n} done up in {c}|the {c}-toned {n}|the {n} wearing a {c} coat
  nearest: the {n} snuggled up to the {l}|the {n} within arm's reach of the {l}|the {n} with the shortest trip to the {l}
  farthest: the {n} with the longest trip to the {l}|the {n} set furthest apart from the {l}
  direction: the {n} that happens to fall {beyond} the {l}|with the {l} as your marker, the {n} {beyond} it
  described landmark: the {n} snuggled up to the {l} done up in {c}|the {n} with the shortest trip to that {c} {l}
  between: the {n} caught between the {l} and the {m}|the {n} partway from the {l} to the {m}
  between two: the {n} slotted in between that pair of {ls}|the {n} bracketed by the two {ls}
  compass extreme: the {n} that sticks out furthest to the {wind}|the {n} with no other beyond it to the {wind}
  compass direction: the {n} that happens to fall {wind} of the {l}|the {n} a way {wind} from the {l}
  colour and extreme: restricting to {c} {ns}, the {side}most|the {c}-toned {n} lying nearest the {side} boundary
  colour and ordinal: working inward from the {side}, the {th} {c} {n}
  colour and nearest: the {n} done up in {c} snuggled up to the {l}|the {c} {n} with the shortest trip to the {l}
  size and direction: the heftiest {n} that happens to fall {beyond} the {l}
  not colour: the {n} free of any {c}|the {n} that's clearly not {c}
  plural direction: whatever {ns} happen to fall {beyond} the {l}|the full set of {ns} {beyond} the {l}
  plural colour: the {ns} done up in {c}|the full set of {c} {ns}
  class: that {n}|the {n} visible hereabouts

# DIOR-RSVG's sentences, reworded: each pattern in turn is replaced by one of its options.
rewording:
  validation:
    ' is (?:on|at) the ((?:upper |lower )?(?:left|right)) of ': ' that ends up \1 of | off toward the \1 from '
    ' is above ': ' that ends up above | perched over '
    ' is below ': ' that ends up below | down underneath '
    ' is similar in size to ': ' of comparable bulk to | rivalling in size '
    ' is a little bigger than ': ' a shade larger than | marginally bulkier than '
    ' is a little smaller than ': ' a shade smaller than | marginally punier than '
    ' is much bigger than ': ' that dwarfs | hugely larger than '
    ' is much smaller than ': ' dwarfed by | hugely smaller than '
    '(?:on|at) the ((?:upper |lower )?(?:left|right)|top|bottom)\b': 'tucked into the \1|occupying the \1 region|off in the \1 bit'
    'in the middle': tucked into the middle|occupying the heart of the frame
    '\btiny\b': teeny|itty-bitty
    '\bsmall\b': smallish|undersized
    '\blarge\b': bulky|biggish
    '\bhuge\b': colossal|whopping
    '\b(?:slender|long)\b': lanky|drawn-out
    '\bvehicle\b': car|automobile
    '\bship\b': boat|vessel
    '\bairplane\b': plane|aircraft
  test:
    ' is (?:on|at) the ((?:upper |lower )?(?:left|right)) of ': ' that happens to fall \1 of | a way to the \1 from '
    ' is above ': ' that happens to fall above | hovering over '
    ' is below ': ' that happens to fall below | hanging beneath '
    ' is similar in size to ': ' on a par in size with | whose dimensions resemble '
    ' is a little bigger than ': ' a tad larger than | fractionally heftier than '
    ' is a little smaller than ': ' a tad smaller than | fractionally dinkier than '
    ' is much bigger than ': ' that greatly outsizes | vastly larger than '
    ' is much smaller than ': ' greatly outsized by | vastly smaller than '
    '(?:on|at) the ((?:upper |lower )?(?:left|right)|top|bottom)\b': 'nestled at the \1|you come across in the \1 sector|stationed around the \1 zone'
    'in the middle': nestled at the centre|plumb in the core of the shot
    '\btiny\b': minuscule|wee
    '\bsmall\b': dinky|modest
    '\blarge\b': hefty|substantial
    '\bhuge\b': mammoth|humongous
    '\b(?:slender|long)\b': spindly|stretched-looking
    '\bvehicle\b': car|motor vehicle
    '\bship\b': boat|vessel
    '\bairplane\b': jet|aeroplane
    '\bwindmill\b': wind turbine
    '\bstorage tank\b': oil tank|tank
