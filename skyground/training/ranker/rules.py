"""Rules for what each condition means, on random boxes. They start the small networks, which real sentences then tune.

A rule gives a margin, positive where the concept holds, and how typical a case this is.
"""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Generator, Tensor

from skyground.modeling import FORM_CONCEPTS, PLACE_CONCEPTS, RELATION_CONCEPTS, ConditionTargets, reach, shared_area

Rules = Mapping[str, tuple[Tensor, Tensor]]
LEAST_TYPICAL = -14.0
CELL = 1 / 3  # where the middle of a 3 × 3 grid ends, in places from -1 to 1


def draw_conditions(count: int, generator: Generator) -> dict[str, ConditionTargets]:
    chance = Chance(count, generator)
    draws = {"place": _place, "form": _form, "relation": _relation, "between": _between, "duplicate": _duplicate}
    return {name: draw(chance) for name, draw in draws.items()}


class Chance:
    def __init__(self, count: int, generator: Generator) -> None:
        self.count, self.generator = count, generator

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(self.count, *shape, generator=self.generator)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.count, *shape, generator=self.generator)

    def factor(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def sides(self, sizes: Tensor) -> Tensor:
        stretch = (self.normal(1) * self.uniform(0, 0.6, 1)).exp()
        return sizes[:, None] * torch.cat([stretch, 1 / stretch], 1)

    def offsets(self, distances: Tensor) -> Tensor:
        angles = self.uniform(-math.pi, math.pi)
        return distances[:, None] * torch.stack([angles.cos(), angles.sin()], 1)


def _targets(arguments: list[Tensor], rules: Rules, concepts: Sequence[str]) -> ConditionTargets:
    margins, typicality = (torch.stack([rules[name][part] for name in concepts], -1) for part in (0, 1))
    return {"arguments": arguments, "holds": margins.sigmoid(), "typicality": typicality.clamp(min=LEAST_TYPICAL)}


def _place(chance: Chance) -> ConditionTargets:
    places = chance.uniform(-1.1, 1.1, 2)
    (x, y), (inner, outer) = places.unbind(1), places.abs().aminmax(dim=1)
    least, short = places.amin(1), (CELL - places).relu()
    aside = 2 * (12 * (y.abs() - 0.31).relu()).tanh() + 0.7 * y.abs()
    rules = {
        "side": (25 * (x - 0.1), 1.2 * x - 4 * (3 * short[:, 0]).asinh() - aside),
        "diagonal side": (25 * (least - 0.05), 1.2 * (x + y) - 3 * (4 * short).asinh().sum(1)),
        "half": (60 * x, 2 * x),
        "diagonal half": (60 * least, x + y),
        "border": (15 * (x - 0.45), 6 * (x - 1) - 0.5 * y.abs()),
        "middle": (20 * (0.47 - outer), -4 * places.norm(dim=1) - 6 * (outer - CELL).relu()),
        "edge": (20 * (outer - 0.68), 6 * (outer - 1)),
        "corner": (15 * (inner - 0.4), 4 * (inner + outer - 2)),
    }
    return _targets([places], rules, PLACE_CONCEPTS)


def _form(chance: Chance) -> ConditionTargets:
    """Sizes are judged among rivals, so that "the small ship" is the same in a crop as in the whole scene."""
    spread = chance.factor(0.03, 3) * (chance.uniform(0, 1) > 0.1)
    size, median = spread * chance.uniform(-0.15, 1.15).clamp(0, 1), spread * chance.uniform(0.05, 0.95)
    size = size + 0.3 * chance.normal() * (chance.uniform(0, 1) < 0.1)  # a weak box lies outside its rivals' range
    sides = chance.sides(size.exp()) * chance.factor(0.8, 1.25, 1) ** torch.tensor([1.0, -1.0])
    aspect = (sides[:, 0] / sides[:, 1]).log()
    slant = chance.uniform(0, 1.5) * (chance.uniform(0, 1) < 0.3)
    axes = sides.sort(1, descending=True).values * torch.stack([(slant / 4).exp(), (-3 * slant / 4).exp()], 1)
    lag, elongation = chance.factor(0.02, 2) * (chance.uniform(0, 1) > 0.3), aspect.abs() + slant
    rivals = torch.stack([torch.ones_like(size), median.exp(), spread.exp(), axes[:, 0] * lag.exp()], 1)
    alike, above = 40 * (0.12 - spread), size - (spread / 2 + median) / 2
    large, small = (
        (25 * above / spread.clamp(0.3, 1)).maximum(alike),
        (-25 * above / spread.clamp(0.3, 1)).maximum(alike),
    )
    to_greatest, to_least = -3 * (3 * (spread - size)).asinh(), -3 * (3 * size).asinh()
    rules = {
        "tiny": (small.minimum(20 * (0.25 + 0.3 * spread - size)), to_least),
        "small": (small, to_least),
        "medium": ((20 * (0.3 * spread - (size - spread / 2).abs())).maximum(alike), -6 * (size - spread / 2).abs()),
        "large": (large, to_greatest),
        "huge": (large.minimum(20 * (size - 0.7 * spread + 0.25)), to_greatest),
        "long": (14 * (elongation - math.log(1.6)), 2.5 * (elongation - 2) - 2 * lag),
        "compact": (18 * (math.log(1.4) - elongation), -5 * elongation),
        "oblong": (14 * (elongation - math.log(1.1)), 4 * (elongation.clamp(max=0.5) - 0.5)),
        "wide": (18 * (aspect - math.log(1.15)), 2.5 * (aspect - 1)),
        "tall": (18 * (-aspect - math.log(1.15)), 2.5 * (-aspect - 1)),
        "slanted": (15 * (slant - 0.25), 3 * (slant - 1)),
    }
    return _targets([sides, axes, rivals], rules, FORM_CONCEPTS)


def _relation(chance: Chance) -> ConditionTargets:
    """In a picture whose side is 1."""
    own = chance.factor(0.002, 0.25)
    other = (own * (chance.normal() * chance.uniform(0.1, 1.5)).exp()).clamp(max=0.7)
    distances = ((own + other) * chance.factor(0.08, 25)).minimum(chance.uniform(0.3, 1.3))
    offsets, sides, other_sides = chance.offsets(distances), chance.sides(own), chance.sides(other)
    boxes, landmarks = torch.cat([offsets, sides], 1), torch.cat([0 * offsets, other_sides], 1)
    length_ratio = sides.amax(1) / other_sides.amax(1) * chance.factor(0.9, 1.1)

    spans = (sides + other_sides) / 2
    (along, across), size = (offsets / spans).unbind(1), spans.amax(1)
    angle = torch.atan2(offsets[:, 1], offsets[:, 0]).rad2deg()
    gap = (offsets.abs() - spans).relu().norm(dim=1)
    away = (reach(boxes, landmarks) + 0.05 * other_sides.amin(1)).log() + 2
    shared, ratio = shared_area(boxes, landmarks), 2 * (own / other).log()
    held, holding = shared / own**2, shared / other**2

    def turned_from(degrees: float, tolerance: float) -> Tensor:
        off = ((angle - degrees + 180) % 360 - 180).abs()
        return 2.5 * (1 + (off / tolerance) ** 2).log()

    def within(sizes: float, share: float) -> Tensor:
        """So many of the objects' sizes; or a share of the picture, unless that is very many more."""
        limit = (sizes * size).maximum((3.5 * sizes * size).clamp(max=share))
        return 6 * (limit / (gap + 0.05 * size)).log()

    is_past = 5 * (4 * (along - 0.2)).asinh()
    rules = {
        "side": (is_past, -turned_from(0, 40) - 0.7 * away),
        "diagonal side": (5 * (4 * (along.minimum(across) - 0.1)).asinh(), -turned_from(45, 30) - 0.7 * away),
        "adjacent": (
            is_past.minimum((0.25 * (40 - angle.abs())).maximum(8 * (1 - across.abs()))),
            -turned_from(0, 25) - 2.5 * away,
        ),
        "aligned": (10 * (0.7 - across.abs()), -2 * across.abs().asinh()),
        "beside": (within(1.5, 0.1), -2.5 * away),
        "near": (within(2.5, 0.16), -2.5 * away),
        "far": (-within(3, 0.22), 2.5 * (away - 2)),
        "inside": ((12 * (held - 0.25)).maximum(within(0.2, 0) - 6 * (ratio > 0)), 3 * held - 1.5 * away - 3),
        "around": ((12 * (holding - 0.25)).maximum(within(0.2, 0) - 6 * (ratio < 0)), 3 * holding - 1.5 * away - 3),
        "larger": (25 * (ratio - 0.04), (2 * ratio).tanh()),
        "smaller": (25 * (-ratio - 0.04), (-2 * ratio).tanh()),
        "bit-larger": (25 * (ratio - 0.02), -1.5 * (ratio - 0.45).abs()),
        "bit-smaller": (25 * (-ratio - 0.02), -1.5 * (ratio + 0.45).abs()),
        "much-larger": (8 * (ratio - 0.45), ratio.asinh()),
        "much-smaller": (8 * (-ratio - 0.45), (-ratio).asinh()),
        "similar": (10 * (0.55 - ratio.abs()), -2.5 * (3 * ratio.abs()).asinh()),
        "longer": (40 * (length_ratio.log() - 0.02), (3 * length_ratio.log()).tanh()),
        "shorter": (40 * (-length_ratio.log() - 0.02), (-3 * length_ratio.log()).tanh()),
    }
    return _targets([boxes, landmarks, length_ratio, torch.ones_like(own)], rules, RELATION_CONCEPTS)


def _between(chance: Chance) -> ConditionTargets:
    """The landmarks lie 1 apart, along x."""
    girth = chance.factor(0.01, 0.6)
    ends = [torch.stack([torch.full_like(girth, x), 0 * girth, girth, girth], 1) for x in (-0.5, 0.5)]
    offsets = chance.offsets(chance.factor(0.03, 6))
    along, aside = offsets.abs().unbind(1)
    margin = (30 * (0.47 - along)).minimum(8 * ((0.24 + girth / 2) / (aside + 0.01)).log())
    typicality = -3 * (6 * aside).asinh() - 2 * (3 * along**2).asinh() + 0.7 * girth.log()
    boxes = torch.cat([offsets, chance.sides(girth)], 1)
    return _targets([boxes, *ends], {"between": (margin, typicality)}, ["between"])


def _duplicate(chance: Chance) -> ConditionTargets:
    """Boxes that are equally sure, as a caller's own are, must overlap more to be one object."""
    sides = chance.sides(chance.factor(0.5, 1.5) ** chance.uniform(0, 1.5))
    boxes = torch.cat([chance.offsets(chance.factor(0.01, 1.2)), sides], 1)
    stronger = torch.cat([0 * sides, sides * chance.factor(0.4, 2.5, 2) ** chance.uniform(0, 1, 1)], 1)
    gaps = chance.uniform(0, 0.5) * (chance.uniform(0, 1) < 0.6)
    shared, areas = shared_area(boxes, stronger), torch.stack([boxes[:, 2:].prod(1), stronger[:, 2:].prod(1)])
    overlap, is_weaker = shared / (areas.sum(0) - shared), (20 * gaps).tanh()
    is_part = 30 * (shared / areas[0] - 0.9) - 30 * (1 - is_weaker)
    margin = (30 * (overlap - 0.72 + 0.24 * is_weaker)).maximum(is_part)
    return _targets([boxes, stronger, gaps], {"duplicate": (margin, 0 * margin)}, ["duplicate"])
