"""A mosaic's pixels, read window by window from the few files that a window needs."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import shapely
from PIL import Image

from skyground.processing import (
    SAMPLE_SIDE,
    SAMPLE_WINDOWS,
    SWEEP_SAMPLES,
    SWEEP_SIDE,
    Bands,
    PixelSource,
    StretchLimits,
    Window,
    intersections,
    is_featureless,
    plan_some_tiles,
)
from skyground.scene.areas import Outline
from skyground.scene.mosaic import WIDEST_CRACK, Mosaic, coverage_of
from skyground.scene.sheets import OpenSheets, is_all, is_blank, read_warped

DENSE_SHARE = 0.5  # of its bounds, above which a mosaic is sampled as one file would be


class MosaicSource(PixelSource):
    """What cannot be read of a file counts as no data, and the file is listed in `failures`."""

    def __init__(self, mosaic: Mosaic, bands: Sequence[int] | None = None, stretch: str | None = None) -> None:
        super().__init__(mosaic.name, mosaic.grid.width, mosaic.grid.height, mosaic.pixel_count)
        self.mosaic, self.files = mosaic, OpenSheets(bands)
        self.georeference, self.region = mosaic.grid.georeference, Outline(mosaic.coverage)
        self.failures: dict[str, str] = {}
        self.notes += mosaic.notes()
        by_values: dict[tuple[str, int], set[int]] = {}
        for place, sheet in enumerate(mosaic.sheets):
            dtype, is_grey = sheet.values
            count = 1 if (len(bands) == 1 if bands else is_grey) and dtype != "uint8" else 3
            by_values.setdefault((dtype, count), set()).add(place)
        self.layers = [Layer(self, places, np.dtype(dtype), count) for (dtype, count), places in by_values.items()]
        for layer in self.layers:
            layer.choose_stretch(layer.dtype, None if stretch is None else StretchLimits.parse(stretch))

    def close(self) -> None:
        self.files.close()

    def may_have_data(self, window: Window) -> bool:
        return bool(self.mosaic.under(window))

    def read(self, window: Window) -> Image.Image:
        image = self.layers[0].read(window)
        for layer in self.layers[1:]:
            if image.mode == "RGBA":
                image = Image.composite(image, layer.read(window).convert("RGBA"), image.getchannel("A"))
        return image

    def read_sheet(self, place: int, window: Window) -> Bands | None:
        """One file's raw bands in a window that lies within its bounds."""
        sheet, corner = self.mosaic.sheets[place], self.mosaic.corners[place]
        try:
            with self.files.use(sheet) as source:
                for note in source.notes:
                    self.note(note)
                if corner:
                    left, top, right, bottom = np.subtract(window, corner * 2).tolist()
                    return source.read_finite((left, top, right, bottom))
                return read_warped(source, sheet.place, self.mosaic.grid.cropped(window))
        except (OSError, ValueError) as error:
            self.failures.setdefault(sheet.name, str(error))
            return None

    def owners(self, boxes: np.ndarray) -> np.ndarray:
        """For each box the sound file that shows its centre, or else -1. One that holds all of it comes first."""
        mosaic, centres = self.mosaic, (boxes[:, :2] + boxes[:, 2:]) / 2
        points = shapely.points(centres)
        rows, places = mosaic.tree.query(points, "dwithin", WIDEST_CRACK)
        is_sound = np.array([sheet.name not in self.failures for sheet in mosaic.sheets])
        rows, places = rows[is_sound[places]], places[is_sound[places]]
        is_outside = ~shapely.intersects(mosaic.outlines[places], points[rows])
        is_cut = ~shapely.covers(mosaic.outlines[places], shapely.box(*boxes[rows].T))
        is_empty = np.zeros(len(rows), bool)
        contested = np.flatnonzero((np.bincount(rows[~is_outside], minlength=len(boxes))[rows] > 1) & ~is_outside)
        for pair in contested[np.lexsort((centres[rows[contested], 1], places[contested]))].tolist():
            is_empty[pair] = not self._shows(places[pair], centres[rows[pair]])
        owners, best_last = np.full(len(boxes), -1), np.lexsort((places, is_cut, is_empty, is_outside))[::-1]
        owners[rows[best_last]] = places[best_last]
        return owners

    def _shows(self, place: int, point: np.ndarray) -> bool:
        sheet = self.mosaic.sheets[place]
        own = self.mosaic.to_sheet(place, np.tile(point, 2)[None])[0, :2]
        x, y = own.clip(0, (sheet.place.width - 1, sheet.place.height - 1)).astype(int).tolist()
        try:
            with self.files.use(sheet) as source:
                bands, valid = source.read_finite((x, y, x + 1, y + 1))
        except (OSError, ValueError):
            return False
        return bool(bands.any() and (valid is None or valid.all()))


class Layer(PixelSource):
    """The files with one type of value. They share a stretch, and most mosaics have no others."""

    def __init__(self, source: MosaicSource, places: set[int], dtype: np.dtype, count: int) -> None:
        super().__init__(source.name, source.width, source.height, source.mosaic.pixel_count)
        self.mosaic, self.places, self.dtype, self.count = source.mosaic, places, dtype, count
        self.read_sheet: Callable[[int, Window], Bands | None] = source.read_sheet
        self.notes = source.notes

    def read_bands(self, window: Window) -> Bands:
        size = (window[3] - window[1], window[2] - window[0])
        bands, valid, has_cracks = np.zeros((*size, self.count), self.dtype), np.zeros(size, bool), False
        for place in filter(self.places.__contains__, self.mosaic.under(window)):
            bounds = np.round(self.mosaic.outlines[place].bounds).astype(int)
            left, top, right, bottom = intersections(bounds, np.array(window)).tolist()
            if left >= right or top >= bottom:
                continue
            part = np.s_[top - window[1] : bottom - window[1], left - window[0] : right - window[0]]
            is_open = ~valid[part] | is_blank(bands[part]) if valid[part].any() else None
            if (is_open is None or is_open.any()) and (read := self.read_sheet(place, (left, top, right, bottom))):
                _paste(read, bands[part], valid[part], is_open)
                has_cracks |= self.mosaic.corners[place] is None
        if has_cracks:
            _close_cracks(bands, valid)
        return bands, valid

    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Windows spread evenly over its bounds would miss a sparse mosaic's files."""
        ground = Outline(coverage_of(self.mosaic.outlines[sorted(self.places)], self.mosaic.grid))
        if ground.pixel_count > DENSE_SHARE * self.width * self.height:
            return super()._sample()
        side = round(math.sqrt(ground.pixel_count / SAMPLE_WINDOWS**2))
        cells = plan_some_tiles((0, 0, self.width, self.height), max(side, SAMPLE_SIDE), 0, ground.touches)
        spread = np.unique(np.linspace(0, len(cells) - 1, SAMPLE_WINDOWS**2).astype(int))
        sample, valid = self._stacked([self._window_in(cells[place], ground) for place in spread], 1)
        if valid.size < ground.pixel_count and is_featureless(sample, valid):  # the rest may hold more
            cells = plan_some_tiles((0, 0, self.width, self.height), SWEEP_SIDE, 0, ground.touches)
            return self._stacked(cells, math.ceil(SWEEP_SIDE * math.sqrt(len(cells) / SWEEP_SAMPLES)))
        return sample, valid

    def _window_in(self, cell: Window, ground: Outline) -> Window:
        point = shapely.clip_by_rect(ground.shape, *np.add(cell, (-1, -1, 1, 1))).representative_point()
        left, top = int(point.x) - SAMPLE_SIDE // 2, int(point.y) - SAMPLE_SIDE // 2
        return left, top, left + SAMPLE_SIDE, top + SAMPLE_SIDE

    def _stacked(self, windows: Sequence[Window], step: int) -> tuple[np.ndarray, np.ndarray]:
        samples, masks = zip(*(self._thinned(window, step) for window in windows), strict=True)
        return np.vstack(samples), np.vstack(masks)


def _paste(read: Bands, bands: np.ndarray, valid: np.ndarray, is_open: np.ndarray | None) -> None:
    """Where nothing is yet, even nodata keeps its value, as in a single file. Blank pixels give way to others."""
    values, has_data = read
    has_data = np.ones(valid.shape, bool) if has_data is None else has_data
    if is_open is None:
        bands[:], valid[:] = values, has_data
    else:
        is_taken = has_data & is_open & ~(valid & is_blank(values))
        np.copyto(bands, values, "unsafe", is_taken[..., None])
        valid |= is_taken


def _close_cracks(bands: np.ndarray, valid: np.ndarray) -> None:
    """Resampled files can miss each other by a pixel, and a black line would cut the objects on the join."""
    for values, has_data in ((bands, valid), (bands.swapaxes(0, 1), valid.T)):
        for _ in range(2):
            is_shown = np.pad(has_data & ~is_all(values, 0), ((1, 2), (0, 0)))
            rows, columns = np.nonzero(~is_shown[1:-2] & is_shown[:-3] & (is_shown[2:-1] | is_shown[3:]))
            values[rows, columns], has_data[rows, columns] = values[rows - 1, columns], True
