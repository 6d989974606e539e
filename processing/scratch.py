"""Working copies of pixels, which save reading a large scene more than once."""

import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence

import numpy as np
from PIL import Image

from .pixels import PixelSource, Window, resize
from .tiling import own_parts

MOST_BYTES_IN_MEMORY = 64 << 20


class NoRoom(Exception):
    """The temporary folder cannot spare the space."""


class Scratch:
    """An array (H, W, C) of zeros. A large one is a nameless temporary file, so it takes no memory."""

    def __init__(self, shape: tuple[int, int, int], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype
        size = math.prod(shape) * dtype.itemsize
        self.array = np.zeros(shape, dtype) if size <= MOST_BYTES_IN_MEMORY else None
        if self.array is None:
            try:
                self._make_file(size)
            except OSError as error:
                raise NoRoom from error

    def _make_file(self, size: int) -> None:
        if size > shutil.disk_usage(tempfile.gettempdir()).free / 2:
            raise NoRoom
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # a mapped file that meets a full disk ends the process
            os.posix_fallocate(self.file.fileno(), 0, size)

    def __getitem__(self, window: Window) -> np.ndarray:
        """A view to read or write. The file's pages count as this process's memory only while it lives."""
        left, top, right, bottom = window
        if self.array is not None:
            return self.array[top:bottom, left:right]
        offset = top * math.prod(self.shape[1:]) * self.dtype.itemsize
        return np.memmap(self.file, self.dtype, "r+", offset, (bottom - top, *self.shape[1:]))[:, left:right]


class ReducedCopy(PixelSource):
    """An image at a smaller size, put together from its tiles as they pass."""

    def __init__(self, name: str, size: tuple[int, int], tiles: Sequence[Window]) -> None:
        super().__init__(name, *size)
        self.pixels = Scratch((self.height, self.width, 4), np.dtype(np.uint8))
        self.steps = np.tile(np.divide(tiles[-1][2:], size), 2)
        self.missing = dict(zip(tiles, own_parts(tiles), strict=True))

    def add(self, tile: Window, image: Image.Image) -> None:
        if (part := self.missing.pop(tile, None)) is None:
            return
        window = left, top, right, bottom = np.round(part / self.steps).astype(int).tolist()
        if left < right and top < bottom:
            box = (window * self.steps - tile[:2] * 2).clip(0, image.size * 2)
            reduced = resize(image, (right - left, bottom - top), tuple(box.tolist()))
            self.pixels[left, top, right, bottom][:] = np.asarray(reduced.convert("RGBA"))

    def read_bands(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        pixels = np.array(self.pixels[window])
        return pixels[..., :3], pixels[..., 3] > 0
