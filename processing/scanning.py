"""Run a detector over an image of any size: scale, tile, detect, merge."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from .detections import Detections, areas
from .pixels import MAX_PIXELS, PixelSource, Window
from .seams import Merged, merge_scales, merge_tiles
from .tiling import plan_tiles, split_tile

MAX_ENLARGEMENT = 4.0
REDUCTIONS = (3, 9)  # of the further views in which large objects are sought
LARGE_OBJECT = 0.4  # of a tile's side
SMALLEST_SPLIT = 96
MIN_VALID_SHARE = 0.3


class Tile(NamedTuple):
    window: Window  # in the pixels of the scaled image
    scale: np.ndarray  # x, y
    image: Image.Image


class TileResult(NamedTuple):
    found: Detections  # in the tile's own pixels
    is_full: bool  # the model may have run out of queries


def choose_scale(source: PixelSource, trained_resolutions: Sequence[float] | None) -> float:
    """The factor that brings a georeferenced scene into the model's range of metres a pixel."""
    if source.georeference is None or trained_resolutions is None:
        return 1.0
    resolution = source.georeference.resolution(source.width, source.height)
    finest, coarsest = trained_resolutions
    scale = resolution / min(max(resolution, finest), coarsest)
    if scale != 1:
        used = f"{resolution:.3g} m a pixel, resampled by {min(scale, MAX_ENLARGEMENT):.3g}"
        warning = "; that is still too coarse to trust" if scale > MAX_ENLARGEMENT else ""
        source.notes.append(f"{used} as the model knows {finest:g} to {coarsest:g} m{warning}")
    return min(scale, MAX_ENLARGEMENT)


@dataclass
class Scanner:
    detect: Callable[[list[Tile]], list[TileResult]]  # takes tiles of one size
    tile_size: int
    overlap: int
    batch_size: int = 1
    on_progress: Callable[[int, int], None] | None = None  # tiles done, tiles known

    def scan(self, source: PixelSource, scale: float = 1.0) -> Detections:
        """Every object, best first, in the source's own pixels."""
        if not 0 < scale <= 16 or source.width * source.height * scale**2 > MAX_PIXELS:
            raise ValueError(f"the scale must be above 0, at most 16, and give at most {MAX_PIXELS:,} pixels: {scale}")
        large = LARGE_OBJECT * self.tile_size
        longest = max(source.width, source.height) * scale
        # A view is worth a further reduction only if it holds more than one large object's width.
        reductions = [1] + [factor for factor in REDUCTIONS if longest * REDUCTIONS[0] / factor > 2 * large]
        sizes = [
            [max(round(side * scale / factor), 1) for side in (source.width, source.height)] for factor in reductions
        ]
        plans = [plan_tiles((0, 0, width, height), self.tile_size, self.overlap) for width, height in sizes]
        self._done, self._known = 0, sum(map(len, plans))
        merged = self._scan_view(source, sizes[0], plans[0])
        for factor, size, plan in zip(reductions[1:], sizes[1:], plans[1:], strict=True):
            found, is_cut = self._scan_view(source, size, plan)
            is_large = (found.boxes[:, 2:] - found.boxes[:, :2]).max(1) * scale >= large * factor / REDUCTIONS[0]
            merged = merge_scales(merged, Merged(found[is_large], is_cut[is_large]))
        return merged.found.best_first()

    def glance(self, source: PixelSource, side: int) -> Detections:
        """The RS-DINO paper's protocol: the whole image squeezed into one square."""
        scale = np.divide(side, (source.width, source.height))
        tile = Tile((0, 0, side, side), scale, source.read_resized((0, 0, source.width, source.height), (side, side)))
        return _on_data(self.detect([tile])[0].found, tile.image).moved(1 / scale).best_first()

    def _scan_view(self, source: PixelSource, size: Sequence[int], pending: list[Window]) -> Merged:
        scale = np.divide(size, (source.width, source.height))
        windows, per_tile = [], []
        while pending:
            tiles, pending = self._read_ahead(source, scale, pending), []
            for _, alike in groupby(tiles, key=lambda tile: tile.image.size):
                while batch := list(islice(alike, self.batch_size)):
                    for tile, (found, is_full) in zip(batch, self.detect(batch), strict=True):
                        if is_full and max(tile.image.size) > SMALLEST_SPLIT:
                            pending += split_tile(tile.window, self.overlap)
                            continue
                        if (
                            is_full
                            and (note := "objects may be missing where they crowd; raise the scale") not in source.notes
                        ):
                            source.notes.append(note)
                        windows.append(tile.window)
                        per_tile.append(_on_data(found, tile.image).moved(shift=tile.window[:2]))
            self._known += len(pending)
        found, is_cut = merge_tiles(windows, per_tile, *size)
        found = found.moved(1 / scale)
        np.clip(found.boxes, 0, [source.width, source.height] * 2, out=found.boxes)
        return Merged(found, is_cut)

    def _read_ahead(self, source: PixelSource, scale: np.ndarray, windows: list[Window]) -> Iterator[Tile]:
        """Tiles that hold data. A thread reads the next ones while the model works."""

        def read(window: Window) -> Tile:
            if (scale == 1).all():
                return Tile(window, scale, source.read(window))
            size = (window[2] - window[0], window[3] - window[1])
            return Tile(window, scale, source.read_resized((window / np.tile(scale, 2)).tolist(), size))

        remaining = iter(windows)
        ahead: deque[Future[Tile]] = deque()
        with ThreadPoolExecutor(1) as reader:
            for _ in windows:
                ahead.extend(
                    reader.submit(read, window) for window in islice(remaining, 2 * self.batch_size - len(ahead))
                )
                tile = ahead.popleft().result()
                if tile.image.mode == "RGB" or tile.image.getbbox():
                    yield tile
                self._done += 1
                if self.on_progress:
                    self.on_progress(self._done, self._known)


def _on_data(found: Detections, image: Image.Image) -> Detections:
    """The boxes cut to the tile, without those that lie in its padding or mostly where there is no data."""
    boxes = found.boxes.clip(0, image.size * 2)
    kept = areas(boxes) > 0
    if image.mode == "RGBA":
        valid = np.asarray(image.getchannel("A")) > 0
        for row in np.flatnonzero(kept):
            left, top, right, bottom = boxes[row]
            kept[row] = valid[int(top) : math.ceil(bottom), int(left) : math.ceil(right)].mean() >= MIN_VALID_SHARE
    return Detections(boxes, found.scores, found.labels)[kept]
