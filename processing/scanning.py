"""Run a detector over an image of any size: scale, tile, detect, merge."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .detections import Detections, areas
from .overlap import one_behind, read_ahead
from .pixels import MAX_PIXELS, PixelSource, Window
from .seams import Merged, merge_scales, merge_tiles
from .tiling import plan_tiles, round_up, split_tile

MAX_ENLARGEMENT = 4.0
REDUCTIONS = (3, 9)  # of the further views in which large objects are sought
LARGE_OBJECT = 0.4  # of a tile's side
SMALLEST_INPUT, SMALLEST_SPLIT = 64, 96
MIN_VALID_SHARE = 0.3


class Tile(NamedTuple):
    view: "View"
    window: Window  # in the view's pixels
    pixels: np.ndarray  # H, W, 3; or 4, where alpha is 0 on nodata

    @property
    def padded_size(self) -> tuple[int, int]:
        height, width = (max(round_up(side), SMALLEST_INPUT) for side in self.pixels.shape[:2])
        return height, width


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
        source.note(f"{used} as the model knows {finest:g} to {coarsest:g} m{warning}")
    return min(scale, MAX_ENLARGEMENT)


@dataclass
class View:
    """One image at one size, with what its tiles have given so far."""

    source: PixelSource
    size: tuple[int, int]
    pending: list[Window]
    windows: list[Window] = field(default_factory=list)
    found: list[Detections] = field(default_factory=list)

    @property
    def scale(self) -> np.ndarray:
        return np.divide(self.size, (self.source.width, self.source.height))

    def read(self, window: Window) -> Tile:
        if (self.scale == 1).all():
            image = self.source.read(window)
        else:
            size = (window[2] - window[0], window[3] - window[1])
            image = self.source.read_resized((window / np.tile(self.scale, 2)).tolist(), size)
        return Tile(self, window, np.asarray(image))

    def merged(self) -> Merged:
        """In the source's own pixels."""
        found, is_cut = merge_tiles(self.windows, self.found, *self.size)
        found = found.moved(1 / self.scale)
        np.clip(found.boxes, 0, [self.source.width, self.source.height] * 2, out=found.boxes)
        return Merged(found, is_cut)


@dataclass
class Scanner:
    """Takes several images at once, so that their tiles fill batches together."""

    detect: Callable[[list[Tile]], Iterable[TileResult]]  # it may go on working until its result is iterated
    tile_size: int
    overlap: int
    batch_size: int = 1
    on_progress: Callable[[int, int], None] | None = None  # tiles done, tiles known

    def scan(self, sources: Sequence[PixelSource], scales: Sequence[float]) -> list[Detections]:
        """For each source every object, best first, in its own pixels."""
        plans = [self._plan_views(source, scale) for source, scale in zip(sources, scales, strict=True)]
        self._search([view for views in plans for view in views.values()], may_split=True)
        return [self._merge_views(views, scale) for views, scale in zip(plans, scales, strict=True)]

    def glance(self, sources: Sequence[PixelSource], side: int) -> list[Detections]:
        """The RS-DINO paper's protocol: the whole image squeezed into one square."""
        views = [View(source, (side, side), [(0, 0, side, side)]) for source in sources]
        self._search(views, may_split=False)
        return [view.merged().found.best_first() for view in views]

    def _plan_views(self, source: PixelSource, scale: float) -> dict[int, View]:
        """The views by their reduction."""
        if not 0 < scale <= 16 or source.width * source.height * scale**2 > MAX_PIXELS:
            raise ValueError(f"the scale must be above 0, at most 16, and give at most {MAX_PIXELS:,} pixels: {scale}")
        longest, views = max(source.width, source.height) * scale, {}
        for factor in (1, *REDUCTIONS):
            # A view is worth a further reduction only if it holds more than one large object's width.
            if factor == 1 or longest * REDUCTIONS[0] / factor > 2 * LARGE_OBJECT * self.tile_size:
                width, height = (max(round(side * scale / factor), 1) for side in (source.width, source.height))
                tiles = plan_tiles((0, 0, width, height), self.tile_size, self.overlap)
                views[factor] = View(source, (width, height), tiles)
        return views

    def _merge_views(self, views: dict[int, View], scale: float) -> Detections:
        merged = views[1].merged()
        for factor in list(views)[1:]:
            found, is_cut = views[factor].merged()
            sides = (found.boxes[:, 2:] - found.boxes[:, :2]).max(1) * scale
            is_large = sides >= LARGE_OBJECT * self.tile_size * factor / REDUCTIONS[0]
            merged = merge_scales(merged, Merged(found[is_large], is_cut[is_large]))
        return merged.found.best_first()

    def _search(self, views: list[View], may_split: bool) -> None:
        """In rounds, since a full tile is searched again in pieces."""
        self._done = self._known = 0
        while jobs := [(view, window) for view in views for window in view.pending]:
            self._known += len(jobs)
            for view in views:
                view.pending = []
            for batch, results in one_behind((batch, self.detect(batch)) for batch in self._batches(jobs)):
                for tile, (found, is_full) in zip(batch, results, strict=True):
                    self._take(tile, found, is_full and may_split)

    def _batches(self, jobs: list[tuple[View, Window]]) -> Iterator[list[Tile]]:
        """The tiles that hold data, in batches of one padded size."""
        waiting: dict[tuple[int, int], list[Tile]] = {}
        for tile in read_ahead(lambda job: job[0].read(job[1]), jobs, 2 * self.batch_size):
            if tile.pixels.shape[2] == 3 or tile.pixels[..., 3].any():
                waiting.setdefault(tile.padded_size, []).append(tile)
                if len(waiting[tile.padded_size]) == self.batch_size:
                    yield waiting.pop(tile.padded_size)
            self._done += 1
            if self.on_progress:
                self.on_progress(self._done, self._known)
        yield from waiting.values()

    def _take(self, tile: Tile, found: Detections, is_full: bool) -> None:
        view = tile.view
        if is_full and max(tile.pixels.shape[:2]) > SMALLEST_SPLIT:
            view.pending += split_tile(tile.window, self.overlap)
            return
        if is_full:
            view.source.note("objects may be missing where they crowd; raise the scale")
        view.windows.append(tile.window)
        view.found.append(_on_data(found, tile.pixels).moved(shift=tile.window[:2]))


def _on_data(found: Detections, pixels: np.ndarray) -> Detections:
    """The boxes cut to the tile, without those that lie in its padding or mostly where there is no data."""
    boxes = found.boxes.clip(0, pixels.shape[1::-1] * 2)
    kept = areas(boxes) > 0
    if pixels.shape[2] == 4:
        valid = pixels[..., 3] > 0
        for row in np.flatnonzero(kept):
            left, top, right, bottom = boxes[row]
            kept[row] = valid[int(top) : math.ceil(bottom), int(left) : math.ceil(right)].mean() >= MIN_VALID_SHARE
    return Detections(boxes, found.scores, found.labels)[kept]
