"""From a sensor's values to 8 bits."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from .image_outliers import believable, find_fill, is_flat

DEFAULT_PERCENTILES = (0.1, 99.999)
MEDIAN_BRIGHTNESS = 0.4
SMALLEST_OBJECT = 4  # sampled pixels
LARGEST_VALUE = 1e36  # leaves float32 room for sums and multiples
CURVATURES = np.geomspace(0.01, 300, 200)


class StretchLimits(NamedTuple):
    low: float
    high: float
    are_percentiles: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(-?\d*\.?\d+)(%?),(-?\d*\.?\d+)(%?)", "".join(text.split()))
        if found:
            limits = cls(float(found[1]), float(found[3]), bool(found[2] or found[4]))
            if limits.low < limits.high and (not limits.are_percentiles or 0 <= limits.low < limits.high <= 100):
                return limits
        raise ValueError(f"a stretch is two rising values such as 0,2047 or percentiles such as 2%,98%, not {text!r}")


UNSTRETCHED = StretchLimits(0, 0, False)  # for a file whose raw bands go into a mosaic, which has its own stretch


@dataclass(frozen=True)
class Stretch:
    """Each band from `low` to `high`, along an inverse hyperbolic sine.

    A linear stretch must choose between dark ground and saturated ships or roofs. This one keeps the brightest
    objects' detail and bends just enough to bring the median to a photograph's brightness.
    """

    low: np.ndarray
    high: np.ndarray
    curvature: float = 0.0
    bright_fills: tuple[np.generic, ...] = ()  # undeclared, and shown as black

    @classmethod
    def fit(cls, sample: np.ndarray, valid: np.ndarray, percentiles: StretchLimits | None) -> Self:
        """`sample` is an image (H, W, C). Percentiles that the user sets give a linear stretch."""
        if not valid.any():
            return cls(np.zeros(1), np.ones(1))
        fill = find_fill(sample, valid)
        bands = _as_floats(sample[valid if percentiles else valid & ~fill.spoilt]).T
        if percentiles:
            low, high = np.percentile(bands, percentiles[:2], 1)
        else:
            low, high, median = np.transpose([_levels(band) for band in bands])
        low = np.where(high > low, low, low - np.maximum(np.abs(low), 1))  # a flat band
        if percentiles:
            return cls(low, high)
        brightness = np.arcsinh(CURVATURES * np.mean((median - low) / (high - low))) / np.arcsinh(CURVATURES)
        curvature = float(np.interp(MEDIAN_BRIGHTNESS, brightness, CURVATURES))
        return cls(low, high, curvature, fill.bright)

    def apply(self, bands: np.ndarray) -> np.ndarray:
        """From (H, W, C) to 8 bits. What is not a number becomes black."""
        is_tabled = bands.dtype.kind in "ui" and bands.itemsize <= 2
        planes = []
        for band, values in enumerate(np.moveaxis(bands, -1, 0)):
            limits = (float(self.low[band % len(self.low)]), float(self.high[band % len(self.high)]), self.curvature)
            planes.append(_table(values.dtype, *limits).take(values) if is_tabled else _to_bytes(values, *limits))
        stretched = np.dstack(planes)
        for fill in self.bright_fills:
            stretched[(bands == fill).all(2)] = 0
        return stretched

    def __str__(self) -> str:
        ranges = ", ".join(f"{low:.5g} to {high:.5g}" for low, high in zip(self.low, self.high, strict=True))
        curve = f" with curvature {self.curvature:.3g}" if self.curvature else ""
        return f"stretched from {ranges}{curve}" + "".join(f"; {fill:.5g} is fill" for fill in self.bright_fills)


def is_featureless(sample: np.ndarray, valid: np.ndarray) -> bool:
    """Whether a sample shows only fill, or one even surface such as the sea."""
    pixels = sample[valid & ~find_fill(sample, valid).spoilt]
    return not len(pixels) or all(is_flat(np.sort(band)) for band in _as_floats(pixels).T)


def _as_floats(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).clip(-LARGEST_VALUE, LARGEST_VALUE)


def _levels(values: np.ndarray) -> tuple[float, float, float]:
    """A band's black, white and median."""
    values = believable(np.sort(values))
    low, high, median = np.percentile(values, [*DEFAULT_PERCENTILES, 50]).tolist()
    if is_flat(values):  # on an open sea even one ship counts, though a few stray pixels do not
        high = max(high, float(values[-SMALLEST_OBJECT:][0]))
    return low, high, median


def _to_bytes(values: np.ndarray, low: float, high: float, curvature: float) -> np.ndarray:
    black, white = np.float32(low), np.float32(high)
    unit = (np.fmin(np.fmax(_as_floats(values), black), white) - black) / (white - black)
    if curvature:
        unit = np.arcsinh(unit * curvature) / float(np.arcsinh(curvature))
    return (unit * 255 + 0.5).astype(np.uint8)


@lru_cache(maxsize=32)
def _table(dtype: np.dtype, *limits: float) -> np.ndarray:
    """The result for every value of a small integer type. Negative values count from the end."""
    return _to_bytes(np.arange(1 << 8 * dtype.itemsize).astype(dtype), *limits)
