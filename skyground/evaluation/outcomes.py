"""Each predicted box as right or wrong at IoU 0.5, by VOC's rule: for DOTA's score and for choosing a threshold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skyground.processing import iou

THRESHOLDS = np.arange(5, 96) / 100
FALSE_BOXES_ALLOWED = 0.25  # for each validation image with nothing in it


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
    def judge(cls, predictions: Sequence[Any], references: Sequence[Any], inclusive_pixels: bool = False) -> Self:
        """With `inclusive_pixels` a box is one pixel wider and taller, as in DOTA's own tool."""
        rows, growth = [], np.array([0, 0, 1, 1]) * inclusive_pixels
        for predicted, reference in zip(predictions, references, strict=True):
            gt_boxes, gt_labels, taken = (
                np.reshape(reference["boxes"], (-1, 4)) + growth,
                np.array(reference["labels"]),
                set(),
            )
            for index in np.argsort(np.negative(predicted["scores"]), kind="stable"):
                label, best = predicted["labels"][index], None
                if len(gt_boxes):
                    overlaps = iou(predicted["boxes"][index] + growth, gt_boxes) * (gt_labels == label)
                    best = int(overlaps.argmax()) if overlaps.max() > 0.5 else None
                if best is None or not reference["difficult"][best]:
                    rows.append(
                        (predicted["scores"][index], label, best is not None and best not in taken, not len(gt_boxes))
                    )
                    taken.add(best)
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

    def at(self, threshold: float) -> dict[str, float | None]:
        shown = self.is_right[self.scores >= threshold]
        return {
            "threshold": threshold,
            "precision": float(100 * shown.mean()) if len(shown) else None,
            "recall": float(100 * shown.sum() / self.wanted.total()) if self.wanted else None,
            "false_boxes_per_image": float((~shown).sum() / self.image_count),
        }

    def best_threshold(self) -> float:
        """The best F1 among thresholds that keep empty images nearly free of boxes; the middle one of equals."""
        counts = np.searchsorted(-self.scores, -THRESHOLDS, "right")
        right, on_empty = (
            np.concatenate([[0], np.cumsum(flags)])[counts] for flags in (self.is_right, self.on_empty_image)
        )
        f1 = np.where(
            on_empty <= FALSE_BOXES_ALLOWED * self.empty_count, 2 * right / (counts + self.wanted.total() + 1e-9), -1
        )
        best = np.flatnonzero(f1 == f1.max())
        return float(THRESHOLDS[best[len(best) // 2]])

    def voc07(self) -> dict[str, float]:
        """Each class's 11-point average precision."""
        scores = {}
        for label, wanted in sorted(self.wanted.items()):
            found = np.cumsum(self.is_right[self.labels == label])
            precision = found / np.arange(1, len(found) + 1)
            scores[label] = float(
                100 * np.mean([precision[10 * found >= tenths * wanted].max(initial=0) for tenths in range(11)])
            )
        return scores
