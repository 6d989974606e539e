"""One box for each object, from the boxes of overlapping tiles. docs/scenes.md states the rule.

Boxes of one tile are never merged with each other, so neighbours as close as moored boats stay apart.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .image_pixels import Window
from .scene_detections import UNNAMED, Detections, intersections, iou, overlapping_pairs, share_inside

CUT_DISTANCE = 4
SLIVER_DEPTH = 6
PADDING = np.array([-3, -3, 3, 3])
LINK_IOU = 0.5
LINK_INSIDE = 0.7
SAME_OBJECT_IOU = 0.8  # above this, boxes with different labels show one object
WEAK_SHARE = 0.5  # of its group's best score, below which a box does not shape the result


class Merged(NamedTuple):
    found: Detections
    is_cut: np.ndarray  # no tile saw the object whole


def merge_tiles(tiles: Sequence[Window], per_tile: Sequence[Detections], width: int, height: int) -> Merged:
    """Boxes are in the pixels of the whole image."""
    found = Detections.join(per_tile)
    owners = np.repeat(np.arange(len(tiles)), [len(part) for part in per_tile])
    windows = np.array(tiles, float).reshape(-1, 4)[owners]
    inward = np.array([1, 1, -1, -1])
    is_cut_side = (windows != [0, 0, width, height]) & ((found.boxes - windows) * inward <= CUT_DISTANCE)
    depths = (found.boxes[:, [2, 3, 0, 1]] - windows) * inward
    kept = ~(is_cut_side & (depths <= SLIVER_DEPTH)).any(1)
    found, owners, windows, is_cut = found[kept], owners[kept], windows[kept], is_cut_side[kept].any(1)
    if len(tiles) == 1 or not len(found):
        return Merged(found, is_cut)

    groups = _join(*_links(found, owners, windows, is_cut), owners)
    merged, leaders = _summarise(found, is_cut, groups)
    kept = ~_redundant(merged, np.bincount(groups) > 1, owners[leaders])
    return Merged(merged.found[kept], merged.is_cut[kept])


def merge_scales(fine: Merged, coarse: Merged) -> Merged:
    """Add large objects from a reduced view, in the same pixels. Of two boxes on one object the better stays."""
    found, is_cut = Detections.join([fine.found, coarse.found]), np.concatenate([fine.is_cut, coarse.is_cut])
    first, second = overlapping_pairs(found.boxes)
    across = (first < len(fine.found)) & (second >= len(fine.found)) & _can_compete(found, first, second)
    first, second = first[across], second[across]
    overlap, same_label = iou(found.boxes[first], found.boxes[second]), found.labels[first] == found.labels[second]
    dropped, paired = np.zeros((2, len(found)), bool)
    candidates = np.flatnonzero(overlap >= np.where(same_label, LINK_IOU, SAME_OBJECT_IOU))
    strength = overlap * np.minimum(found.scores[first], found.scores[second])
    for pair in candidates[np.argsort(-strength[candidates], kind="stable")]:
        near, far = first[pair], second[pair]
        if not paired[near] and not paired[far]:
            paired[[near, far]] = True
            dropped[far if found.scores[near] >= found.scores[far] else near] = True
    is_piece = is_cut[first] & ~paired[first] & same_label & (found.scores[second] >= WEAK_SHARE * found.scores[first])
    dropped[first[is_piece & (share_inside(found.boxes[first], found.boxes[second]) >= LINK_INSIDE)]] = True
    return Merged(found[~dropped], is_cut[~dropped])


def _can_compete(found: Detections, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (found.labels[first] == UNNAMED) == (found.labels[second] == UNNAMED)


def _links(
    found: Detections, owners: np.ndarray, windows: np.ndarray, is_cut: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs that may be one object, best first, judged only where both tiles could see."""
    first, second = overlapping_pairs(found.boxes + PADDING)
    comparable = (owners[first] != owners[second]) & (found.labels[first] == found.labels[second])
    first, second = first[comparable], second[comparable]
    shared = intersections(windows[first], windows[second])
    one, other = (intersections(found.boxes[rows], shared) + PADDING for rows in (first, second))
    overlap = iou(one, other)
    is_linked = (
        (overlap >= LINK_IOU)
        | (is_cut[first] & (share_inside(one, other) >= LINK_INSIDE))
        | (is_cut[second] & (share_inside(other, one) >= LINK_INSIDE))
    )
    strength = overlap * np.minimum(found.scores[first], found.scores[second])
    order = np.flatnonzero(is_linked)[np.argsort(-strength[is_linked], kind="stable")]
    return first[order], second[order]


def _join(first: np.ndarray, second: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Each box's group, numbered from 0. A group never holds two boxes from one tile."""
    tiles, groups = owners.tolist(), list(range(len(owners)))
    members: dict[int, dict[int, int]] = {}  # group: {tile: box}, for groups of more than one
    for one, other in zip(first.tolist(), second.tolist(), strict=True):
        kept, absorbed = groups[one], groups[other]
        if kept == absorbed:
            continue
        ours, theirs = members.get(kept) or {tiles[one]: one}, members.get(absorbed) or {tiles[other]: other}
        if len(ours) < len(theirs):
            kept, absorbed, ours, theirs = absorbed, kept, theirs, ours
        if ours.keys().isdisjoint(theirs):
            ours.update(theirs)
            members[kept] = ours
            members.pop(absorbed, None)
            for box in theirs.values():
                groups[box] = kept
    return np.unique(groups, return_inverse=True)[1]


def _summarise(found: Detections, is_cut: np.ndarray, groups: np.ndarray) -> tuple[Merged, np.ndarray]:
    """The mean of each group's uncut boxes, or the union of its pieces; and each group's best member."""
    order = np.lexsort((-found.scores, groups))
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    leaders = order[starts]
    is_strong = found.scores >= WEAK_SHARE * found.scores[leaders][groups]
    weights = (np.maximum(found.scores, 1e-9) * (is_strong & ~is_cut))[order, None]
    totals = np.add.reduceat(weights, starts)
    means = np.add.reduceat(found.boxes[order] * weights, starts) / np.maximum(totals, 1e-12)
    pieces = np.where(is_strong[:, None], found.boxes, found.boxes[leaders][groups])[order]
    unions = np.hstack([np.minimum.reduceat(pieces[:, :2], starts), np.maximum.reduceat(pieces[:, 2:], starts)])
    boxes = np.where(totals > 0, means, unions)
    return Merged(replace(found[leaders], boxes=boxes), totals[:, 0] == 0), leaders


def _redundant(merged: Merged, is_linked: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Leftover pieces of a linked group, and the weaker of two labels that different tiles gave one object."""
    found, dropped = merged.found, np.zeros(len(merged.found), bool)
    first, second = overlapping_pairs(found.boxes)
    for one, other in ((first, second), (second, first)):
        same_label = found.labels[one] == found.labels[other]
        is_piece = same_label & merged.is_cut[one] & ~is_linked[one] & is_linked[other]
        is_piece &= found.scores[other] >= WEAK_SHARE * found.scores[one]
        piece, whole = one[is_piece], other[is_piece]
        dropped[piece[share_inside(found.boxes[piece], found.boxes[whole] + PADDING) >= LINK_INSIDE]] = True
        is_rival = ~same_label & (owners[one] != owners[other]) & (found.scores[one] < found.scores[other])
        is_rival &= _can_compete(found, one, other)
        weaker, stronger = one[is_rival], other[is_rival]
        dropped[weaker[iou(found.boxes[weaker], found.boxes[stronger]) >= SAME_OBJECT_IOU]] = True
    return dropped
