"""Score a model on a dataset, through the same pipelines that users call."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import Any

import numpy as np

from skyground.console import notice, progress_bar
from skyground.data.builder import LabelledSet
from skyground.evaluation.detection_metric import DetectionMetric
from skyground.evaluation.grounding_metric import GroundingMetric
from skyground.evaluation.outcomes import Outcomes, Predicted, Reference
from skyground.hub.loading import GROUNDING
from skyground.processing import NOT_SEARCHED, SkygroundWarning, Vocabulary, open_image
from skyground.scene.writers import pixel_boxes
from skyground.sharing import is_main_process, shared_map

LOWEST_SCORE = 0.02
PAPER_PROTOCOL = {"whole_size": 800, "nms_threshold": 0.5}


def _for_each_image(data: LabelledSet, predict: Callable[[list[dict[str, Any]]], Iterable[Any]]) -> list[Any]:
    """`predict` takes many rows at once, so that their images can share batches."""
    data.check_images()
    rows = data.rows.select_columns(["image", "texts"] if data.has_texts else ["image"]).to_list()
    with progress_bar(is_main_process()) as bar:
        return shared_map(lambda share: bar.track(predict(list(share)), len(share), description="scoring"), rows)


def predict_boxes(detector: Any, data: LabelledSet, **options: Any) -> list[Predicted]:
    """For each image its boxes, labels and scores, down to very low scores, with all classes asked at once."""
    if detector.task == GROUNDING:
        raise ValueError("a grounding model is scored on expressions; make some with `skyground describe`")

    def predict(rows: list[dict[str, Any]]) -> Iterator[Predicted]:
        images = [row["image"] for row in rows]
        for outcome in detector.outcomes(images, data.classes, threshold=LOWEST_SCORE, **options):
            for told in outcome.notices:
                if told.doubt == NOT_SEARCHED:
                    notice(str(told))
            yield as_predicted(outcome.unwrap())

    return _for_each_image(data, predict)


def as_predicted(found: list[dict[str, Any]]) -> Predicted:
    labels, scores = [row["label"] for row in found], [row["score"] for row in found]
    return {"boxes": pixel_boxes(found).tolist(), "labels": labels, "scores": scores}


def references_of(data: LabelledSet) -> list[Reference]:
    return data.rows.select_columns(["boxes", "labels", "difficult", "points", "gsd"]).to_list()


def score_boxes(
    predictions: list[Predicted], references: list[Reference], config: Any, voc07: bool = False
) -> dict[str, Any]:
    """A class that is labelled by points has no IoU, so its average precision is by distance, in both columns."""
    outcomes = Outcomes.judge(predictions, references)
    pointed = {label for image in references for label in compress(image["labels"], image.get("points", ()))}
    boxed = [
        {
            "boxes": image["boxes"],
            "labels": image["labels"],
            "difficult": [
                hard or label in pointed for hard, label in zip(image["difficult"], image["labels"], strict=True)
            ],
        }
        for image in references
    ]
    scores = DetectionMetric(keep_in_memory=True).compute(predictions=predictions, references=boxed)
    for name, key in (("mAP", "per_class"), ("mAP50", "per_class50")) if pointed else ():
        scores[key] |= {label: outcomes.of_class(label).average_precision() for label in pointed}
        scores[name] = float(np.mean([ap for ap in scores[key].values() if ap is not None]))
    for group in ("seen", "unseen") if config.trained_labels else ():
        for name, key in (("mAP", "per_class"), ("mAP50", "per_class50")):
            values = [
                ap for label, ap in scores[key].items() if ap is not None and _familiarity(label, config) == group
            ]
            scores.setdefault(group, {})[name] = float(np.mean(values)) if values else None
    if voc07:
        per_class = Outcomes.judge(predictions, references, inclusive_pixels=True).voc07()
        scores |= {
            "mAP_voc07": float(np.mean(list(per_class.values()))) if per_class else None,
            "per_class_voc07": per_class,
        }
    labels = sorted({*outcomes.wanted, *outcomes.labels[outcomes.scores >= config.threshold]})
    return {
        **scores,
        "threshold": config.threshold,
        **outcomes.at(config.threshold),
        "per_class_counts": {label: outcomes.of_class(label).at(config.threshold) for label in labels},
        "images": len(references),
    }


def score_expressions(finder: Any, data: LabelledSet, **options: Any) -> dict[str, Any]:
    """A detector answers each expression with its best box."""

    def ground(rows: list[dict[str, Any]]) -> Iterator[list[Any]]:
        outcomes = finder.outcomes(
            [{"image": row["image"], "text": row["texts"]} for row in rows if row["texts"]], top_k=1
        )
        return (next(outcomes).unwrap() if row["texts"] else [] for row in rows)

    def detect(rows: list[dict[str, Any]]) -> Iterator[list[Any]]:
        for row in rows:
            with open_image(row["image"]) as source:
                yield [finder(source, [text], threshold=0.0, top_k=1, **options) for text in row["texts"]]

    with warnings.catch_warnings(action="ignore", category=SkygroundWarning):
        by_image = _for_each_image(data, ground if finder.task == GROUNDING else detect)
    predictions = [pixel_boxes(answer)[0].tolist() if answer else None for answers in by_image for answer in answers]
    boxes, labels, kinds = (
        [value for values in data.rows[name] for value in values] for name in ("boxes", "labels", "kinds")
    )
    config = finder.model.config
    groups = {"kind": kinds, "class": labels, "training": [_familiarity(label, config) for label in labels]}
    return GroundingMetric(keep_in_memory=True).compute(predictions=predictions, references=boxes, groups=groups)


def _familiarity(label: str, config: Any) -> str:
    if not label or not config.trained_labels:
        return ""
    return "seen" if Vocabulary.of(config).class_of(label) else "unseen"
