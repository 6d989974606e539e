"""Sources of pixels, read window by window as 8-bit RGB."""

import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple, Protocol, Self, TypeGuard

import numpy as np
from PIL import ExifTags, Image, ImageOps

from .image_stretch import UNSTRETCHED, Stretch, StretchLimits, is_featureless

Window = tuple[int, int, int, int]  # left, top, right, bottom
Bands = tuple[np.ndarray, np.ndarray | None]  # one or three (H, W, C); and which pixels hold data, or None if all do
Span = tuple[int, int]
MAX_PIXELS = 10**11
PIXELS_AT_ONCE = 1 << 21
WIDEST_PIECE = 4096
SAMPLE_WINDOWS, SAMPLE_SIDE = 12, 128
SWEEP_SIDE, SWEEP_SAMPLES = 1024, 1 << 22


class Region(Protocol):
    """The part of an image that is to be searched, in the image's own pixels."""

    @property
    def pixel_count(self) -> float: ...

    def touches(self, box: Sequence[float]) -> bool: ...

    def bounds_in(self, box: Sequence[float]) -> Sequence[float]:
        """The bounds of what lies in a box that it touches."""

    def holds(self, points: np.ndarray) -> np.ndarray:
        """For (N, 2) points, whether each is inside."""


class PixelSource:
    """A subclass reads raw bands; this class turns them into what a person would see."""

    georeference: Any = None
    region: Region | None = None  # only the tiles that touch it are searched, and only objects centred in it count

    def __init__(self, name: str, width: int, height: int, covered: float = math.inf) -> None:
        """`covered` is how many pixels can hold data, in a source that is mostly empty."""
        if not 0 < min(width * height, covered) <= MAX_PIXELS:
            raise ValueError(f"{name}: has {width:,} × {height:,} pixels; the limit is from 1 to {MAX_PIXELS:,}")
        self.name, self.width, self.height = name, width, height
        self.stretch: Stretch | None = None
        self.notes: list[str] = []  # choices that were made for the user

    def read_bands(self, window: Window) -> Bands:
        raise NotImplementedError

    def may_have_data(self, window: Window) -> bool:
        """False where that is known without reading."""
        return True

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def close(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, window: Window) -> Image.Image:
        """RGB, or RGBA whose alpha is 0 where there is no data."""
        bands, valid = self.read_finite(window)
        valid = None if valid is None or valid.all() else valid
        if self.stretch is not None:
            bands = self.stretch.apply(bands)
            if valid is not None:
                bands *= valid[..., None]
        if bands.shape[2] == 1 or bands.strides[2] != 1:  # Pillow would interleave planes slowly, under Python's lock
            bands = np.dstack([bands[..., band % bands.shape[2]] for band in range(3)])
        image = Image.fromarray(np.ascontiguousarray(bands))
        if valid is not None:
            image.putalpha(Image.fromarray(valid.astype(np.uint8) * 255))
        return image

    def read_resized(self, area: Sequence[float], size: tuple[int, int]) -> Image.Image:
        """An area (left, top, right, bottom) at a new size, read in pieces, so that any area fits in memory."""
        left, top, right, bottom = area[0], area[1], min(area[2], self.width), min(area[3], self.height)
        columns = _pieces(left, right, size[0], WIDEST_PIECE)
        rows = _pieces(top, bottom, size[1], PIXELS_AT_ONCE / min(right - left, WIDEST_PIECE))
        margin = math.ceil(max((right - left) / size[0], (bottom - top) / size[1], 1)) + 1  # the filter's reach
        parts = {}
        for row, column in product(rows, columns):
            x, y = max(int(column.start) - margin, 0), max(int(row.start) - margin, 0)
            window = (x, y, min(int(column.end) + margin, self.width), min(int(row.end) + margin, self.height))
            if self.may_have_data(window):
                box = (column.start - x, row.start - y, column.end - x, row.end - y)
                parts[column.place, row.place] = resize(self.read(window), (column.length, row.length), box)
        is_complete = len(parts) == len(rows) * len(columns)
        if is_complete and len(parts) == 1:
            return parts[0, 0]
        image = Image.new(max(part.mode for part in parts.values()) if is_complete else "RGBA", size)
        for corner, part in parts.items():
            image.paste(part, corner)
        return image

    def choose_stretch(self, dtype: np.dtype, limits: StretchLimits | None) -> None:
        """One stretch for the whole scene, so that a pixel's value never depends on its tile."""
        if dtype.kind not in "uif":
            raise ValueError(f"{self.name}: holds {dtype} values, which are not an image")
        if limits is UNSTRETCHED or (dtype == np.uint8 and limits is None):
            return
        if limits is None or limits.are_percentiles:
            self.stretch = Stretch.fit(*self._sample(), limits)
        else:
            self.stretch = Stretch(np.array([limits.low]), np.array([limits.high]))
        self.note(f"{dtype} values, {self.stretch}")

    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        """A small image (H, W, C) that stands for the scene and keeps its corners, and which pixels hold data."""
        sample, valid = self._mosaic(_sample_spans(self.width), _sample_spans(self.height), 1)
        if valid.size < self.width * self.height and is_featureless(sample, valid):  # the rest may hold more
            step = math.ceil(math.sqrt(self.width * self.height / SWEEP_SAMPLES))
            side = round(SWEEP_SIDE / step + 0.5) * step
            columns, rows = (pairwise([*range(0, extent, side), extent]) for extent in (self.width, self.height))
            sample, valid = self._mosaic(list(columns), list(rows), step)
        return sample, valid

    def _mosaic(self, columns: list[Span], rows: list[Span], step: int) -> tuple[np.ndarray, np.ndarray]:
        grid = [[self._thinned((left, top, right, bottom), step) for left, right in columns] for top, bottom in rows]
        sample, valid = (np.vstack([np.hstack([cell[part] for cell in row]) for row in grid]) for part in (0, 1))
        return sample, valid

    def _thinned(self, window: Window, step: int) -> tuple[np.ndarray, np.ndarray]:
        bands, valid = self.read_finite(window)
        bands = bands[::step, ::step].copy()
        return bands, np.ones(bands.shape[:2], bool) if valid is None else valid[::step, ::step].copy()

    def read_finite(self, window: Window) -> Bands:
        """As `read_bands`, but what is not a number is no data."""
        bands, valid = self.read_bands(window)
        if bands.dtype.kind == "f":
            finite = np.asarray(np.isfinite(bands).all(2))
            valid = finite if valid is None else valid & finite
        return bands, valid


def is_source(image: object) -> TypeGuard[PixelSource]:
    """Not by its class: each folder's code has its own copy of that, and a ranker passes sources to its detector."""
    return hasattr(image, "read_resized")


class ArraySource(PixelSource):
    """Pixels in memory: (H, W), or (H, W, C) where the last of two or four channels is alpha."""

    def __init__(
        self, name: str, array: np.ndarray, bands: Sequence[int] | None = None, stretch: StretchLimits | None = None
    ) -> None:
        if not _is_channels_last(array.shape, bands):
            channels = "channels" if bands else "up to 4 channels"
            raise ValueError(f"{name}: expected height × width × {channels}, not the shape {array.shape}")
        super().__init__(name, array.shape[1], array.shape[0])
        array = np.atleast_3d(array)
        array, opaque = split_channels(array, check_bands(name, bands, array.shape[2]))
        self.array, self.valid = masked(array, [] if opaque is None else [opaque])
        self.choose_stretch(array.dtype, stretch)

    def read_bands(self, window: Window) -> Bands:
        area = np.s_[window[1] : window[3], window[0] : window[2]]
        return self.array[area], None if self.valid is None else self.valid[area]


def viewed_array(image: Image.Image) -> np.ndarray:
    """A picture as a viewer shows it: turned by its EXIF tag, with palettes and CMYK resolved."""
    image.load()  # a PNG's tags may follow its pixels
    return colour_array(ImageOps.exif_transpose(image) if ExifTags.Base.Orientation in image.getexif() else image)


def colour_array(image: Image.Image) -> np.ndarray:
    """(H, W, C): RGB, RGBA, or one band of more than 8 bits."""
    is_deep, mode = image.mode == "F" or image.mode.startswith("I"), "RGBA" if image.has_transparency_data else "RGB"
    return np.atleast_3d(np.asarray(image if is_deep or image.mode == mode else image.convert(mode)))


def split_channels(array: np.ndarray, bands: list[int]) -> Bands:
    """The chosen bands, by default the colours; and where the last of two or four channels, alpha, is not 0."""
    count = array.shape[2]
    bands = bands or ([1, 2, 3] if count >= 3 else [1])
    opaque = array[..., -1] != 0 if count in (2, 4) and count not in bands else None
    return array if bands == list(range(1, count + 1)) else array[..., [band - 1 for band in bands]], opaque


def masked(bands: np.ndarray, masks: list[np.ndarray], measured: np.ndarray | None = None) -> Bands:
    """What a mask hides turns black. Nodata keeps its value, which is often just the scene's own black or white."""
    for mask in masks:
        if not mask.all():
            bands = bands.copy(order="K")
            bands[~mask] = 0
    conditions = masks if measured is None else [*masks, measured]
    return bands, np.logical_and.reduce(conditions) if conditions else None


def check_bands(name: str, bands: Sequence[int] | None, count: int) -> list[int]:
    if bands is not None and (len(bands) not in (1, 3) or not all(1 <= band <= count for band in bands)):
        raise ValueError(f"{name}: choose one or three of its bands, numbered 1 to {count}, not {list(bands)}")
    return list(bands or [])


def resize(image: Image.Image, size: tuple[int, int], box: tuple[float, float, float, float]) -> Image.Image:
    if image.mode == "RGBA":  # band by band, or Pillow would multiply by alpha
        return Image.merge("RGBA", [resize(band, size, box) for band in image.split()])
    return image.resize(size, Image.Resampling.BILINEAR, box)


def _is_channels_last(shape: tuple[int, ...], bands: Sequence[int] | None) -> bool:
    if len(shape) != 3 or shape[2] <= 4:
        return len(shape) in (2, 3)
    return bands is not None and not max(bands, default=0) <= shape[0] < min(shape[1:])


class Piece(NamedTuple):
    start: float  # along one axis of the source
    end: float
    place: int  # in the resized image
    length: int


def _pieces(start: float, end: float, length: int, longest: float) -> list[Piece]:
    step = (end - start) / length
    cuts = [*range(0, length, max(int(longest / step), 1)), length]
    return [Piece(start + low * step, min(start + high * step, end), low, high - low) for low, high in pairwise(cuts)]


def _sample_spans(extent: int) -> list[Span]:
    if extent <= SAMPLE_WINDOWS * SAMPLE_SIDE:
        return [(0, extent)]
    starts = np.linspace(0, extent - SAMPLE_SIDE, SAMPLE_WINDOWS).astype(int).tolist()
    return [(start, start + SAMPLE_SIDE) for start in starts]
