"""The grounding paper's scores (Eq. 21-22) as an `evaluate` metric, in percent."""

from typing import Any

import datasets
import evaluate
import numpy as np

from skyground.processing import areas, intersections

SIZES = {"small": 32**2, "medium": 96**2, "large": np.inf}  # COCO's upper bounds, in square pixels


class GroundingMetric(evaluate.Metric):
    """Predictions and references are boxes. A prediction of None or [] counts as IoU 0.

    `groups` maps a name, such as "kind", to one value for each expression, and gives scores `by_kind`.
    """

    def _info(self) -> evaluate.MetricInfo:
        box = datasets.List(datasets.Value("float64"))
        features = datasets.Features({"predictions": box, "references": box})
        return evaluate.MetricInfo("Pr@0.5 to Pr@0.9, meanIoU and cumIoU", "Zhan et al., 2023", features)

    def _compute(self, predictions: Any, references: Any, groups: dict[str, list[str]] | None = None) -> dict[str, Any]:
        pred_boxes, gt_boxes = np.array([box or [0.0] * 4 for box in predictions]), np.array(list(references))
        shared = areas(intersections(pred_boxes, gt_boxes))
        unions = areas(pred_boxes) + areas(gt_boxes) - shared
        sizes = [list(SIZES)[index] for index in np.searchsorted(list(SIZES.values()), areas(gt_boxes), "right")]
        scores = _scores(shared, unions)
        for name, values in {"size": sizes, **(groups or {})}.items():
            members = {value: np.array(values) == value for value in sorted(set(values) - {""})}
            scores[f"by_{name}"] = {value: _scores(shared[rows], unions[rows]) for value, rows in members.items()}
        return scores


def _scores(shared: np.ndarray, unions: np.ndarray) -> dict[str, Any]:
    ious = shared / unions
    return {
        **{f"Pr@0.{tenths}": float(100 * np.mean(ious >= tenths / 10)) for tenths in range(5, 10)},
        "meanIoU": float(100 * ious.mean()),
        "cumIoU": float(100 * shared.sum() / unions.sum()),
        "count": len(ious),
    }
