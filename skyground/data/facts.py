"""Statements that are true of exactly one box. Each holds by a margin, so that a person would agree."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

MARGIN = 0.03  # of the image's side
SIZE_RATIO = 1.3  # of areas
DISTANCE_RATIO = 1.3
MOST_LANDMARKS = 6
DIRECTIONS = {
    "upper left": (-1, -1),
    "top": (0, -1),
    "upper right": (1, -1),
    "left": (-1, 0),
    "middle": (0, 0),
    "right": (1, 0),
    "lower left": (-1, 1),
    "bottom": (0, 1),
    "lower right": (1, 1),
}


class Fact(NamedTuple):
    target: int
    kind: str  # class, position, extreme, size or relation
    detail: str = ""  # a direction, or a word such as "largest"
    landmark: "Fact | None" = None  # what a relation refers to


def find_facts(labels: Sequence[str], boxes: np.ndarray) -> list[Fact]:
    """`boxes` are corners as fractions of the image."""
    centres, areas = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).prod(1)
    classes = [np.flatnonzero(np.array(labels) == label) for label in dict.fromkeys(labels)]
    facts = [fact for rows in classes for fact in _within_class(rows, centres[rows], areas[rows])]
    landmarks = sorted((fact for fact in facts if fact.kind in ("class", "position")), key=lambda fact: fact.kind)
    for landmark in landmarks[:MOST_LANDMARKS]:
        for rows in classes:
            others = rows[rows != landmark.target]
            offsets, ratios = centres[others] - centres[landmark.target], areas[others] / areas[landmark.target]
            facts += [Fact(int(others[row]), "relation", word, landmark) for row, word in _relations(offsets, ratios)]
    return facts


def _within_class(rows: np.ndarray, centres: np.ndarray, areas: np.ndarray) -> Iterator[Fact]:
    if len(rows) == 1:
        yield Fact(int(rows[0]), "class")
    for name, direction in DIRECTIONS.items():
        # A position is a cell of a 3 × 3 grid.
        outside = np.abs(centres - 0.5 - np.array(direction) / 3).max(1) - 1 / 6
        if (row := _only(outside < 0, outside < MARGIN)) is not None:
            yield Fact(int(rows[row]), "position", name)
        if len(rows) > 1:
            distances = np.linalg.norm(centres - 0.5 - np.array(direction) / 2, axis=1)
            is_side = np.abs(direction).sum() == 1
            row = _winner(centres @ direction, MARGIN) if is_side else _nearest(distances)
            if row is not None:
                yield Fact(int(rows[row]), "extreme", name)
    if len(rows) > 1:
        for word, sign in (("largest", 1), ("smallest", -1)):
            if (row := _winner(sign * np.log(areas), np.log(SIZE_RATIO))) is not None:
                yield Fact(int(rows[row]), "size", word)


def _relations(offsets: np.ndarray, ratios: np.ndarray) -> Iterator[tuple[int, str]]:
    distances = np.linalg.norm(offsets, axis=1)
    rows = {
        "nearest": _nearest(distances) if len(offsets) > 1 else None,
        "larger": _only(ratios > SIZE_RATIO, ratios > 0.95),
        "smaller": _only(ratios < 1 / SIZE_RATIO, ratios < 1.05),
    }
    for name, direction in DIRECTIONS.items():
        if any(direction):
            along = (offsets * direction)[:, np.array(direction) != 0].min(1)
            is_aligned = offsets @ direction > 0.9 * distances * np.linalg.norm(direction)
            rows[name] = _only(is_aligned & (along > MARGIN), along > -MARGIN / 3)
    return ((row, word) for word, row in rows.items() if row is not None)


def _only(clearly: np.ndarray, arguably: np.ndarray) -> int | None:
    return int(clearly.argmax()) if clearly.any() and arguably.sum() == 1 else None


def _nearest(distances: np.ndarray) -> int | None:
    return _winner(-np.log(distances + MARGIN), np.log(DISTANCE_RATIO))


def _winner(scores: np.ndarray, margin: float) -> int | None:
    second, best = np.argsort(scores)[-2:]
    return int(best) if scores[best] - scores[second] >= margin else None
