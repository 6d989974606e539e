"""Sources of pixels, read window by window as 8-bit RGB."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from PIL import ExifTags, Image, ImageOps

from .stretch import Stretch, StretchLimits

Window = tuple[int, int, int, int]  # left, top, right, bottom
MAX_PIXELS = 10**11
PIXELS_AT_ONCE = 1 << 21
SAMPLE_WINDOWS, SAMPLE_SIDE = 12, 128


class PixelSource:
    """A subclass reads raw bands; this class turns them into what a person would see."""

    georeference: Any = None

    def __init__(self, name: str, width: int, height: int) -> None:
        if not 0 < width * height <= MAX_PIXELS:
            raise ValueError(f"{name}: has {width:,} × {height:,} pixels; the limit is from 1 to {MAX_PIXELS:,}")
        self.name, self.width, self.height = name, width, height
        self.stretch: Stretch | None = None
        self.notes: list[str] = []  # choices that were made for the user

    def read_bands(self, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        """One or three bands (H, W, C), and which pixels hold data, or None if all do."""
        raise NotImplementedError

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
        bands, valid = self._read_finite(window)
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
        """An area (left, top, right, bottom) at a new size, read in strips, so that any area fits in memory."""
        left, top, right, bottom = area[0], area[1], min(area[2], self.width), min(area[3], self.height)
        step = (bottom - top) / size[1]
        margin = math.ceil(max((right - left) / size[0], step, 1)) + 1  # the filter's reach
        rows = max(int(PIXELS_AT_ONCE / (right - left) / step), 1)
        strips = []
        for first in range(0, size[1], rows):
            count = min(rows, size[1] - first)
            upper, lower = top + first * step, min(top + (first + count) * step, bottom)
            x, y = max(int(left) - margin, 0), max(int(upper) - margin, 0)
            strip = self.read((x, y, min(int(right) + margin, self.width), min(int(lower) + margin, self.height)))
            strips.append(resize(strip, (size[0], count), (left - x, upper - y, right - x, lower - y)))
        if len(strips) == 1:
            return strips[0]
        image = Image.new(max(strip.mode for strip in strips), size)
        for index, strip in enumerate(strips):
            image.paste(strip, (0, index * rows))
        return image

    def choose_stretch(self, dtype: np.dtype, limits: StretchLimits | None) -> None:
        """One stretch for the whole scene, so that a pixel's value never depends on its tile."""
        if dtype.kind not in "uif":
            raise ValueError(f"{self.name}: holds {dtype} values, which are not an image")
        if dtype == np.uint8 and limits is None:
            return
        columns, rows = (_sample_spans(extent) for extent in (self.width, self.height))
        samples = self._valid_values([(left, top, right, bottom) for top, bottom in rows for left, right in columns], 1)
        if not len(samples):  # the data may lie between the samples
            step = max(PIXELS_AT_ONCE // self.width, 1)
            strips = [(0, top, self.width, min(top + step, self.height)) for top in range(0, self.height, step)]
            samples = self._valid_values(strips, math.ceil(len(strips) / 8))
        self.stretch = Stretch.fit(samples, limits)
        self.notes.append(f"{dtype} values, {self.stretch}")

    def _valid_values(self, windows: Sequence[Window], every: int) -> np.ndarray:
        parts = (self._read_finite(window) for window in windows)
        return np.concatenate(
            [
                (bands.reshape(-1, bands.shape[2]) if valid is None else bands[valid])[::every].copy()
                for bands, valid in parts
            ]
        )

    def _read_finite(self, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        bands, valid = self.read_bands(window)
        if bands.dtype.kind == "f":
            finite = np.isfinite(bands).all(2)
            valid = finite if valid is None else valid & finite
        return bands, valid


class ArraySource(PixelSource):
    """Pixels in memory: (H, W), or (H, W, C) where the last of two or four channels is alpha."""

    def __init__(
        self, name: str, array: np.ndarray, bands: Sequence[int] | None = None, stretch: StretchLimits | None = None
    ) -> None:
        if array.ndim not in (2, 3) or (array.ndim == 3 and array.shape[2] > 4 and bands is None):
            raise ValueError(f"{name}: expected height × width × up to 4 channels, not the shape {array.shape}")
        super().__init__(name, array.shape[1], array.shape[0])
        array = np.atleast_3d(array)
        count = array.shape[2]
        chosen = check_bands(name, bands, count) or ([1, 2, 3] if count >= 3 else [1])
        self.valid = array[..., -1] != 0 if count in (2, 4) and count not in chosen else None
        self.array = array if chosen == list(range(1, count + 1)) else array[..., [band - 1 for band in chosen]]
        if self.valid is not None:
            self.array[~self.valid] = 0
        self.choose_stretch(array.dtype, stretch)

    def read_bands(self, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        area = np.s_[window[1] : window[3], window[0] : window[2]]
        return self.array[area], None if self.valid is None else self.valid[area]


def viewed_array(image: Image.Image) -> np.ndarray:
    """A picture as a viewer shows it: turned by its EXIF tag, with palettes and CMYK resolved."""
    image.load()  # a PNG's tags may follow its pixels
    if ExifTags.Base.Orientation in image.getexif():
        image = ImageOps.exif_transpose(image)
    is_deep, mode = image.mode == "F" or image.mode.startswith("I"), "RGBA" if image.has_transparency_data else "RGB"
    return np.asarray(image if is_deep or image.mode == mode else image.convert(mode))


def check_bands(name: str, bands: Sequence[int] | None, count: int) -> list[int]:
    if bands is not None and (len(bands) not in (1, 3) or not all(1 <= band <= count for band in bands)):
        raise ValueError(f"{name}: choose one or three of its bands, numbered 1 to {count}, not {list(bands)}")
    return list(bands or [])


def resize(image: Image.Image, size: tuple[int, int], box: tuple[float, float, float, float]) -> Image.Image:
    if image.mode == "RGBA":  # band by band, or Pillow would multiply by alpha
        return Image.merge("RGBA", [resize(band, size, box) for band in image.split()])
    return image.resize(size, Image.Resampling.BILINEAR, box)


def _sample_spans(extent: int) -> list[tuple[int, int]]:
    if extent <= SAMPLE_WINDOWS * SAMPLE_SIDE:
        return [(0, extent)]
    starts = np.linspace(0, extent - SAMPLE_SIDE, SAMPLE_WINDOWS).astype(int).tolist()
    return [(start, start + SAMPLE_SIDE) for start in starts]
