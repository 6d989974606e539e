"""Model-labelled boxes for the classes that a source leaves unlabelled, from a teacher's agreeing views."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from skyground.console import progress_bar
from skyground.data.builder import LabelledSet
from skyground.files import replacing
from skyground.hub.loading import DETECTION, pipeline
from skyground.processing import DetectionPipeline, has_native_bfloat16, iou, open_image, share_inside
from skyground.scene.writers import pixel_boxes
from skyground.training.recipe import FillIn

LOWEST_SCORE = 0.04
DOUBTFUL_SHARE = 0.45  # of a class's threshold: a box between the two is neither a target nor background
SAME_BOX_IOU = 0.4
PART_OF = 0.8  # of a box that lies in a better one, above which it is a wing of a house and no house
LABELLED_IOU = 0.3  # with a true box, above which the teacher has only found that again


def load_teacher(name: str, device: torch.device) -> DetectionPipeline:
    """It answers for the asked classes alone and with its own scores: on strange ground its rivals would mislead."""
    teacher = pipeline(DETECTION, name, device, "bfloat16" if has_native_bfloat16(device.type) else None)
    teacher.model.config.update({"full_prompt": False, "class_thresholds": None, "small_object_size": 0})
    return teacher


def fill_in(
    data: LabelledSet,
    classes: Mapping[str, FillIn],
    teacher: Callable[[], DetectionPipeline],
    teacher_name: str,
    folder: Path,
) -> LabelledSet:
    """The boxes are kept in `folder`, so that a resumed run meets the same ones."""
    key = repr(
        [
            teacher_name,
            [Path(image).parts[-2:] for image in data.rows["image"]],
            {label: wanted.scales for label, wanted in classes.items()},
        ]
    )
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
    if not path.exists():
        with progress_bar(transient=True) as bar:
            images = bar.track(data.rows["image"][:], description="labelling")
            found = [list(_find(teacher(), image, classes)) for image in images]
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(found), encoding="utf-8")
    found = json.loads(path.read_text(encoding="utf-8"))

    def extend(row: dict[str, Any], index: int) -> dict[str, Any]:
        true_boxes = np.reshape(row["boxes"], (-1, 4))
        for label, score, box in found[index]:
            wanted = classes[label]
            if (
                score >= DOUBTFUL_SHARE * wanted.threshold
                and iou(np.array(box), true_boxes).max(initial=0) < LABELLED_IOU
            ):
                is_doubtful = score < wanted.threshold
                added = {
                    "labels": label,
                    "boxes": box,
                    "difficult": False,
                    "points": wanted.points,
                    "crowds": is_doubtful,
                }
                for column, value in added.items():
                    row[column].append(value)
        return row

    rows = data.rows.map(
        extend, with_indices=True, features=data.rows.features, keep_in_memory=True, load_from_cache_file=False
    )
    return replace(data, rows=rows)


def _find(
    teacher: DetectionPipeline, image: str, classes: Mapping[str, FillIn]
) -> Iterator[tuple[str, float, list[float]]]:
    """Each scale is one view, and every second view is transposed."""
    with open_image(image) as source:
        pixels = np.asarray(source.read((0, 0, source.width, source.height)))
    views = {}
    for number, scale in enumerate(sorted({scale for wanted in classes.values() for scale in wanted.scales})):
        seen = pixels.swapaxes(0, 1) if number % 2 else pixels
        asked = [label for label, wanted in classes.items() if scale in wanted.scales]
        rows = next(teacher.outcomes([seen], asked, threshold=LOWEST_SCORE, scale=scale)).unwrap()
        views[scale] = rows, pixel_boxes(rows)[:, [1, 0, 3, 2] if number % 2 else slice(None)]
    for label, wanted in classes.items():
        scored = []
        for rows, boxes in (views[scale] for scale in wanted.scales):
            own = [place for place, row in enumerate(rows) if row["label"] == label]
            scored.append((boxes[own], np.array([rows[place]["score"] for place in own])))
        yield from ((label, score, box) for score, box in vote(scored))


def vote(views: list[tuple[np.ndarray, np.ndarray]]) -> Iterator[tuple[float, list[float]]]:
    """Fuse each view's boxes and scores. An object's score is the mean over the views, where a miss counts as 0."""
    boxes, scores = (np.concatenate(field) for field in zip(*views, strict=True))
    owners = np.repeat(np.arange(len(views)), [len(own) for own, _ in views])
    remaining = np.argsort(-scores, kind="stable")
    while len(remaining):
        is_same = iou(boxes[remaining[0]], boxes[remaining]) >= SAME_BOX_IOU
        is_same[0] = True
        is_part = share_inside(boxes[remaining], boxes[remaining[0]]) >= PART_OF
        group, remaining = remaining[is_same], remaining[~is_same & ~is_part]
        voters = group[np.unique(owners[group], return_index=True)[1]]  # each view's best
        box = np.average(boxes[voters], 0, scores[voters] ** 2)
        yield float(scores[voters].sum() / len(views)), box.round(2).tolist()
