"""Where to cut an image into overlapping tiles."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .image_pixels import Window

SIZE_STEP = 32  # the backbone's stride


def round_up(size: float) -> int:
    return math.ceil(size / SIZE_STEP) * SIZE_STEP


def plan_tiles(area: Window, tile_size: int, overlap: int) -> list[Window]:
    """The fewest tiles that cover an area, row by row. All have one size, the smallest that keeps the overlap."""
    columns, rows = (_spans(area[axis], area[axis + 2], tile_size, overlap) for axis in (0, 1))
    return [(left, top, right, bottom) for top, bottom in rows for left, right in columns]


def split_tile(tile: Window, overlap: int) -> list[Window]:
    side = max(tile[2] - tile[0], tile[3] - tile[1])
    overlap = min(overlap, side // 4)
    return plan_tiles(tile, round_up((side + overlap) / 2), overlap)


def own_parts(tiles: Sequence[Window]) -> list[Window]:
    """The tiles of one plan, cut back to the middle of each overlap."""
    parts = []
    for axis in (0, 1):
        spans = sorted({tile[axis::2] for tile in tiles})
        cuts = [spans[0][0], *((end + start) // 2 for (_, end), (start, _) in pairwise(spans)), spans[-1][1]]
        parts.append(list(pairwise(cuts)))
    return [(left, top, right, bottom) for top, bottom in parts[1] for left, right in parts[0]]


def _spans(start: int, end: int, tile_size: int, overlap: int) -> list[tuple[int, int]]:
    extent = end - start
    if extent <= tile_size:
        return [(start, end)]
    count = math.ceil((extent - overlap) / (tile_size - overlap))
    size = min(round_up((extent + (count - 1) * overlap) / count), tile_size)
    return [(first, first + size) for first in np.linspace(start, end - size, count).round().astype(int).tolist()]
