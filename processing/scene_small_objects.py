"""A second, enlarged look at the places where a class's objects are only a few pixels across."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from .image_pixels import Window
from .scene_detections import Detections, matching_pairs

ENLARGEMENT = 2
LEAST_SCORE = 0.2  # of a box that hints at small objects. They score low until they are enlarged
LEAST_EVIDENCE = 0.6  # the sum of such scores in a tile
LEAST_SHARE = 1 / 3  # of the sum for all sizes, so that a few sheds do not have a town searched again
SIZE_SLACK = 2  # the enlarged view answers for objects up to this many times the small size
SAME_OBJECT_IOU = 0.35  # a pixel's error costs a small box much of its IoU


class SmallObjects(NamedTuple):
    size: float  # the longest side, in the pixels that the model sees
    labels: Collection[int]  # each is judged alone, so that none's boxes depend on the others asked


def tiles_to_enlarge(found: Detections, tiles: Sequence[Window], small: SmallObjects) -> dict[Window, set[int]]:
    """The labels that want each tile. `found` and the tiles, which form a grid, are in the enlarged view's pixels."""
    found = found[(found.scores >= LEAST_SCORE) & np.isin(found.labels, list(small.labels))]
    is_small = _sides(found) < ENLARGEMENT * small.size
    x, y = ((found.boxes[:, :2] + found.boxes[:, 2:]) / 2).T
    wanted: dict[Window, set[int]] = defaultdict(set)
    strips = {(top, bottom) for _, top, _, bottom in tiles}
    in_strip = {(top, bottom): np.flatnonzero((y >= top) & (y < bottom)) for top, bottom in strips}
    for left, top, right, bottom in tiles if is_small.any() else ():
        rows = in_strip[top, bottom]
        rows = rows[(x[rows] >= left) & (x[rows] < right)]
        every, of_small = (np.bincount(found.labels[rows], found.scores[rows] * own) for own in (1, is_small[rows]))
        for label in np.flatnonzero(of_small >= np.maximum(LEAST_EVIDENCE, LEAST_SHARE * every)).tolist():
            wanted[left, top, right, bottom].add(label)
    return wanted


def add_small_objects(found: Detections, enlarged: Detections, small: SmallObjects, scale: np.ndarray) -> Detections:
    """Of two boxes on one object the better stays. `scale` is the enlarged view's; the boxes are the source's."""
    is_small = _sides(enlarged.moved(scale)) < SIZE_SLACK * ENLARGEMENT * small.size
    enlarged = enlarged[is_small]
    first, second = matching_pairs(found.boxes, enlarged.boxes, SAME_OBJECT_IOU)
    worse = np.where(found.scores[first] < enlarged.scores[second], first, len(found) + second)
    both = Detections.join([found, enlarged])
    return both[np.delete(np.arange(len(both)), worse[found.labels[first] == enlarged.labels[second]])]


def _sides(found: Detections) -> np.ndarray:
    return (found.boxes[:, 2:] - found.boxes[:, :2]).max(1)
