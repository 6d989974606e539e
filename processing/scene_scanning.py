"""Run a detector over an image of any size: scale, tile, detect, merge."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .image_pixels import MAX_PIXELS, PixelSource, Window
from .image_scratch import NoRoom, ReducedCopy
from .runtime_overlap import one_behind, read_ahead
from .scene_detections import Detections, areas
from .scene_scaling import InputSize, square_size
from .scene_seams import Merged, merge_scales, merge_tiles
from .scene_tiling import plan_tiles, round_up, split_tile

MAX_SCALE = 16
REDUCTIONS = (3, 9)  # of the further views in which large objects are sought
LARGE_OBJECT = 0.4  # of a tile's side
SMALLEST_INPUT, SMALLEST_SPLIT = 64, 96
MIN_VALID_SHARE = 0.3
MOST_PIXELS_READ_AGAIN = 1 << 24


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


@dataclass
class View:
    """One image at one size, with what its tiles have given so far."""

    source: PixelSource
    size: tuple[int, int]
    pending: list[Window]
    windows: list[Window] = field(default_factory=list)
    found: list[Detections] = field(default_factory=list)
    copy: ReducedCopy | None = None  # which this view's tiles fill
    finer: "View | None" = None  # whose copy this view reads in the source's place

    @property
    def scale(self) -> np.ndarray:
        return np.divide(self.size, (self.source.width, self.source.height))

    @property
    def is_ready(self) -> bool:
        return self.finer is None or not self.finer.pending

    def read(self, window: Window) -> Tile:
        origin = self.finer.copy if self.finer and self.finer.copy else self.source
        scale = np.divide(self.size, (origin.width, origin.height))
        if (scale == 1).all():
            image = origin.read(window)
        else:
            size = (window[2] - window[0], window[3] - window[1])
            image = origin.read_resized((window / np.tile(scale, 2)).tolist(), size)
        if self.copy:
            self.copy.add(window, image)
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

    def scan(
        self, sources: Sequence[PixelSource], scales: Sequence[float], input_size: InputSize | None = None
    ) -> list[Detections]:
        """For each source every object, best first, in its own pixels.

        A scale applies once the pixels are square on the ground. An image that then fits `input_size` is not cut.
        """
        plans = [self._plan_views(source, scale, input_size) for source, scale in zip(sources, scales, strict=True)]
        self._search([view for views in plans for view in views.values()], may_split=True)
        return [self._merge_views(views) for views in plans]

    def glance(self, sources: Sequence[PixelSource], side: int) -> list[Detections]:
        """The RS-DINO paper's protocol: the whole image squeezed into one square."""
        views = [View(source, (side, side), [(0, 0, side, side)]) for source in sources]
        self._search(views, may_split=False)
        return [view.merged().found.best_first() for view in views]

    def _plan_views(self, source: PixelSource, scale: float, input_size: InputSize | None) -> dict[int, View]:
        """The views by their reduction."""
        size = np.multiply(square_size(source), scale)
        if input_size and scale > 0 and input_size.scale_for(size.tolist()) >= 1 - 1e-9:
            return {1: View(source, _rounded(size), [(0, 0, *_rounded(size))])}
        if not 0 < scale <= MAX_SCALE or size.prod() > MAX_PIXELS:
            limits = f"above 0, at most {MAX_SCALE}, and give at most {MAX_PIXELS:,} pixels"
            raise ValueError(f"the scale must be {limits}: {scale}")
        views = {}
        for factor in (1, *REDUCTIONS):
            # A view is worth a further reduction only if it holds more than one large object's width.
            if factor == 1 or size.max() * REDUCTIONS[0] / factor > 2 * LARGE_OBJECT * self.tile_size:
                width, height = _rounded(size / factor)
                tiles = plan_tiles((0, 0, width, height), self.tile_size, self.overlap)
                views[factor] = View(source, (width, height), tiles)
        _read_once(views[1], list(views.values())[1:])
        return views

    def _merge_views(self, views: dict[int, View]) -> Detections:
        merged = views[1].merged()
        for factor in list(views)[1:]:
            found, is_cut = views[factor].merged()
            sides = ((found.boxes[:, 2:] - found.boxes[:, :2]) * views[1].scale).max(1)
            is_large = sides >= LARGE_OBJECT * self.tile_size * factor / REDUCTIONS[0]
            merged = merge_scales(merged, Merged(found[is_large], is_cut[is_large]))
        return merged.found.best_first()

    def _search(self, views: list[View], may_split: bool) -> None:
        """In rounds, since a full tile is searched again in pieces."""
        self._done = 0
        while ready := [view for view in views if view.pending and view.is_ready]:
            self._known = self._done + sum(len(view.pending) for view in views)
            jobs = [(view, window) for view in ready for window in view.pending]
            for view in ready:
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


def _rounded(size: np.ndarray) -> tuple[int, int]:
    width, height = (max(round(side), 1) for side in size.tolist())
    return width, height


def _read_once(fine: View, reduced: Sequence[View]) -> None:
    """Have a large scene's reduced views read a copy that is made from its fine tiles."""
    pixel_count = fine.source.width * fine.source.height
    if reduced and pixel_count > max(MOST_PIXELS_READ_AGAIN, 2 * math.prod(reduced[0].size)):
        with suppress(NoRoom):
            fine.copy = ReducedCopy(fine.source.name, reduced[0].size, fine.pending)
            for view in reduced:
                view.finer = fine


def _on_data(found: Detections, pixels: np.ndarray) -> Detections:
    """The boxes cut to the tile, without those that lie in its padding or mostly where there is no data."""
    boxes = found.boxes.clip(0, pixels.shape[1::-1] * 2)
    kept = areas(boxes) > 0
    if pixels.shape[2] == 4:
        valid = pixels[..., 3] > 0
        for row in np.flatnonzero(kept):
            left, top, right, bottom = boxes[row]
            kept[row] = valid[int(top) : math.ceil(bottom), int(left) : math.ceil(right)].mean() >= MIN_VALID_SHARE
    return replace(found, boxes=boxes)[kept]
