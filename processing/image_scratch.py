"""Working copies of pixels, which save reading a large scene more than once."""

import math
import mmap
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from .image_pixels import PIXELS_AT_ONCE, Bands, PixelSource, Window, resize
from .scene_tiling import own_parts

MOST_BYTES_IN_MEMORY = 64 << 20


class NoRoom(Exception):
    def __init__(self, size: int) -> None:
        super().__init__(f"decoding it needs {2 * size / 1e9:.3g} GB free in the temporary folder, which TMPDIR sets")


class Scratch:
    """An array (H, W, C) of zeros. A large one is a nameless temporary file, so it takes no memory."""

    def __init__(self, shape: tuple[int, int, int], dtype: np.dtype) -> None:
        size = math.prod(shape) * dtype.itemsize
        try:
            self.map = _map_new_file(size) if size > MOST_BYTES_IN_MEMORY else None
        except OSError as error:
            raise NoRoom(size) from error
        self.array = np.zeros(shape, dtype) if self.map is None else np.frombuffer(self.map, dtype).reshape(shape)

    def read(self, window: Window) -> np.ndarray:
        values = self.array[window[1] : window[3], window[0] : window[2]].copy()
        self.release()
        return values

    def write(self, left: int, top: int, values: np.ndarray) -> None:
        self.array[top : top + values.shape[0], left : left + values.shape[1]] = values
        self.release()

    def release(self) -> None:
        """Hand the pages in use back to the system. The file keeps their values."""
        if self.map is not None and hasattr(mmap, "MADV_DONTNEED"):
            self.map.madvise(mmap.MADV_DONTNEED)


def _map_new_file(size: int) -> mmap.mmap:
    if size > shutil.disk_usage(tempfile.gettempdir()).free / 2:
        raise NoRoom(size)
    with tempfile.TemporaryFile() as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # a mapped file that meets a full disk ends the process
            os.posix_fallocate(file.fileno(), 0, size)
        return mmap.mmap(file.fileno(), size)


class DecodedRows:
    """The pixels of a file that can only be decoded in whole rows. Each row is decoded once, when first needed."""

    def __init__(
        self,
        decode: Callable[[Window], Bands],
        shape: tuple[int, int, int],
        dtype: np.dtype,
        block_height: int,
        can_seek: bool,
    ) -> None:
        self.decode = decode
        self.can_seek = can_seek
        self.lock = threading.Lock()
        self.height, self.width, _ = shape
        self.strip_height = max(PIXELS_AT_ONCE // self.width // block_height, 1) * block_height
        self.decoded: set[int] = set()
        self.bands = Scratch(shape, dtype)
        is_masked = decode((0, 0, 1, 1))[1] is not None
        self.valid = Scratch((self.height, self.width, 1), np.dtype(bool)) if is_masked else None

    def read(self, window: Window) -> Bands:
        with self.lock:
            first = window[1] // self.strip_height if self.can_seek else len(self.decoded)
            for strip in range(first, math.ceil(window[3] / self.strip_height)):
                if strip not in self.decoded:
                    self._decode_strip(strip)
        return self.bands.read(window), None if self.valid is None else self.valid.read(window)[..., 0]

    def _decode_strip(self, strip: int) -> None:
        top = strip * self.strip_height
        bands, valid = self.decode((0, top, self.width, min(top + self.strip_height, self.height)))
        self.bands.write(0, top, bands)
        if self.valid is not None and valid is not None:
            self.valid.write(0, top, valid[..., None])
        self.decoded.add(strip)


class ReducedCopy(PixelSource):
    """An image at a smaller size, put together from its tiles as they pass.

    Tiles that did not pass, such as those of another process, are fetched with `read_tile` when they are needed.
    """

    def __init__(
        self, name: str, size: tuple[int, int], tiles: Sequence[Window], read_tile: Callable[[Window], Image.Image]
    ) -> None:
        super().__init__(name, *size)
        self.pixels = Scratch((self.height, self.width, 4), np.dtype(np.uint8))
        self.steps = np.tile(np.divide(tiles[-1][2:], size), 2)
        self.missing = dict(zip(tiles, own_parts(tiles), strict=True))
        self.spans = [np.unique([tile[axis::2] for tile in tiles], axis=0) for axis in (0, 1)]
        self.read_tile = read_tile

    def add(self, tile: Window, image: Image.Image) -> None:
        if (part := self.missing.get(tile)) is None:
            return
        window = left, top, right, bottom = np.round(part / self.steps).astype(int).tolist()
        if left < right and top < bottom:
            box = (window * self.steps - tile[:2] * 2).clip(0, image.size * 2)
            reduced = resize(image, (right - left, bottom - top), tuple(box.tolist()))
            self.pixels.write(left, top, np.asarray(reduced.convert("RGBA")))
        self.missing.pop(tile, None)  # last, since another thread may be about to read these pixels

    def read_bands(self, window: Window) -> Bands:
        for tile in self._tiles_under(window):
            if tile in self.missing:
                self.add(tile, self.read_tile(tile))
        pixels = self.pixels.read(window)
        return pixels[..., :3], pixels[..., 3] > 0

    def _tiles_under(self, window: Window) -> list[Window]:
        starts, ends = np.multiply(window, self.steps).reshape(2, 2)
        columns, rows = (
            spans[(spans[:, 0] <= end) & (spans[:, 1] >= start)].tolist()
            for spans, start, end in zip(self.spans, starts, ends, strict=True)
        )
        return [(left, top, right, bottom) for top, bottom in rows for left, right in columns]
