"""COCO's average precision as an `evaluate` metric, in percent."""

from typing import Any

import datasets
import evaluate
import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

BOXES = datasets.List(datasets.List(datasets.Value("float64")))
LABELS = datasets.List(datasets.Value("string"))


class DetectionMetric(evaluate.Metric):
    """A prediction is one image's {boxes, labels, scores}, and a reference its {boxes, labels, difficult}.

    Unlike COCO's own tool it has no limit of 100 boxes an image, which aerial scenes pass many times over.
    Difficult boxes are treated as COCO's crowds: neither required nor counted against.
    """

    def _info(self) -> evaluate.MetricInfo:
        features = {
            "predictions": {"boxes": BOXES, "labels": LABELS, "scores": datasets.List(datasets.Value("float64"))},
            "references": {"boxes": BOXES, "labels": LABELS, "difficult": datasets.List(datasets.Value("bool"))},
        }
        return evaluate.MetricInfo("COCO average precision", "Lin et al., 2014", datasets.Features(features))

    def _compute(self, predictions: Any, references: Any) -> dict[str, Any]:
        predictions, references = list(predictions), list(references)
        classes = sorted({label for image in references for label in image["labels"]})
        if not classes:
            return {**dict.fromkeys(("mAP", "mAP50", "APs", "APm", "APl")), "per_class": {}, "per_class50": {}}
        scorer = COCOeval_faster(
            _as_coco(references, classes), _as_coco(predictions, classes), "bbox", print_function=len
        )
        scorer.params.maxDets = [max(100, *(len(image["scores"]) for image in predictions))]
        scorer.evaluate()
        scorer.accumulate()
        precision = scorer.eval["precision"][..., -1]  # IoU, recall, class, area
        return {
            "mAP": _mean(precision[..., 0]),
            "mAP50": _mean(precision[0, ..., 0]),
            **{name: _mean(precision[..., area]) for area, name in enumerate(("APs", "APm", "APl"), 1)},
            "per_class": {name: _mean(precision[:, :, index, 0]) for index, name in enumerate(classes)},
            "per_class50": {name: _mean(precision[0, :, index, 0]) for index, name in enumerate(classes)},
        }


def _mean(precision: np.ndarray) -> float | None:
    """None where there was nothing to find."""
    return float(100 * precision[precision >= 0].mean()) if (precision >= 0).any() else None


def _as_coco(images: list[dict[str, Any]], classes: list[str]) -> COCO:
    ids = {name: number for number, name in enumerate(classes, 1)}
    annotations: list[dict[str, Any]] = []
    for image_id, image in enumerate(images, 1):
        for index, (label, (left, top, right, bottom)) in enumerate(zip(image["labels"], image["boxes"], strict=True)):
            if label in ids:
                own = (
                    {"score": image["scores"][index]}
                    if "scores" in image
                    else {"iscrowd": int(image["difficult"][index])}
                )
                box = [left, top, right - left, bottom - top]
                place = {"id": len(annotations) + 1, "image_id": image_id, "category_id": ids[label]}
                annotations.append({**place, "bbox": box, "area": box[2] * box[3], "iscrowd": 0, **own})
    return COCO(
        {
            "images": [{"id": number} for number in range(1, len(images) + 1)],
            "categories": [{"id": number, "name": name} for name, number in ids.items()],
            "annotations": annotations,
        }
    )
