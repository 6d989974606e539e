"""Each predicted box as right or wrong: by VOC's rule at IoU 0.5, or by its distance from a point label."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NotRequired, Self, TypedDict

import numpy as np
from scipy.spatial.distance import cdist

from skyground.processing import iou

THRESHOLDS = np.arange(5, 96) / 100
POINT_METRES = 6.0
PREDICTIONS_AT_ONCE = 256  # bounds the matrix of overlaps in a crowded scene


class Predicted(TypedDict):
    """One image's boxes."""

    boxes: list[list[float]]
    labels: list[str]
    scores: list[float]


class Reference(TypedDict):
    """One image's labels."""

    boxes: list[list[float]]
    labels: list[str]
    difficult: list[bool]
    points: NotRequired[list[bool]]
    gsd: NotRequired[float | None]


@dataclass
class Outcomes:
    """Predictions, best first. Those that match a difficult box are left out."""

    scores: np.ndarray
    labels: np.ndarray
    is_right: np.ndarray
    on_empty_image: np.ndarray
    wanted: Counter[str]
    image_count: int
    empty_count: int

    @classmethod
    def judge(
        cls, predictions: Sequence[Predicted], references: Sequence[Reference], inclusive_pixels: bool = False
    ) -> Self:
        """With `inclusive_pixels` a box is one pixel wider and taller, as in DOTA's own tool."""
        rows = [
            (score, label, is_right, not reference["labels"])
            for predicted, reference in zip(predictions, references, strict=True)
            for label in dict.fromkeys(predicted["labels"])
            for score, is_right in _judge_class(predicted, reference, label, np.array([0, 0, 1, 1]) * inclusive_pixels)
        ]
        rows.sort(key=lambda row: -row[0])
        scores, labels, is_right, on_empty = (
            np.array([row[column] for row in rows], kind) for column, kind in enumerate((float, object, bool, bool))
        )
        wanted = Counter(
            label
            for reference in references
            for label, difficult in zip(reference["labels"], reference["difficult"], strict=True)
            if not difficult
        )
        empty_count = sum(not reference["labels"] for reference in references)
        return cls(scores, labels, is_right, on_empty, wanted, len(references), empty_count)

    def of_class(self, label: str) -> Self:
        rows = self.labels == label
        fields = {name: getattr(self, name)[rows] for name in ("scores", "labels", "is_right", "on_empty_image")}
        return replace(self, **fields, wanted=Counter({label: self.wanted[label]}))

    def at(self, threshold: float) -> dict[str, float | None]:
        shown, wanted = self.is_right[self.scores >= threshold], self.wanted.total()
        return {
            "precision": float(100 * shown.mean()) if len(shown) else None,
            "recall": float(100 * shown.sum() / wanted) if wanted else None,
            "F1": float(200 * shown.sum() / (len(shown) + wanted)) if wanted else None,
            "found": len(shown),
            "labelled": wanted,
            "count_error": 100 * (len(shown) - wanted) / wanted if wanted else None,
            "false_boxes_per_image": float((~shown).sum() / self.image_count),
        }

    def count_by_threshold(self, flags: np.ndarray) -> np.ndarray:
        """How many flagged predictions reach each of THRESHOLDS."""
        return np.concatenate([[0], np.cumsum(flags)])[np.searchsorted(-self.scores, -THRESHOLDS, "right")]

    def voc07(self) -> dict[str, float]:
        """Each class's 11-point average precision."""
        return {label: self.of_class(label).average_precision(10) for label in sorted(self.wanted)}

    def average_precision(self, steps: int = 100) -> float:
        """The mean of the best precision at or beyond each of `steps` + 1 recalls."""
        found, wanted = np.cumsum(self.is_right), self.wanted.total()
        precision = found / np.arange(1, len(found) + 1)
        best = [precision[steps * found >= step * wanted].max(initial=0) for step in range(steps + 1)]
        return float(100 * np.mean(best))


def _judge_class(
    predicted: Predicted, reference: Reference, label: str, growth: np.ndarray
) -> Iterator[tuple[float, bool]]:
    rows, gt_rows = (np.flatnonzero(np.array(image["labels"], object) == label) for image in (predicted, reference))
    scores = np.array(predicted["scores"])[rows]
    order = np.argsort(-scores, kind="stable")
    boxes = np.reshape(predicted["boxes"], (-1, 4))[rows[order]] + growth
    gt_boxes = np.reshape(reference["boxes"], (-1, 4))[gt_rows] + growth
    is_point = np.array(reference.get("points") or [False] * len(reference["labels"]), bool)[gt_rows]
    is_taken = np.zeros(len(gt_rows), bool)
    for score, fits in zip(scores[order].tolist(), _fits(boxes, gt_boxes, is_point, reference.get("gsd")), strict=True):
        fits[is_taken & is_point] = 0  # a box may turn to the next point in reach, but not to the next box
        if fits.max(initial=0) <= 0.5:
            yield score, False
        elif not reference["difficult"][gt_rows[best := fits.argmax()]]:
            yield score, not is_taken[best]
            is_taken[best] = True


def _fits(boxes: np.ndarray, gt_boxes: np.ndarray, is_point: np.ndarray, gsd: float | None) -> Iterator[np.ndarray]:
    """For each box its IoUs. For a point, a nearness that passes 0.5 within 6 m, or else within its nominal square."""
    reach = POINT_METRES / gsd if gsd else (gt_boxes[is_point, 2] - gt_boxes[is_point, 0]) / 2
    for first in range(0, len(boxes), PREDICTIONS_AT_ONCE):
        part = boxes[first : first + PREDICTIONS_AT_ONCE]
        fits = iou(part[:, None], gt_boxes[None])
        distances = cdist(*((corners[:, :2] + corners[:, 2:]) / 2 for corners in (part, gt_boxes[is_point])))
        fits[:, is_point] = 1 - distances / (2 * reach)
        yield from fits
