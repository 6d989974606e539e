"""The one way that anything here opens an image: the pipelines, the commands and the training loaders."""

import logging
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
from PIL import ExifTags, Image
from transformers.image_utils import load_image

from .pixels import ArraySource, PixelSource, viewed_array
from .rasters import RasterSource, is_url
from .stretch import StretchLimits

PHOTO_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
PHOTO_ENDINGS = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif")
WORLD_FILE_ENDINGS = (".wld", ".jgw", ".jpgw", ".jpegw", ".pgw", ".pngw", ".bpw", ".gfw")
MAX_PIXELS_IN_MEMORY = 1 << 25
GEO_KEYS_TAG = 34735
TRAILER_BYTES = 1 << 17

# Pillow logs an error for each multispectral TIFF that it declines.
logging.getLogger("PIL.TiffImagePlugin").addHandler(logging.NullHandler())


class Opening(NamedTuple):
    """An image whose header has been read. Any thread can do the rest."""

    pixel_count: int
    finish: Callable[[], PixelSource]


def open_image(
    image: Any, bands: Sequence[int] | None = None, stretch: str | None = None, timeout: float | None = 120
) -> PixelSource:
    """`image` is a path, a URL, a Pillow image or an array. `bands` count from 1; `stretch` is "0,2047" or "2%,98%"."""
    return start_opening(image, bands, stretch, timeout).finish()


def start_opening(
    image: Any, bands: Sequence[int] | None = None, stretch: str | None = None, timeout: float | None = 120
) -> Opening:
    if isinstance(image, PixelSource):
        return _opened(image)
    limits = None if stretch is None else StretchLimits.parse(stretch)
    if isinstance(image, Image.Image):
        return _opened(ArraySource("the image", viewed_array(image), bands, limits))
    if hasattr(image, "__array__"):
        return _opened(ArraySource("the array", np.asarray(image), bands, limits))
    if not isinstance(image, str | os.PathLike):
        raise TypeError(f"an image is a path, a URL, a Pillow image or an array, not {type(image).__name__}")
    name = os.fspath(image)
    is_remote = is_url(name) or name.startswith("data:image/")
    if is_url(name) and not urlsplit(name).path.lower().endswith(PHOTO_ENDINGS):
        return _opened(RasterSource(name, name, bands, limits))
    if not is_remote and not Path(name).is_file():
        raise FileNotFoundError(f"{name}: no such file")
    with _decoding(name):
        photo = load_image(name, timeout) if is_remote else _open_photo(Path(name))
    if photo is None:
        return _opened(RasterSource(name, Path(name).resolve(), bands, limits))

    def decode() -> PixelSource:
        with _decoding(name), closing(photo):
            array = viewed_array(photo)
        return ArraySource(name, array, bands, limits)

    return Opening(photo.width * photo.height, decode)


def image_size(path: Path) -> tuple[int, int]:
    """Width and height as `open_image` gives them, without decoding a photo."""
    if photo := _open_photo(path):
        with photo:
            is_turned = _orientation(photo) > 4 and photo.format != "TIFF"  # Pillow turns a TIFF's size itself
            return (photo.height, photo.width) if is_turned else photo.size
    with RasterSource(str(path), path) as source:
        return source.width, source.height


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # decoders and HTTP clients raise many kinds
        raise OSError(f"{name[:300]}: is not a readable image, or is truncated ({error})") from error


def _opened(source: PixelSource) -> Opening:
    return Opening(source.width * source.height, lambda: source)


def _open_photo(path: Path) -> Image.Image | None:
    """None for what GDAL should read: other formats, world files, 16-bit colour, and sizes that need windows."""
    sidecars = [path.with_suffix(case) for ending in WORLD_FILE_ENDINGS for case in (ending, ending.upper())]
    if any(sidecar.exists() for sidecar in [*sidecars, Path(f"{path}.aux.xml")]):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            photo = Image.open(path, formats=PHOTO_FORMATS)
    except Exception:  # Pillow refuses in many ways; GDAL then reads the file or says what is wrong
        return None
    is_deep = any(";16B" in str(tile.args) for tile in photo.tile)
    needs_windows = photo.format == "TIFF" or photo.width * photo.height > MAX_PIXELS_IN_MEMORY
    if is_deep or (needs_windows and _orientation(photo) == 1):
        photo.close()
        return None
    return photo


def _orientation(photo: Any) -> int:
    """A PNG's tags may follow its pixels. Pillow decodes it to find them, so it is asked only if they seem to."""
    is_asked = photo.format != "PNG"
    if not is_asked:
        photo.fp.seek(max(photo.fp.seek(0, os.SEEK_END) - TRAILER_BYTES, 0))
        is_asked = re.search(rb"eXIf|profile type exif|com\.adobe\.xmp", photo.fp.read()) is not None
    tags = photo.getexif() if is_asked else Image.Image.getexif(photo)
    return 1 if GEO_KEYS_TAG in tags else tags.get(ExifTags.Base.Orientation, 1)
