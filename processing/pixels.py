"""Sources of pixels, read window by window as 8-bit RGB."""

import math
from typing import Protocol

import numpy as np
from PIL import Image

Window = tuple[int, int, int, int]  # left, top, right, bottom
STRIP_PIXELS = 1 << 22


class PixelSource(Protocol):
    height: int
    width: int
    ground_resolution: float | None  # metres a pixel

    def read(self, window: Window) -> Image.Image:
        """RGB, or RGBA whose alpha is 0 where there is no data and 255 elsewhere."""


class ImageSource:
    def __init__(self, image: Image.Image) -> None:
        self.image = image
        self.width, self.height = image.size
        self.ground_resolution: float | None = None

    def read(self, window: Window) -> Image.Image:
        return self.image.crop(window)


def read_resized(source: PixelSource, area: tuple[float, float, float, float], size: tuple[int, int]) -> Image.Image:
    left, top, right, bottom = area
    margin = math.ceil(max((right - left) / size[0], (bottom - top) / size[1], 1)) + 1
    x, y = max(int(left) - margin, 0), max(int(top) - margin, 0)
    window = (x, y, min(math.ceil(right) + margin, source.width), min(math.ceil(bottom) + margin, source.height))
    box = (left - x, top - y, min(right, source.width) - x, min(bottom, source.height) - y)
    return source.read(window).resize(size, Image.Resampling.BILINEAR, box)
