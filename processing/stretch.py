"""From a sensor's values to 8 bits."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

DEFAULT_PERCENTILES = (0.1, 99.999)
MEDIAN_BRIGHTNESS = 0.4
FILL_SHARE = 0.0005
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


@dataclass(frozen=True)
class Stretch:
    """Each band from `low` to `high`, along an inverse hyperbolic sine.

    A linear stretch must choose between dark ground and saturated ships or roofs. This one keeps the brightest
    objects' detail and bends just enough to bring the median to a photograph's brightness.
    """

    low: np.ndarray
    high: np.ndarray
    curvature: float = 0.0

    @classmethod
    def fit(cls, samples: np.ndarray, limits: StretchLimits | None) -> Self:
        """`samples` (N, C) are valid pixels. Limits that the user sets give a linear stretch."""
        if not len(samples):
            return cls(np.zeros(1), np.ones(1))
        if limits is not None and not limits.are_percentiles:
            return cls(np.array([limits.low]), np.array([limits.high]))
        # Many products fill their margins with 0 or -9999 and do not declare it.
        is_fill = (samples == samples.min()).all(1)
        samples = samples[~is_fill] if limits is None and FILL_SHARE < is_fill.mean() < 1 else samples
        low, high, median = np.percentile(samples.astype(np.float32), [*(limits or DEFAULT_PERCENTILES)[:2], 50], 0)
        low = np.where(high > low, low, low - np.maximum(np.abs(low), 1))  # a flat band
        if limits is not None:
            return cls(low, high)
        brightness = np.arcsinh(CURVATURES * np.mean((median - low) / (high - low))) / np.arcsinh(CURVATURES)
        return cls(low, high, float(np.interp(MEDIAN_BRIGHTNESS, brightness, CURVATURES)))

    def apply(self, bands: np.ndarray) -> np.ndarray:
        """From (H, W, C) to 8 bits. What is not a number becomes black."""
        is_tabled = bands.dtype.kind in "ui" and bands.itemsize <= 2
        planes = []
        for band, values in enumerate(np.moveaxis(bands, -1, 0)):
            limits = (float(self.low[band % len(self.low)]), float(self.high[band % len(self.high)]), self.curvature)
            planes.append(_table(values.dtype, *limits).take(values) if is_tabled else _to_bytes(values, *limits))
        return np.dstack(planes)

    def __str__(self) -> str:
        ranges = ", ".join(f"{low:.5g} to {high:.5g}" for low, high in zip(self.low, self.high, strict=True))
        return f"stretched from {ranges}" + (f" with curvature {self.curvature:.3g}" if self.curvature else "")


def _to_bytes(values: np.ndarray, low: float, high: float, curvature: float) -> np.ndarray:
    black, white = np.float32(low), np.float32(high)
    unit = (np.fmin(np.fmax(values.astype(np.float32), black), white) - black) / (white - black)
    if curvature:
        unit = np.arcsinh(unit * curvature) / float(np.arcsinh(curvature))
    return (unit * 255 + 0.5).astype(np.uint8)


@lru_cache(maxsize=32)
def _table(dtype: np.dtype, *limits: float) -> np.ndarray:
    """The result for every value of a small integer type. Negative values count from the end."""
    return _to_bytes(np.arange(1 << 8 * dtype.itemsize).astype(dtype), *limits)
