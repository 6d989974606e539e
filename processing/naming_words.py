"""What an untrained label is compared with. The lists are fixed, so no label's score depends on the others asked."""

import re
from typing import NamedTuple

from .text_prompts import spoken
from .text_vocabulary import ANY_OBJECT, ARTICLE, Vocabulary


def _entries(text: str) -> tuple[str, ...]:
    return tuple(entry.strip() for entry in text.split(","))


# What a region of an overhead image may be, if it is not what was asked for.
OTHER_THINGS = _entries("""
    building, house, roof, warehouse, factory, apartment block, shed, greenhouse, construction site, road, highway,
    intersection, roundabout, bridge, railway, parking lot, runway, pavement, dirt track, road marking, car, truck,
    bus, shipping container, airplane, ship, boat, harbor, pier, storage tank, pipeline, tower, wind turbine,
    solar panel, swimming pool, tennis court, basketball court, baseball diamond, soccer field, running track,
    playground, golf course, tree, bush, forest, lawn, grass, garden, crop field, bare ground, sand, rock, beach,
    water, pond, river, wave, cloud, shadow, map label, blurry patch
""")

# Finer kinds of a class. A label that is one of them is sought among that class's boxes.
KINDS = {
    "airplane": _entries("airliner, fighter jet, propeller plane, business jet, military transport plane, glider"),
    "ship": _entries("""
        container ship, oil tanker, bulk carrier, barge, cruise ship, ferry, warship, tugboat, fishing boat,
        motor yacht, sailboat, speedboat
    """),
    "vehicle": _entries("sedan, van, pickup truck, semi truck, city bus, school bus, tram"),
    "building": _entries("""
        detached house, apartment block, warehouse, factory, hangar, barn, shed, church, office building,
        airport terminal
    """),
    "storage tank": _entries("floating roof tank, fixed roof tank, spherical gas tank, silo"),
    "tree": _entries("conifer, broadleaf tree, dead tree"),
}
OTHER_NAMES = {
    "tanker": "oil tanker",
    "yacht": "motor yacht",
    "tug": "tugboat",
    "sailing boat": "sailboat",
    "motorboat": "speedboat",
    "fighter": "fighter jet",
    "pickup": "pickup truck",
    "minibus": "van",
    "minivan": "van",
    "suv": "sedan",
}
COLOURS = ("white", "black", "grey", "red", "blue", "green", "yellow", "orange", "brown")
# Shades that a person would accept for each other are not set against each other.
NEAR_COLOURS = {
    "gray": ("grey",),
    "silver": ("grey",),
    "red": ("orange", "brown"),
    "orange": ("red",),
    "pink": ("red",),
}
COLOUR_WORD = re.compile(rf"\b({'|'.join({*COLOURS, *NEAR_COLOURS, 'purple', 'beige'})})\b")
AFTER_THE_NOUN = re.compile(r" (with|without|in|on|at|near|under|that|which) .*")


class Contrast(NamedTuple):
    """A region fits if it is more like `text` than like any of the rivals."""

    text: str
    rivals: tuple[str, ...]
    may_hold_synonyms: bool = False  # of the text, which must not count against it


class Question(NamedTuple):
    among: str  # the trained class whose boxes are asked, or ANY_OBJECT
    contrasts: list[Contrast]


def question_for(label: str, vocabulary: Vocabulary) -> Question:
    text = ARTICLE.sub("", spoken(label))
    colour = COLOUR_WORD.search(text)
    plain = " ".join(COLOUR_WORD.sub("", text, 1).split()) or text
    contrasts = []
    if colour and plain != text:
        others = [other for other in COLOURS if other not in (colour[0], *NEAR_COLOURS.get(colour[0], ()))]
        contrasts.append(Contrast(text, tuple(COLOUR_WORD.sub(other, text, 1) for other in others)))
    if (trained := vocabulary.class_of(plain)) is not None:
        return Question(trained, contrasts)

    words = AFTER_THE_NOUN.sub("", plain).split()
    endings = [" ".join(words[first:]) for first in range(len(words))]
    head = next(filter(None, map(vocabulary.class_of, endings)), None)
    for broad, kinds in KINDS.items():
        if broad in vocabulary.classes and (kind := _listed_kind(endings, kinds)):
            among = head if head and vocabulary.is_a(head, broad) else broad
            # "School bus" is sought among buses, and set against the other buses.
            rivals = [other for other in kinds if other != kind and (among == broad or other.endswith(f" {among}"))]
            return Question(among, [*contrasts, Contrast(plain, tuple(rivals or [among]))])
    if head not in (None, ANY_OBJECT):
        return Question(head, [*contrasts, Contrast(plain, (head, *KINDS.get(head, ())))])
    return Question(ANY_OBJECT, [Contrast(plain, OTHER_THINGS, may_hold_synonyms=True), *contrasts])


def _listed_kind(endings: list[str], kinds: tuple[str, ...]) -> str | None:
    singulars = (
        form
        for ending in endings
        for form in (ending, ending[:-1], ending[:-2], ending[:-3] + "y")
        if form == ending or ending.endswith("s")
    )
    return next((kind for form in singulars if (kind := OTHER_NAMES.get(form, form)) in kinds), None)
