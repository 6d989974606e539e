"""Where to cut an image into overlapping tiles."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from .image_pixels import Window

SIZE_STEP = 32  # the backbone's stride
ROWS_IN_A_BAND = 4


def round_up(size: float) -> int:
    return math.ceil(size / SIZE_STEP) * SIZE_STEP


def plan_tiles(area: Window, tile_size: int, overlap: int) -> list[Window]:
    """The fewest tiles that cover an area, row by row. All have one size, the smallest that keeps the overlap."""
    columns, rows = (_spans(area[axis], area[axis + 2], tile_size, overlap) for axis in (0, 1))
    return [(left, top, right, bottom) for top, bottom in rows for left, right in columns]


def plan_some_tiles(area: Window, tile_size: int, overlap: int, is_wanted: Callable[[Window], bool]) -> list[Window]:
    """Those of `plan_tiles` that are wanted. No part of an unwanted window is, so empty stretches cost nothing.

    They come in bands of a few rows, column by column, so that the files of a mosaic are opened only a few times.
    """

    def in_band(columns: list[tuple[int, int]], rows: list[tuple[int, int]]) -> Iterator[Window]:
        left, right, half = columns[0][0], columns[-1][1], len(columns) // 2
        if not half:
            yield from filter(is_wanted, ((left, top, right, bottom) for top, bottom in rows))
        elif is_wanted((left, rows[0][0], right, rows[-1][1])):
            yield from in_band(columns[:half], rows)
            yield from in_band(columns[half:], rows)

    columns, rows = (_spans(area[axis], area[axis + 2], tile_size, overlap) for axis in (0, 1))
    bands = (rows[first : first + ROWS_IN_A_BAND] for first in range(0, len(rows), ROWS_IN_A_BAND))
    return [tile for band in bands for tile in in_band(columns, band)]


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
