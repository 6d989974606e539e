"""Small networks that judge a box by its place, its form, or its relation to other boxes.

Each gives two numbers for each of its concepts: the logit that it holds at all, and how typical a case this is. All
directions share their weights, since the boxes are first turned to face one way.
"""

from collections.abc import Callable, Sequence
from typing import TypedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from .ranker_layout import reach, shared_area

TYPICALITY_SCALE = 4.0
PRIOR_WEIGHT = 0.5  # of the rules' typicality, which real sentences may overrule


class ConditionTargets(TypedDict):
    arguments: list[Tensor]
    holds: Tensor  # N, concepts: from 0 to 1
    typicality: Tensor


def place_features(places: Tensor) -> list[Tensor]:
    along, across = places.unbind(-1)
    low, high = places.abs().aminmax(dim=-1)
    parts = (along, across.abs(), *places.aminmax(dim=-1), low, high, places.norm(dim=-1))
    return [4 * part - 1 for part in parts]


def form_features(sides: Tensor, axes: Tensor, rivals: Tensor) -> list[Tensor]:
    """`rivals` holds the least, the median and the greatest size among a box's kind, and their greatest length."""
    size, (length, breadth) = sides.log().mean(-1), axes.log().unbind(-1)
    least, median, greatest, longest = rivals.log().unbind(-1)
    aspect, elongation = (sides[..., 0] / sides[..., 1]).log(), length - breadth
    parts = (size - least, size - median, size - greatest, greatest - least, length - longest, aspect, elongation)
    return [(4 * part).asinh() for part in (*parts, elongation - aspect.abs(), 2 * size - least - greatest)]


def relation_features(boxes: Tensor, landmarks: Tensor, length_ratios: Tensor, extent: Tensor) -> list[Tensor]:
    """`extent` is the picture's mean side."""
    offsets, spans = boxes[..., :2] - landmarks[..., :2], (boxes[..., 2:] + landmarks[..., 2:]) / 2
    along, across = (2 * offsets / spans).asinh().unbind(-1)
    angle = torch.atan2(offsets[..., 1], offsets[..., 0])
    size, gap = spans.amax(-1), (offsets.abs() - spans).relu().norm(dim=-1)
    own_area, other_area = boxes[..., 2:].prod(-1), landmarks[..., 2:].prod(-1)
    shared, area_ratio = shared_area(boxes, landmarks), (own_area / other_area).log()
    distance = reach(boxes, landmarks) + 0.05 * landmarks[..., 2:].amin(-1)
    return [
        *(
            along,
            across,
            across.abs(),
            along.minimum(across),
            2 * angle.abs() - 2,
            3 * (offsets.sum(-1) / _length(offsets)),
        ),
        *((gap / size + 0.1).log(), (gap / extent + 0.003).log() + 2, (distance / extent).log() + 2),
        *(3 * shared / own_area, 3 * shared / other_area),
        *((3 * area_ratio).asinh(), (3 * area_ratio).abs().asinh(), (6 * length_ratios.log()).asinh()),
    ]


def between_features(boxes: Tensor, first: Tensor, second: Tensor) -> list[Tensor]:
    line, offsets = second[..., :2] - first[..., :2], boxes[..., :2] - (first[..., :2] + second[..., :2]) / 2
    length = _length(line)
    along = (offsets * line).sum(-1).abs() / length**2
    aside = (offsets[..., 0] * line[..., 1] - offsets[..., 1] * line[..., 0]).abs() / length
    girth = (first[..., 2:] + second[..., 2:]).mean(-1) / 2
    parts = (6 * along, 6 * aside / length, aside / girth, length / girth)
    return [part.asinh() - 1 for part in parts]


def duplicate_features(boxes: Tensor, stronger: Tensor, confidence_gaps: Tensor) -> list[Tensor]:
    own_area, other_area, shared = boxes[..., 2:].prod(-1), stronger[..., 2:].prod(-1), shared_area(boxes, stronger)
    parts = (shared / (own_area + other_area - shared), shared / own_area, shared / other_area)
    return [*(6 * part - 3 for part in parts), (20 * confidence_gaps).tanh()]


class Condition(nn.Module):
    def __init__(self, features: Callable[..., list[Tensor]], count: int, concepts: Sequence[str], width: int) -> None:
        super().__init__()
        self.features, self.concepts = features, tuple(concepts)
        self.hidden = nn.Sequential(nn.Linear(count, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.output = nn.Linear(count + width, 2 * len(concepts))

    def forward(self, *arguments: Tensor) -> Tensor:
        """(..., concepts, 2). Always in float32: neighbours in a crowd differ by little."""
        with torch.autocast(arguments[0].device.type, enabled=False):
            features = torch.stack(torch.broadcast_tensors(*self.features(*arguments)), -1)
            features = features.to(self.output.weight.dtype)
            output = self.output(torch.cat([features, self.hidden(features)], -1))
        return TYPICALITY_SCALE * output.float().unflatten(-1, (-1, 2))

    def judge(self, concept: str, *arguments: Tensor) -> tuple[Tensor, Tensor]:
        holds, typicality = self(*arguments)[..., self.concepts.index(concept), :].unbind(-1)
        return holds, typicality

    def loss(self, targets: ConditionTargets) -> Tensor:
        holds, typicality = self(*targets["arguments"]).unbind(-1)
        prior = functional.smooth_l1_loss(typicality, targets["typicality"], beta=0.3)
        return 4 * functional.binary_cross_entropy_with_logits(holds, targets["holds"]) + PRIOR_WEIGHT * prior


PLACE_CONCEPTS = ("side", "diagonal side", "half", "diagonal half", "border", "middle", "edge", "corner")
FORM_CONCEPTS = ("tiny", "small", "medium", "large", "huge", "long", "compact", "oblong", "wide", "tall", "slanted")
RELATION_CONCEPTS = (
    *("side", "diagonal side", "adjacent", "aligned", "beside", "near", "far", "inside", "around"),
    *("larger", "smaller", "bit-larger", "bit-smaller", "much-larger", "much-smaller", "similar", "longer", "shorter"),
)


class Conditions(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.place = Condition(place_features, 7, PLACE_CONCEPTS, width)
        self.form = Condition(form_features, 9, FORM_CONCEPTS, width)
        self.relation = Condition(relation_features, 14, RELATION_CONCEPTS, width)
        self.between = Condition(between_features, 4, ["between"], width // 2)
        self.duplicate = Condition(duplicate_features, 4, ["duplicate"], width // 4)


def _length(vectors: Tensor) -> Tensor:
    return vectors.norm(dim=-1).clamp(min=1e-3)
