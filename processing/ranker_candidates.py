"""The boxes that a ranker chooses among, from a detector or from the caller, and the pixels in them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from .image_pixels import PixelSource
from .pipeline_notices import Row
from .text_labelling import rescale

SIDES = ("xmin", "ymin", "xmax", "ymax")
PATCH_SIDE, PATCH_RIM = 20, 2
PATCH_MARGIN = PATCH_RIM / (PATCH_SIDE - 2 * PATCH_RIM)  # of the box's side
BELIEVED = 0.5  # the confidence at a detector's own threshold
BELIEVED_SHARE = 0.4  # of the best of a caller's scores, which may be on any scale
LEAST_CONFIDENCE = 0.01


@dataclass(frozen=True)
class Pool:
    boxes: np.ndarray  # N, 4
    confidences: np.ndarray  # N: BELIEVED is where their detector starts to believe in a box
    labels: np.ndarray  # N strings
    doubts: np.ndarray

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.boxes[rows], self.confidences[rows], self.labels[rows], self.doubts[rows])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        fields = zip(*((part.boxes, part.confidences, part.labels, part.doubts) for part in parts), strict=True)
        return cls(*map(np.concatenate, fields))

    @classmethod
    def detected(cls, rows: Sequence[Row], threshold: float) -> Self:
        scores = np.array([row["score"] for row in rows])
        boxes = [[row["box"][side] for side in SIDES] for row in rows]
        return cls._of(rows, boxes, rescale(scores, threshold, BELIEVED))

    @classmethod
    def empty(cls) -> Self:
        return cls._of([], [], np.zeros(0))

    @classmethod
    def given(cls, rows: Sequence[Row], source: PixelSource) -> Self:
        """The caller's own. A box without a score is as sure as the best. Rows may be of several named images."""
        if isinstance(rows, str) or not isinstance(rows, Sequence):
            raise ValueError(f'candidates must be a list of {{"label", "box"}}, not a {type(rows).__name__}')
        checked = [_checked(number, row) for number, row in enumerate(rows, 1)]
        scores = np.array([score for _, score in checked])
        shares = np.nan_to_num(scores / (np.nanmax(scores, initial=0) or np.nan), nan=1)
        pool = cls._of(rows, [box for box, _ in checked], rescale(shares, BELIEVED_SHARE, BELIEVED))
        if len(images := {str(row["image"]) for row in rows if "image" in row}) > 1:
            if source.name not in images:
                raise ValueError(f"{source.name}: the candidates are of {len(images)} images, and none is named so")
            pool = pool[np.array([str(row.get("image", source.name)) == source.name for row in rows])]
        return pool[source.region.holds((pool.boxes[:, :2] + pool.boxes[:, 2:]) / 2)] if source.region else pool

    @classmethod
    def _of(cls, rows: Sequence[Row], boxes: list[list[float]], confidences: np.ndarray) -> Self:
        labels, doubts = (np.array([row.get(name) or "" for row in rows], object) for name in ("label", "doubt"))
        return cls(np.array(boxes, float).reshape(-1, 4), confidences.clip(LEAST_CONFIDENCE, 1), labels, doubts)

    @cached_property
    def distinct_labels(self) -> list[str]:
        return sorted(set(self.labels))

    def has_label(self, labels: Iterable[str]) -> np.ndarray:
        wanted = set(labels)
        return np.array([label in wanted for label in self.labels], bool)

    def tensors(self, named: np.ndarray) -> dict[str, Tensor]:
        """`named` (N, words) says which words of a sentence name each box."""
        arrays = {"boxes": self.boxes, "confidences": self.confidences, "named": named}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _checked(number: int, row: Any) -> tuple[list[float], float]:
    """A candidate's corners, and its score or NaN."""
    if not isinstance(row, Mapping) or "box" not in row:
        raise ValueError(f'candidate {number} must be a dict with a "label" and a "box"')
    if not isinstance(label := row.get("label"), str) or not label.strip():
        raise ValueError(f"candidate {number} needs a label that is text, not {label!r}")
    box, given_score = row["box"], row.get("score")
    try:
        left, top, right, bottom = map(float, (box[side] for side in SIDES) if isinstance(box, Mapping) else box)
        score = math.nan if given_score is None else float(given_score)
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"candidate {number} needs numbers for its box ({', '.join(SIDES)}) and any score") from None
    if not (0 <= right - left < math.inf and 0 <= bottom - top < math.inf):
        raise ValueError(f"candidate {number} has the box {left, top, right, bottom}, which is not {', '.join(SIDES)}")
    if given_score is not None and not 0 <= score < math.inf:
        raise ValueError(f"candidate {number} has the score {score}, which is not a number of 0 or more")
    return [left, top, right, bottom], score


def frame_of(source: PixelSource) -> dict[str, Tensor]:
    """What "left" and "north" mean in an image. Where only a region is searched, its bounds are the picture."""
    whole = (0, 0, source.width, source.height)
    bounds = source.region.bounds_in(whole) if source.region and source.region.touches(whole) else whole
    frame = {"frame": torch.tensor(bounds, dtype=torch.float64)}
    if source.georeference and source.georeference.pixel(source.width, source.height):
        x, y = (bounds[0] + bounds[2]) / 2, (bounds[1] + bounds[3]) / 2
        frame["to_ground"] = torch.from_numpy(source.georeference.steps_on_the_ground(x, y))
    return frame


def read_patches(source: PixelSource, boxes: np.ndarray) -> np.ndarray:
    """(N, 20, 20, 3): each box with a rim of its surroundings. Past the image's edge, the last pixel is repeated."""
    size = np.array([source.width, source.height])
    starts = boxes[:, :2].clip(0, size - 1)
    ends = boxes[:, 2:].clip(starts + 1, size)
    steps = (ends - starts) / (PATCH_SIDE - 2 * PATCH_RIM)
    before, after = (np.minimum(room // steps, PATCH_RIM).astype(int) for room in (starts, size - ends))
    areas = np.hstack([(starts - before * steps).clip(0), ends + after * steps])
    patches = np.empty((len(boxes), PATCH_SIDE, PATCH_SIDE, 3), np.uint8)
    for row in np.argsort(starts[:, 1]):  # from the top down, as files are stored
        (left, top), (right, bottom) = PATCH_RIM - before[row], PATCH_RIM - after[row]
        inner = (int(PATCH_SIDE - left - right), int(PATCH_SIDE - top - bottom))
        pixels = np.asarray(source.read_resized(areas[row].tolist(), inner))[..., :3]
        is_whole = inner == (PATCH_SIDE, PATCH_SIDE)
        patches[row] = pixels if is_whole else np.pad(pixels, ((top, bottom), (left, right), (0, 0)), "edge")
    return patches
