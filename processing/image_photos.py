"""JPEG, 8-bit PNG, WebP, BMP and GIF. Pillow decodes them, whatever their size and whatever lies beside them."""

import logging
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import BmpImagePlugin, ExifTags, GifImagePlugin, Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from .image_locations import sidecars
from .image_pixels import Bands, PixelSource, Window, check_bands, colour_array, masked, split_channels
from .image_raster_files import RasterFile
from .image_scratch import NoRoom, Scratch
from .image_stretch import StretchLimits

# By their first bytes. `Image.open` would refuse a large scene as a decompression bomb.
PHOTO_READERS: dict[bytes, type[ImageFile]] = {
    rb"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    rb"\x89PNG": PngImagePlugin.PngImageFile,
    rb"(?s)RIFF....WEBP": WebPImagePlugin.WebPImageFile,
    rb"BM": BmpImagePlugin.BmpImageFile,
    rb"GIF8": GifImagePlugin.GifImageFile,
}
MAX_PIXELS_IN_MEMORY = 1 << 25
GEO_KEYS_TAG = 34735
TRAILER_BYTES = 1 << 17

# Pillow logs an error for each multispectral TIFF that it declines.
logging.getLogger("PIL.TiffImagePlugin").addHandler(logging.NullHandler())


def photo_reader(head: bytes) -> type[ImageFile] | None:
    return next((reader for start, reader in PHOTO_READERS.items() if re.match(start, head)), None)


def read_header(path: Path) -> ImageFile | None:
    """A photo, or a TIFF for the sake of its tags. None for other formats, and for what Pillow cannot parse."""
    # Pillow refuses in many ways; GDAL then reads the file or says what is wrong.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        with path.open("rb") as file:
            reader = photo_reader(file.read(16)) or TiffImageFile
        return reader(path)
    return None


def is_photo(header: ImageFile) -> bool:
    """Pillow would cut a 16-bit PNG's colours to 8 bits."""
    return header.format != "TIFF" and not any(";16B" in str(tile.args) for tile in header.tile)


def read_orientation(header: Any) -> int:
    """A PNG's tags may follow its pixels. Pillow decodes it to find them, so it is asked only if they seem to."""
    with suppress(Exception):  # a viewer shows a photo whose tags are damaged, too
        is_asked = header.format != "PNG" or not header.tile
        if not is_asked:
            header.fp.seek(max(header.fp.seek(0, os.SEEK_END) - TRAILER_BYTES, 0))
            is_asked = re.search(rb"eXIf|profile type exif|com\.adobe\.xmp", header.fp.read()) is not None
        tags = header.getexif() if is_asked else Image.Image.getexif(header)
        return 1 if GEO_KEYS_TAG in tags else tags.get(ExifTags.Base.Orientation, 1)
    return 1


class PhotoSource(PixelSource):
    """A photo as it is stored. It has no pixels until `decode`, which any thread may call."""

    def __init__(self, name: str, photo: ImageFile, location: str | os.PathLike[str]) -> None:
        super().__init__(name, photo.width, photo.height)
        self.photo: Any = photo
        self.location = location  # a download lives as long as this does
        self.scratch: Scratch | None = None
        self.mask_file: RasterFile | None = None
        self.nodata: float | None = None
        if sidecars(Path(location)):
            try:
                self._read_sidecars(RasterFile(name, location, lenient=True))
            except OSError:
                self.note("the files beside it cannot be read, so it has no place on the map")

    def _read_sidecars(self, file: RasterFile) -> None:
        self.georeference = file.georeference(self.note)
        self.nodata = file.dataset.nodata
        if self.nodata is not None and self.photo.mode == "P":  # an index, which Pillow can make transparent
            self.photo.info.setdefault("transparency", int(self.nodata))
        if self.photo.has_transparency_data:
            self.nodata = None
        if file.has_mask(1):
            self.mask_file = file
        else:
            file.close()

    def decode(self, bands: Sequence[int] | None, stretch: StretchLimits | None) -> None:
        if self.width * self.height > MAX_PIXELS_IN_MEMORY:
            self._move_to_scratch()
        try:
            with self.photo, _watched(self.photo, self._release):  # closes the file, and keeps the pixels
                self.photo.load()
        except Exception as error:  # decoders raise many kinds
            raise OSError(f"{self.name}: is not a readable image, or is truncated ({error})") from error
        corner = colour_array(self.photo.crop((0, 0, 1, 1)))
        self.bands = check_bands(self.name, bands, corner.shape[2])
        self.choose_stretch(corner.dtype, stretch)

    def close(self) -> None:
        if self.mask_file:
            self.mask_file.close()
        if self.scratch:
            self.photo, self.scratch = None, None

    def read(self, window: Window) -> Image.Image:
        is_changed = self.bands or self.stretch or self.mask_file or self.nodata is not None
        if is_changed or self.photo.mode != "RGB" or self.photo.has_transparency_data:
            return super().read(window)
        return self._crop(window)

    def read_bands(self, window: Window) -> Bands:
        bands, opaque = split_channels(colour_array(self._crop(window)), self.bands)
        masks = [] if opaque is None else [opaque]
        masks += [self.mask_file.read_mask(1, window)] if self.mask_file else []
        return masked(bands, masks, None if self.nodata is None else (bands != self.nodata).any(2))

    def _crop(self, window: Window) -> Image.Image:
        image = self.photo.crop(window)
        image.info = {key: value for key, value in image.info.items() if key == "transparency"}
        self._release()
        return image

    def _move_to_scratch(self) -> None:
        """Have Pillow decode into a temporary file, in the way that it maps uncompressed files."""
        depth = 1 if self.photo.mode in ("L", "P") else 4
        try:
            self.scratch = Scratch((self.height, self.width, depth), np.dtype(np.uint8))
        except NoRoom as error:
            self.photo.close()
            raise OSError(f"{self.name}: {error}") from error
        layout = (self.photo.mode, self.width * depth, 1)
        self.photo.im = Image.core.map_buffer(self.scratch.array, self.photo.size, "raw", 0, layout)

    def _release(self) -> None:
        if self.scratch:
            self.scratch.release()


@contextmanager
def _watched(photo: Any, on_read: Callable[[], None]) -> Iterator[None]:
    """Hear of each read that decoding makes. A short file fails even where a program has told Pillow to pad it."""

    def load_read(size: int) -> bytes:
        on_read()
        if data := type(photo).load_read(photo, size) if photo.format == "PNG" else photo.fp.read(size):
            return data
        raise OSError("its pixels end early")

    photo.load_read = load_read
    try:
        yield
    finally:
        del photo.load_read
