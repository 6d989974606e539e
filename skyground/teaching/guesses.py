"""What to make of the ground that nobody marked. It is background, except where it looks just like the examples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skyground.processing import Detections, iou, share_inside
from skyground.teaching.marks import Marks

SAME_OBJECT = 0.5  # the share of either box that lies in the other
POINT_IOU, BOX_IOU = 0.2, 0.5  # for a box to have found a mark


class Guesses(NamedTuple):
    """Boxes on one chip."""

    alike: np.ndarray  # taken as further examples
    doubtful: np.ndarray  # neither examples nor background


NO_GUESSES = Guesses(np.zeros((0, 4)), np.zeros((0, 4)))


def scores_on(marks: Marks, found: Detections) -> np.ndarray:
    """For each mark the score of the best box that finds it, or 0."""
    is_match = iou(marks.boxes[:, None], found.boxes[None]) >= np.where(marks.points, POINT_IOU, BOX_IOU)[:, None]
    return (is_match * found.scores).max(1, initial=0)


def unmarked(found: Detections, boxes: np.ndarray) -> Detections:
    """One box for each object that none of `boxes` is on, best first."""
    found = found.best_first()
    taken, rows = boxes, []
    for row, box in enumerate(found.boxes):
        if np.maximum(share_inside(box, taken), share_inside(taken, box)).max(initial=0) < SAME_OBJECT:
            taken = np.vstack([taken, box])
            rows.append(row)
    return found[np.array(rows, int)]


def guess(candidates: Sequence[Detections], least_score: float, doubtful_share: float) -> list[Guesses]:
    """For each chip's unmarked boxes. Those that score about as the examples do are taken for objects.

    For each of those, others must score a little less, so the next best are left in doubt. Where objects are rare no
    box scores so well, and all the ground is background.
    """
    scores = np.sort(Detections.join(candidates).scores)[::-1]
    count = int((scores >= least_score).sum())
    if not count:
        return [NO_GUESSES] * len(candidates)
    lowest = scores[: count + int(doubtful_share * count)][-1]
    return [
        Guesses(own.boxes[own.scores >= least_score], own.boxes[(own.scores < least_score) & (own.scores >= lowest)])
        for own in candidates
    ]
