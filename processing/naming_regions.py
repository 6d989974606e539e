"""Windows around a scene's boxes, and each box's vector from its window."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from torch import Tensor

from .image_pixels import PixelSource
from .naming_encoder import ImageTextModel

BLOCK_SIDE = 800  # windows are planned and rationed for each such square, so time grows only with the area
WINDOWS_AT_ONCE = 8
LARGEST_SHARE = 0.7  # of a window's side, for a box that did not get the window made for it


class Framing(NamedTuple):
    """A window's side, in a box's longer sides."""

    ideal: float
    widest: float  # up to which a box makes do with another's window
    smallest_side: int  # in pixels
    most_windows: int | None = None  # in a block; the boxes that come last are then left out


class Window(NamedTuple):
    area: np.ndarray  # corners in pixels
    rows: np.ndarray  # the boxes that it serves


def plan_windows(boxes: np.ndarray, extent: np.ndarray, framing: Framing) -> Iterator[Window]:
    """`boxes` are in the order in which they deserve a window of their own."""
    by_block = defaultdict(list)
    blocks_across = np.maximum(np.round(extent / BLOCK_SIDE), 1)
    for row, block in enumerate(((boxes[:, :2] + boxes[:, 2:]) / 2 / extent * blocks_across).astype(int).tolist()):
        by_block[tuple(block)].append(row)
    for rows in map(np.array, by_block.values()):
        for area, own in _cover(boxes[rows], extent, framing):
            yield Window(area, rows[own])


def _cover(boxes: np.ndarray, extent: np.ndarray, framing: Framing) -> Iterator[Window]:
    sides = (boxes[:, 2:] - boxes[:, :2]).max(1)
    ideal = np.maximum(framing.ideal * sides, framing.smallest_side)
    areas: list[np.ndarray] = []
    misfits = []
    is_served = np.zeros(len(boxes), bool)
    while not is_served.all() and len(areas) != framing.most_windows:
        first = int(is_served.argmin())
        # A window stays square where the image allows, and always holds its box.
        size = np.minimum(max(min(ideal[first], extent.min()), sides[first]), extent)
        corner = ((boxes[first, :2] + boxes[first, 2:] - size) / 2).clip(0, extent - size)
        is_inside = ((boxes[:, :2] >= corner - 1) & (boxes[:, 2:] <= corner + size + 1)).all(1)
        fits = is_inside & (size.max() <= ideal * framing.widest / framing.ideal)
        fits &= (sides <= LARGEST_SHARE * size.max()) | (size.max() >= extent.min())
        fits[first] = True
        is_served |= fits
        areas.append(np.concatenate([corner, corner + size]))
        misfits.append(np.where(fits, np.abs(np.log(size.max() / ideal)), np.inf))
    best = np.argmin(misfits, 0)
    for index, area in enumerate(areas):
        if len(rows := np.flatnonzero(is_served & (best == index))):
            yield Window(area, rows)


def encode_boxes(
    model: ImageTextModel, source: PixelSource, boxes: np.ndarray, framing: Framing, is_needed: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """A few rows of `boxes` at a time, with their vectors.

    The windows are planned for all the boxes, so that a box's vector does not depend on which others are needed.
    """
    planned = plan_windows(boxes, np.array([source.width, source.height], float), framing)
    windows = (window for window in planned if is_needed is None or is_needed[window.rows].any())
    while batch := list(islice(windows, WINDOWS_AT_ONCE)):
        size = (model.side, model.side)
        pixels = np.stack([np.asarray(source.read_resized(area.tolist(), size).convert("RGB")) for area, _ in batch])
        inside = [(boxes[rows] - np.tile(area[:2], 2)) / np.tile(area[2:] - area[:2], 2) for area, rows in batch]
        yield np.concatenate([rows for _, rows in batch]), model.encode_regions(pixels, inside)
