"""Scored boxes as arrays, and their overlaps. A box is (xmin, ymin, xmax, ymax) in pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

UNNAMED = -1  # the label of a box around any object. It is no rival of a named box on the same object


@dataclass(frozen=True)
class Detections:
    boxes: np.ndarray  # N, 4
    scores: np.ndarray  # N
    labels: np.ndarray  # N: places in a list of labels
    kinds: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # N: narrower labels; else the same

    def __post_init__(self) -> None:
        if not len(self.kinds):
            object.__setattr__(self, "kinds", self.labels)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.boxes[rows], self.scores[rows], self.labels[rows], self.kinds[rows])

    def moved(self, scale: float | np.ndarray = 1.0, shift: Sequence[float] = (0, 0)) -> Self:
        return replace(self, boxes=self.boxes * np.resize(scale, 4) + np.tile(shift, 2))

    def best_first(self) -> Self:
        return self[np.argsort(-self.scores, kind="stable")]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([np.zeros((0, 4)), *(part.boxes for part in parts)]),
            np.concatenate([np.zeros(0), *(part.scores for part in parts)]),
            np.concatenate([np.zeros(0, np.int64), *(part.labels for part in parts)]),
            np.concatenate([np.zeros(0, np.int64), *(part.kinds for part in parts)]),
        )


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]).clip(0) * (boxes[..., 3] - boxes[..., 1]).clip(0)


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate(
        [np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])], -1
    )


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = areas(intersections(first, second))
    return shared / np.maximum(areas(first) + areas(second) - shared, 1e-12)


def share_inside(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    return areas(intersections(inner, outer)) / np.maximum(areas(inner), 1e-12)


def overlapping_pairs(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of boxes that overlap, once, lower index first. A grid keeps the time in step with the boxes."""
    if len(boxes) < 2:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    sides = boxes[:, 2:] - boxes[:, :2]
    cell = max(2 * np.sqrt(np.mean(sides**2)), 1.0)
    cells = ((boxes - boxes.min()) // cell).astype(np.int64)
    spans = cells[:, 2:] - cells[:, :2] + 1
    owners, offsets = _repeat(spans.prod(1))
    columns, rows = cells[owners, 0] + offsets % spans[owners, 0], cells[owners, 1] + offsets // spans[owners, 0]
    keys = (rows << 31) + columns
    order = np.argsort(keys, kind="stable")
    keys, owners = keys[order], owners[order]
    entries, offsets = _repeat(np.searchsorted(keys, keys, "right") - np.arange(len(keys)) - 1)
    first, second = owners[entries], owners[entries + offsets + 1]
    for low, high in np.ascontiguousarray(boxes.T)[[[0, 2], [1, 3]]]:  # each axis weeds out most of what is left
        overlap = np.minimum(high[first], high[second]) > np.maximum(low[first], low[second])
        first, second, entries = first[overlap], second[overlap], entries[overlap]
    # A pair may share several cells. It counts in the one that holds its overlap's top left corner.
    column, row = (np.maximum(cells[first, axis], cells[second, axis]) for axis in (0, 1))
    is_home = (row << 31) + column == keys[entries]
    return first[is_home], second[is_home]


def matching_pairs(boxes: np.ndarray, others: np.ndarray, least_iou: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `boxes` and of `others` that overlap by at least this IoU, pair by pair."""
    if not (len(boxes) and len(others)):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    both = np.concatenate([boxes, others])
    first, second = overlapping_pairs(both)
    is_match = (first < len(boxes)) & (second >= len(boxes)) & (iou(both[first], both[second]) >= least_iou)
    return first[is_match], second[is_match] - len(boxes)


def _repeat(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index as often as its count, and which repeat each entry is."""
    indices = np.repeat(np.arange(len(counts)), counts)
    return indices, np.arange(len(indices)) - (np.cumsum(counts) - counts)[indices]
