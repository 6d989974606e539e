"""What a sentence can mean to the ranker: a tree of mentioned things, each with its conditions."""

from dataclasses import dataclass, field
from enum import IntEnum

# As (x, y) with y downwards. The compass points are in a frame whose top is north.
PICTURE_DIRECTIONS = {
    "left": (-1, 0),
    "right": (1, 0),
    "top": (0, -1),
    "bottom": (0, 1),
    "top left": (-1, -1),
    "top right": (1, -1),
    "bottom left": (-1, 1),
    "bottom right": (1, 1),
}
WINDS = ("west", "east", "north", "south", "northwest", "northeast", "southwest", "southeast")
DIRECTIONS = PICTURE_DIRECTIONS | dict(zip(WINDS, PICTURE_DIRECTIONS.values(), strict=True))
SIDES = tuple(name for name, step in DIRECTIONS.items() if 0 in step)

COLOURS = (
    *("red", "orange", "yellow", "green", "cyan", "blue", "purple", "pink", "brown", "beige"),
    *("black", "gray", "silver", "white", "dark", "light"),
)
ORDERS = (
    *(f"most {name}" for name in DIRECTIONS),
    *("central", "outermost", "median", "isolated", "first", "last", "brightest", "darkest"),
    *("largest", "smallest", "longest", "shortest", "widest", "tallest", "narrowest", "slimmest", "squarest"),
)
# A value is a concept, followed by its direction if it has one.
SLOTS = {
    "place": (
        *(f"{concept} {name}" for concept in ("side", "half") for name in DIRECTIONS),
        *(f"border {name}" for name in SIDES),
        *("middle", "edge", "corner"),
    ),
    "size": ("tiny", "small", "medium", "large", "huge"),
    "shape": ("long", "square", "round", "rectangular", "oval", "wide", "tall", "slanted"),
    "line": (*(f"line {name}" for name in SIDES), "midline top", "midline left"),  # a row or a column
    "group": ORDERS,
    "order": ORDERS,
    "relation": (
        *(f"side {name}" for name in DIRECTIONS),
        *(f"adjacent {name}" for name in SIDES),
        *("aligned left", "aligned top", "beside", "near", "far", "nearest", "farthest", "inside", "around"),
        *("larger", "smaller", "bit-larger", "bit-smaller", "much-larger", "much-smaller", "similar"),
        *("longer", "shorter", "between", "except", "or"),
    ),
}
NEGATABLE = ("place", "size", "shape", "order", "relation")
FLAGS = (
    *("plural", "pronoun", "either colour", "runner-up"),
    *COLOURS,
    *(f"not {name}" for name in (*COLOURS, *NEGATABLE)),
)


class Role(IntEnum):
    """What a word is in its sentence."""

    OTHER = 0
    NOUN = 1  # its first word, which stands for the mention
    NOUN_GOES_ON = 2
    RANK = 3  # "the third"
    COUNT = 4  # "the three largest"
    LINE = 5  # "the third row"
    UNREAD = 6  # says something that boxes and colours cannot show


@dataclass
class Mention:
    """A thing that a sentence names. The first of a reading is what is sought; the others are landmarks."""

    start: int = 0  # of the noun's words
    end: int = 0
    parent: int | None = None  # the mention that this landmark helps to find; the `relation` is that one's to this
    slots: dict[str, str] = field(default_factory=dict)
    flags: set[str] = field(default_factory=set)
    numbers: dict[Role, int] = field(default_factory=dict)

    def concept(self, slot: str) -> tuple[str, str]:
        """The slot's concept and direction. Either may be empty."""
        concept, _, direction = self.slots.get(slot, "").partition(" ")
        return concept, direction

    @property
    def is_plural(self) -> bool:
        return "plural" in self.flags


@dataclass
class Reading:
    mentions: list[Mention]
    unread: list[int] = field(default_factory=list)  # words

    def landmarks_of(self, parent: int) -> list[int]:
        return [place for place, mention in enumerate(self.mentions) if mention.parent == parent]

    @property
    def needs_pixels(self) -> bool:
        return any(_needs_pixels(mention) for mention in self.mentions)


def _needs_pixels(mention: Mention) -> bool:
    has_colour = any(flag.removeprefix("not ") in COLOURS for flag in mention.flags)
    by_look = {"brightest", "darkest", "longest", "shortest", "narrowest", "slimmest", "squarest", "longer", "shorter"}
    return has_colour or "shape" in mention.slots or not by_look.isdisjoint(mention.slots.values())
