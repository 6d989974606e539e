"""Drawn scenes, each with a sentence whose answer is known by construction. No code is shared with training."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from rasterio import CRS, Affine

from skyground.processing import ArraySource, Georeference, Row, box_dict

NOUNS = (
    *("ship", "storage tank", "airplane", "truck", "building", "tennis court", "bridge", "harbor", "warehouse"),
    *("yurt", "salt pan", "grain elevator", "bandstand", "pontoon", "blorp", "class_7", "wug nest", "QX"),
)
COLOURS = {
    "red": (190, 45, 40),
    "blue": (45, 80, 180),
    "green": (55, 140, 70),
    "yellow": (225, 205, 60),
    "orange": (230, 130, 40),
    "white": (238, 238, 235),
    "black": (24, 24, 28),
    "gray": (135, 135, 138),
}
GROUNDS = ((40, 70, 90), (95, 110, 75), (170, 155, 125), (85, 85, 88))
SIDES = {"left": (-1, 0), "right": (1, 0), "top": (0, -1), "bottom": (0, 1)}
CELLS = SIDES | {"top left": (-1, -1), "upper right": (1, -1), "lower left": (-1, 1), "bottom right": (1, 1)}
BEYOND = {"left": "left of", "right": "to the right of", "top": "above", "bottom": "below"}
WINDS = {"north": 0, "east": 90, "south": 180, "west": 270}
ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth".split()  # noqa: SIM905
MARGIN = 8  # pixels by which an order holds
MOST_TRIES = 400

Condition = Callable[[np.ndarray], Any]  # of a centre


class NoRoom(Exception):
    """The scene has to be drawn again."""


@dataclass(eq=False)
class Thing:
    label: str
    centre: np.ndarray
    size: np.ndarray
    colour: str
    is_round: bool = False

    @property
    def box(self) -> list[float]:
        return [*(self.centre - self.size / 2).tolist(), *(self.centre + self.size / 2).tolist()]


@dataclass
class Stage:
    """A scene that is being built. `words` fill the sentence's blanks."""

    rng: np.random.Generator
    rivals: int
    things: list[Thing] = field(default_factory=list)
    turn: float | None = None  # the bearing of the picture's top, if it has a georeference

    def __post_init__(self) -> None:
        self.extent = self.rng.integers(700, 1500, 2)
        self.noun, self.landmark, self.other = (str(noun) for noun in self.rng.choice(NOUNS, 3, replace=False))
        self.side, self.colour = self.pick(SIDES), self.pick(COLOURS)
        self.towards = np.array(SIDES[self.side], float)
        self.words = {"n": self.noun, "ns": f"{self.noun}s", "l": self.landmark, "ls": f"{self.landmark}s"}
        self.words |= {"m": self.other, "c": self.colour, "side": self.side, "beyond": BEYOND[self.side]}

    def pick(self, options: Any) -> Any:
        return list(options)[self.rng.integers(len(options))]

    def other_colour(self) -> str:
        return self.pick([name for name in COLOURS if name != self.colour])

    def add(self, label: str, where: Condition = lambda _: True, size: Any = None, colour: str | None = None) -> Thing:
        size = self.rng.uniform(22, 36, 2) if size is None else np.array(size, float)
        for centre in self.rng.uniform(size / 2, self.extent - size / 2, (MOST_TRIES, 2)):
            if where(centre) and all((abs(centre - it.centre) > (size + it.size) / 2 + 3).any() for it in self.things):
                self.things.append(Thing(label, centre, size, colour or self.pick(COLOURS)))
                return self.things[-1]
        raise NoRoom

    def crowd(self, where: Condition = lambda _: True, avoids_colour: bool = False) -> list[Thing]:
        colours = [self.other_colour() if avoids_colour else None for _ in range(self.rivals)]
        return [self.add(self.noun, where, colour=colour) for colour in colours]

    def add_landmark(self, colour: str | None = None) -> Thing:
        size = self.rng.uniform(30, 70, 2)
        return self.add(self.landmark, lambda at: (abs(at / self.extent - 0.5) < 0.22).all(), size, colour)

    def ranked(self, things: list[Thing], rank: int) -> Thing:
        """The thing at a place in the order from this stage's side."""
        ordered = sorted(things, key=lambda thing: -thing.centre @ self.towards)
        around = [thing.centre @ self.towards for thing in ordered[max(rank - 2, 0) : rank + 1]]
        if (-np.diff(around) < MARGIN).any():
            raise NoRoom
        return ordered[rank - 1]

    def say_rank(self, highest: int) -> int:
        rank = int(self.rng.integers(2, highest + 1))
        ending = {1: "st", 2: "nd", 3: "rd"}.get(rank % 10 if rank // 10 != 1 else 0, "th")
        is_spelt = rank <= len(ORDINALS) and self.rng.random() < 0.7
        self.words["th"] = ORDINALS[rank - 1] if is_spelt else f"{rank}{ending}"
        return rank

    def face_compass(self) -> None:
        """Turn the picture on the map, and look towards a compass point instead of a side."""
        self.turn = self.pick([0, 90, 180, 270, self.rng.uniform(0, 360), self.rng.uniform(0, 360)])
        self.words["wind"] = self.pick(WINDS)
        angle = math.radians(WINDS[self.words["wind"]] - self.turn)
        self.towards = np.array([math.sin(angle), -math.cos(angle)])

    def picture(self) -> ArraySource:
        ground = np.add(self.pick(GROUNDS), self.rng.normal(0, 5, (*self.extent[::-1] // 8, 3)))
        image = Image.fromarray(ground.astype(np.uint8)).resize(self.extent.tolist(), Image.Resampling.NEAREST)
        draw = ImageDraw.Draw(image)
        for thing in self.things:
            paint = tuple(int(value) for value in np.add(COLOURS[thing.colour], self.rng.uniform(-10, 10, 3)))
            (draw.ellipse if thing.is_round else draw.rectangle)(thing.box, paint)
        source = ArraySource("drawn", np.asarray(image))
        if self.turn is not None:  # on the zone's central meridian, where the grid's north is true north
            transform = Affine.translation(500_000, 5_000_000) * Affine.rotation(-self.turn) * Affine.scale(0.5, -0.5)
            source.georeference = Georeference(transform, CRS.from_epsg(32632))
        return source

    def candidates(self, is_noisy: bool) -> list[Row]:
        """The true boxes; or those a little off and with scores, among weaker doubles and weak false boxes."""
        rows: list[Row] = []
        for thing in self.things:
            if not is_noisy:
                rows.append({"label": thing.label, "box": box_dict(thing.box)})
                continue
            score = self.rng.uniform(0.55, 0.98)
            copies: list[tuple[Any, float, float]] = [(0, 0.02, score)]
            copies += [(0, 0.06, score * self.rng.uniform(0.4, 0.9))] * (self.rng.random() < 0.15)
            elsewhere = self.rng.uniform(thing.size, self.extent - thing.size) - thing.centre
            copies += [(np.tile(elsewhere, 2), 0.1, self.rng.uniform(0.05, 0.3))] * (self.rng.random() < 0.15)
            for shift, spread, own_score in copies:
                box = thing.box + self.rng.normal(0, spread, 4) * np.tile(thing.size, 2) + shift
                rows.append({"label": thing.label, "box": box_dict(box.tolist()), "score": own_score})
        return [rows[place] for place in self.rng.permutation(len(rows))]


# Each of these builds a scene, and returns the name of its wording and the things that are meant.
Built = tuple[str, list[Thing]]


def position(stage: Stage) -> Built:
    stage.words["cell"] = stage.pick([*CELLS, "middle"])
    cell = 0.5 + np.array(CELLS.get(stage.words["cell"], (0, 0))) / 3
    target = stage.add(stage.noun, lambda at: abs(at / stage.extent - cell).max() < 0.12)
    stage.crowd(lambda at: abs(at / stage.extent - cell).max() > 0.24)
    return "position", [target]


def extreme(stage: Stage) -> Built:
    return "extreme", [stage.ranked([stage.add(stage.noun), *stage.crowd()], 1)]


def ordinal(stage: Stage) -> Built:
    return "ordinal", [stage.ranked([stage.add(stage.noun), *stage.crowd()], stage.say_rank(stage.rivals + 1))]


def size(stage: Stage) -> Built:
    wording = stage.pick(["largest", "smallest", "size ordinal"])
    stage.crowd()
    if wording == "smallest":
        return wording, [stage.add(stage.noun, size=stage.rng.uniform(12, 17, 2))]
    rank = stage.say_rank(4) if wording == "size ordinal" else 1
    return wording, [stage.add(stage.noun, size=[46 * 1.2**step] * 2) for step in range(rank)][:1]


def shape(stage: Stage) -> Built:
    wording = stage.pick(["long", "square", "round"])

    def add(aspect: float) -> Thing:
        sides = stage.rng.uniform(26, 34) * np.array([aspect**0.5, aspect**-0.5])
        return stage.add(stage.noun, size=stage.rng.permutation(sides))

    for _ in range(stage.rivals):
        add(stage.rng.uniform(1, 1.4) if wording == "long" else stage.rng.uniform(1.7, 3))
    if wording == "round":  # only the pixels tell it from a square
        add(1)
    target = add(stage.rng.uniform(2.5, 5) if wording == "long" else 1)
    target.is_round = wording == "round"
    return wording, [target]


def colour(stage: Stage) -> Built:
    stage.crowd(avoids_colour=True)
    stage.add(stage.landmark, colour=stage.colour)
    return "colour", [stage.add(stage.noun, colour=stage.colour)]


def distance(stage: Stage) -> Built:
    wording = stage.pick(["nearest", "farthest", "described landmark"])
    landmark = stage.add_landmark(stage.colour)
    for _ in range(3 * (wording == "described landmark")):
        stage.add(stage.landmark, colour=stage.other_colour())

    def reach(at: np.ndarray) -> float:
        return math.dist(at, landmark.centre)

    if wording == "farthest":
        target = stage.add(stage.noun, lambda at: reach(at) > 450)
        stage.crowd(lambda at: reach(at) < 0.85 * reach(target.centre))
    else:
        target = stage.add(stage.noun, lambda at: reach(at) < 90)
        stage.crowd(lambda at: reach(at) > 1.4 * reach(target.centre))
    return wording, [target]


def _beyond(stage: Stage, landmark: Thing, cosine: float = 0.0) -> Condition:
    """Past the landmark, and within an angle of straight on."""
    return lambda at: (at - landmark.centre) @ stage.towards > max(60, cosine * math.dist(at, landmark.centre))


def _behind(stage: Stage, landmark: Thing) -> Condition:
    return lambda at: (at - landmark.centre) @ stage.towards < -30


def direction(stage: Stage) -> Built:
    landmark = stage.add_landmark()
    stage.crowd(_behind(stage, landmark))
    return "direction", [stage.add(stage.noun, _beyond(stage, landmark, 0.85))]


def between(stage: Stage) -> Built:
    wording = stage.pick(["between", "between two"])
    first = stage.add(stage.landmark)
    label = stage.other if wording == "between" else stage.landmark
    second = stage.add(label, lambda at: 200 < math.dist(at, first.centre) < 600)
    middle, length = (first.centre + second.centre) / 2, math.dist(first.centre, second.centre)
    target = stage.add(stage.noun, lambda at: math.dist(at, middle) < 0.15 * length)
    stage.crowd(lambda at: math.dist(at, middle) > 0.55 * length)
    return wording, [target]


def compass(stage: Stage) -> Built:
    stage.face_compass()
    wording, meant = stage.pick([extreme, direction])(stage)
    return f"compass {wording}", meant


def stacked(stage: Stage) -> Built:
    wording = stage.pick(["colour and extreme", "colour and ordinal", "colour and nearest", "size and direction"])
    landmark = stage.add_landmark()
    if wording == "size and direction":
        stage.crowd()
        stage.add(stage.noun, _behind(stage, landmark), (70, 70))
        return wording, [stage.add(stage.noun, _beyond(stage, landmark, 0.5), (48, 48))]
    if wording == "colour and nearest":
        target = stage.add(stage.noun, lambda at: math.dist(at, landmark.centre) < 90, colour=stage.colour)
        stage.add(stage.noun, lambda at: math.dist(at, landmark.centre) < 90, colour=stage.other_colour())
        stage.crowd(lambda at: math.dist(at, landmark.centre) > 160)
        return wording, [target]
    stage.crowd(avoids_colour=True)
    coloured = [stage.add(stage.noun, colour=stage.colour) for _ in range(4)]
    return wording, [stage.ranked(coloured, stage.say_rank(4) if wording == "colour and ordinal" else 1)]


def negation(stage: Stage) -> Built:
    for _ in range(stage.rivals):
        stage.add(stage.noun, colour=stage.colour)
    return "not colour", [stage.add(stage.noun, colour=stage.other_colour())]


def plural(stage: Stage) -> Built:
    count = stage.rng.integers(2, 7)
    if stage.rng.random() < 0.5:
        stage.crowd(avoids_colour=True)
        return "plural colour", [stage.add(stage.noun, colour=stage.colour) for _ in range(count)]
    landmark = stage.add_landmark()
    stage.crowd(_behind(stage, landmark))
    return "plural direction", [stage.add(stage.noun, _beyond(stage, landmark)) for _ in range(count)]


def absent(stage: Stage) -> Built:
    wording = stage.pick(["class", "colour", "direction", "nearest", "ordinal"])
    if wording == "class":
        stage.noun = stage.other
    elif wording == "ordinal":
        stage.words["th"] = f"{stage.rivals + 4 if stage.rivals < 16 else 45}th"
    where = _behind(stage, stage.add_landmark()) if wording == "direction" else lambda _: True
    stage.crowd(where, avoids_colour=True)
    return wording, []


KINDS = (
    position,
    extreme,
    ordinal,
    size,
    shape,
    colour,
    distance,
    direction,
    between,
    compass,
    stacked,
    negation,
    plural,
    absent,
)


def build(kind: Callable[[Stage], Built], rivals: int, rng: np.random.Generator) -> tuple[Stage, str, list[Thing]]:
    while True:
        stage = Stage(rng, rivals)
        try:
            return stage, *kind(stage)
        except NoRoom:
            continue
