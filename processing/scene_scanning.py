"""Run a detector over an image of any size: scale, tile, detect, merge."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from .image_pixels import MAX_PIXELS, PixelSource, Window
from .image_scratch import NoRoom, ReducedCopy
from .runtime_overlap import one_behind, read_ahead
from .scene_detections import Detections, areas, intersections
from .scene_scaling import InputSize, square_size
from .scene_seams import Merged, merge_scales, merge_tiles
from .scene_small_objects import ENLARGEMENT, SmallObjects, add_small_objects, tiles_to_enlarge
from .scene_tiling import plan_some_tiles, plan_tiles, round_up, split_tile

MAX_SCALE = 16
REDUCTIONS = (3, 9)  # of the further views in which large objects are sought
LARGE_OBJECT = 0.4  # of a tile's side
SMALLEST_INPUT, SMALLEST_SPLIT = 64, 96
MIN_VALID_SHARE = 0.3
MOST_PIXELS_READ_AGAIN = 1 << 24
LEAST_SHARE_COPIED = 0.5  # of a source: the reduced copy takes room for all of it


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


Detect = Callable[[list[Tile]], Iterable[TileResult]]  # it may go on working until its result is iterated
TileJob = tuple["View", Window]
Work = Callable[[Sequence[TileJob]], list[TileResult | None]]  # None for a tile without data
Share = Callable[[Work, Sequence[TileJob]], list[TileResult | None]]  # splits the work; every process gets all results


@dataclass(eq=False)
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
        image = _read_scaled(origin, self.size, window)
        if self.copy:
            self.copy.add(window, image)
        return Tile(self, window, np.asarray(image))

    def merged(self) -> Merged:
        """In the source's own pixels."""
        order = sorted(range(len(self.windows)), key=lambda place: self.windows[place][1::-1])  # ties go by place
        windows, per_tile = [self.windows[place] for place in order], [self.found[place] for place in order]
        found, is_cut = merge_tiles(windows, per_tile, *self.size)
        found = found.moved(1 / self.scale)
        np.clip(found.boxes, 0, [self.source.width, self.source.height] * 2, out=found.boxes)
        return Merged(found, is_cut)


@dataclass
class Scanner:
    """Takes several images at once, so that their tiles fill batches together."""

    detect: Detect
    tile_size: int
    overlap: int
    batch_size: int = 1
    on_progress: Callable[[int, int], None] | None = None  # tiles done, tiles known
    share: Share | None = None  # with processes that scan the same sources
    small_objects: SmallObjects | None = None  # to look at again, enlarged
    _done: int = 0

    def scan(
        self, sources: Sequence[PixelSource], scales: Sequence[float], input_size: InputSize | None = None
    ) -> list[Detections]:
        """For each source every object in its region, best first, in its own pixels.

        A scale applies once the pixels are square on the ground. An image that then fits `input_size` is not cut.
        """
        plans = [self._plan_views(source, scale, input_size) for source, scale in zip(sources, scales, strict=True)]
        self._search([view for views in plans for view in views.values()], may_split=True)
        by_source = [self._merge_views(views) for views in plans]
        if self.small_objects:
            by_source = self._look_closer([views[1] for views in plans], by_source, self.small_objects)
        return [_in_region(found, source) for found, source in zip(by_source, sources, strict=True)]

    def glance(self, sources: Sequence[PixelSource], side: int) -> list[Detections]:
        """The RS-DINO paper's protocol: the whole image squeezed into one square."""
        views = [View(source, (side, side), [(0, 0, side, side)]) for source in sources]
        self._search(views, may_split=False)
        return [_in_region(view.merged().found.best_first(), view.source) for view in views]

    def _plan_views(self, source: PixelSource, scale: float, input_size: InputSize | None) -> dict[int, View]:
        """The views by their reduction."""
        size = np.multiply(square_size(source), scale)
        if input_size and scale > 0 and input_size.scale_for(size.tolist()) >= 1 - 1e-9:
            return {1: View(source, _rounded(size), [(0, 0, *_rounded(size))])}
        if not 0 < scale <= MAX_SCALE or size.prod() * _searched_share(source) > MAX_PIXELS:
            limits = f"above 0, at most {MAX_SCALE}, and give at most {MAX_PIXELS:,} pixels"
            raise ValueError(f"the scale must be {limits}: {scale}")
        views = {}
        for factor in (1, *REDUCTIONS):
            # A view is worth a further reduction only if it holds more than one large object's width.
            if factor == 1 or size.max() * REDUCTIONS[0] / factor > 2 * LARGE_OBJECT * self.tile_size:
                views[factor] = view = View(source, _rounded(size / factor), [])
                view.pending = self._plan_tiles(view, may_trim=factor > 1)
        self._read_once(views[1], list(views.values())[1:])
        return views

    def _plan_tiles(self, view: View, may_trim: bool) -> list[Window]:
        """A region gets the whole image's tiles, and so its boxes. Reduced tiles reach far, and are trimmed."""
        whole, region, scale = (0, 0, *view.size), view.source.region, np.tile(view.scale, 2)
        if region is None:
            return plan_tiles(whole, self.tile_size, self.overlap)
        tiles = plan_some_tiles(whole, self.tile_size, self.overlap, lambda tile: region.touches(tile / scale))
        if not (may_trim and tiles):
            return tiles
        reach = max(self.overlap, LARGE_OBJECT * self.tile_size / 2) * np.array([-1, -1, 1, 1])
        needed = np.array([region.bounds_in(tile / scale) for tile in tiles]) * scale + reach
        return list(dict.fromkeys(map(tuple, intersections(np.array(tiles), needed.round().astype(int)).tolist())))

    def _read_once(self, fine: View, reduced: Sequence[View]) -> None:
        """Have a large scene's reduced views read a copy that is made from its fine tiles."""
        source = fine.source
        pixel_count = source.width * source.height
        is_large = reduced and pixel_count > max(MOST_PIXELS_READ_AGAIN, 2 * math.prod(reduced[0].size))
        if is_large and _searched_share(source) > LEAST_SHARE_COPIED:
            tiles = plan_tiles((0, 0, *fine.size), self.tile_size, self.overlap)
            with suppress(NoRoom):
                fine.copy = ReducedCopy(source.name, reduced[0].size, tiles, partial(_read_scaled, source, fine.size))
                for view in reduced:
                    view.finer = fine

    def _merge_views(self, views: dict[int, View]) -> Detections:
        merged = views[1].merged()
        for factor in list(views)[1:]:
            found, is_cut = views[factor].merged()
            sides = ((found.boxes[:, 2:] - found.boxes[:, :2]) * views[1].scale).max(1)
            is_large = sides >= LARGE_OBJECT * self.tile_size * factor / REDUCTIONS[0]
            merged = merge_scales(merged, Merged(found[is_large], is_cut[is_large]))
        return merged.found.best_first()

    def _look_closer(self, fine: list[View], by_source: list[Detections], small: SmallObjects) -> list[Detections]:
        views = [View(view.source, _rounded(np.multiply(view.size, ENLARGEMENT)), []) for view in fine]
        wanted = []
        for view, found in zip(views, by_source, strict=True):
            wanted.append(tiles_to_enlarge(found.moved(view.scale), self._plan_tiles(view, may_trim=False), small))
            view.pending = list(wanted[-1])
        self._search(views, may_split=False)
        results = []
        for view, found, labels in zip(views, by_source, wanted, strict=True):
            tiles = zip(view.windows, view.found, strict=True)
            view.found = [own[np.isin(own.labels, list(labels[window]))] for window, own in tiles]
            if view.found:
                closer, is_cut = view.merged()
                found = add_small_objects(found, closer[~is_cut], small, view.scale).best_first()
            results.append(found)
        return results

    def _search(self, views: list[View], may_split: bool) -> None:
        """In rounds, since a full tile is searched again in pieces."""
        while ready := [view for view in views if view.pending and view.is_ready]:
            jobs = [(view, window) for view in ready for window in view.pending]
            for view in ready:
                view.pending = []
            work = partial(self._detect_all, later=sum(len(view.pending) for view in views))
            for (view, window), result in zip(jobs, self.share(work, jobs) if self.share else work(jobs), strict=True):
                if result is not None:
                    self._take(view, window, result.found, result.is_full and may_split)

    def _detect_all(self, jobs: Sequence[TileJob], later: int) -> list[TileResult | None]:
        by_job, known = {}, self._done + len(jobs) + later
        for batch, results in one_behind((batch, self.detect(batch)) for batch in self._batches(jobs, known)):
            for tile, (found, is_full) in zip(batch, results, strict=True):
                by_job[tile.view, tile.window] = TileResult(_on_data(found, tile.pixels), is_full)
        return [by_job.get(job) for job in jobs]

    def _batches(self, jobs: Sequence[TileJob], known: int) -> Iterator[list[Tile]]:
        """The tiles that hold data, in batches of one padded size."""
        waiting: dict[tuple[int, int], list[Tile]] = {}
        for tile in read_ahead(lambda job: job[0].read(job[1]), jobs, 2 * self.batch_size):
            if tile.pixels.shape[2] == 3 or tile.pixels[..., 3].any():
                waiting.setdefault(tile.padded_size, []).append(tile)
                if len(waiting[tile.padded_size]) == self.batch_size:
                    yield waiting.pop(tile.padded_size)
            self._done += 1
            if self.on_progress:
                self.on_progress(self._done, known)
        yield from waiting.values()

    def _take(self, view: View, window: Window, found: Detections, is_full: bool) -> None:
        if is_full and max(window[2] - window[0], window[3] - window[1]) > SMALLEST_SPLIT:
            view.pending += split_tile(window, self.overlap)
            return
        if is_full:
            view.source.note("objects may be missing where they crowd")
        view.windows.append(window)
        view.found.append(found.moved(shift=window[:2]))


def _rounded(size: np.ndarray) -> tuple[int, int]:
    width, height = (max(round(side), 1) for side in size.tolist())
    return width, height


def _read_scaled(source: PixelSource, size: tuple[int, int], window: Window) -> Image.Image:
    """A window of the source as it would be at `size`."""
    scale = np.divide(size, (source.width, source.height))
    if (scale == 1).all():
        return source.read(window)
    return source.read_resized((window / np.tile(scale, 2)).tolist(), (window[2] - window[0], window[3] - window[1]))


def _searched_share(source: PixelSource) -> float:
    return 1.0 if source.region is None else source.region.pixel_count / (source.width * source.height)


def _in_region(found: Detections, source: PixelSource) -> Detections:
    centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
    return found if source.region is None else found[source.region.holds(centres)]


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
