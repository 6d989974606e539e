"""A scene as JPEG tiles for the viewer, in a number that does not grow with its size.

Level n shows it at 1/2**n. All levels from `base` up are complete. If `base` is not 0, the ground around some boxes is
there at full size too.
"""

import base64
import io
import math
from itertools import product
from typing import TypedDict

import numpy as np
from PIL import Image

from skyground.processing import PixelSource

TILE = 256
BLOCK = 4  # tiles a side that are read at once
QUALITY = 82
CROP_REACH, SMALLEST_CROP = 0.8, 48  # the viewer's crops reach so far from a box's centre, in its longer sides
SHARP_SIDE = 48  # pixels of a box, at which it needs no more detail
FIRST_PAGE = 60  # of crops


class Pyramid(TypedDict):
    base: int
    top: int
    tiles: dict[str, str]  # JPEG in base 64, by "level/column/row"
    details: list[tuple[int, int]]  # the columns and rows of level 0 that are there, if it is not complete


def build_pyramid(source: PixelSource, boxes: np.ndarray, most_tiles: int) -> Pyramid:
    """`boxes` go from the surest to the least sure. Half of the tiles may go to each of the two parts."""
    top = max(math.ceil(math.log2(max(source.width, source.height) / TILE)), 0)
    fitting = (level for level in range(top) if math.prod(_tile_counts(source, level)) * 4 / 3 <= most_tiles / 2)
    base = next(fitting, top)
    tiles, picture = {}, _read_level(source, base)
    for level in range(base, top + 1):
        for column, row in product(*map(range, _tile_counts(source, level))):
            left, upper = column * TILE, row * TILE
            tile = picture.crop((left, upper, min(left + TILE, picture.width), min(upper + TILE, picture.height)))
            if tile.getbbox():
                tiles[f"{level}/{column}/{row}"] = _encoded(tile)
        picture = picture.reduce(2)
    details = _choose_details(source, boxes, base, most_tiles - len(tiles)) if base else []
    for column, row in details:
        left, upper = column * TILE, row * TILE
        window = (left, upper, min(left + TILE, source.width), min(upper + TILE, source.height))
        tiles[f"0/{column}/{row}"] = _encoded(source.read(window).convert("RGB"))
    return {"base": base, "top": top, "tiles": tiles, "details": details}


def _tile_counts(source: PixelSource, level: int) -> tuple[int, int]:
    return math.ceil(source.width / (TILE << level)), math.ceil(source.height / (TILE << level))


def _read_level(source: PixelSource, level: int) -> Image.Image:
    step = 1 << level
    picture = Image.new("RGB", (math.ceil(source.width / step), math.ceil(source.height / step)))
    side = BLOCK * TILE * step
    for upper, left in product(range(0, source.height, side), range(0, source.width, side)):
        # In whole steps, or the picture would be stretched away from its boxes.
        size = (max(min(side, source.width - left) // step, 1), max(min(side, source.height - upper) // step, 1))
        window = (left, upper, left + size[0] * step, upper + size[1] * step)
        if source.may_have_data(window):
            part = source.read_resized(window, size) if level else source.read(window)
            picture.paste(part.convert("RGB"), (left // step, upper // step))
    return picture


def _choose_details(source: PixelSource, boxes: np.ndarray, base: int, most: int) -> list[tuple[int, int]]:
    """For the first page of crops, and then from the least sure box up, since those are the ones to check."""
    boxes = np.concatenate([boxes[:FIRST_PAGE], boxes[FIRST_PAGE:][::-1]])
    sides, centres = (boxes[:, 2:] - boxes[:, :2]).max(1, keepdims=True), (boxes[:, :2] + boxes[:, 2:]) / 2
    reach = np.maximum(CROP_REACH * sides, SMALLEST_CROP / 2)
    last = np.tile(_tile_counts(source, 0), 2) - 1
    spans = (np.hstack([centres - reach, centres + reach]) // TILE).clip(0, last).astype(int)
    chosen: set[tuple[int, int]] = set()
    for left, upper, right, lower in spans[sides[:, 0] < min(SHARP_SIDE << base, 2 * TILE)].tolist():
        new = set(product(range(left, right + 1), range(upper, lower + 1))) - chosen
        if len(chosen) + len(new) > most:
            break
        chosen |= new
    return sorted(chosen, key=lambda tile: tile[::-1])


def _encoded(tile: Image.Image) -> str:
    tile.save(content := io.BytesIO(), "JPEG", quality=QUALITY)
    return base64.b64encode(content.getbuffer()).decode()
