"""The one way that anything here opens an image: the pipelines, the commands and the training loaders."""

import base64
import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .image_downloads import fetch, with_retries
from .image_georeference import Georeference
from .image_locations import TemporaryPath, is_url, public_name, sidecars, with_sidecars
from .image_photos import PhotoSource, is_photo, photo_reader, read_header, read_orientation
from .image_pixels import ArraySource, PixelSource, is_source, viewed_array
from .image_raster_files import RasterFile
from .image_rasters import RasterSource
from .image_stretch import StretchLimits
from .image_turning import turned, turned_size

PHOTO_ENDINGS = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif")


class Opening(NamedTuple):
    """An image whose header has been read. Any thread can do the rest."""

    pixel_count: int
    finish: Callable[[], PixelSource]


class Header(NamedTuple):
    """What is known of an image before its pixels are read. Sizes and places are as `open_image` gives them."""

    size: tuple[int, int]
    georeference: Georeference | None = None
    dtype: str = "uint8"
    is_grey: bool = False
    tags: dict[str, str] = {}
    is_photo: bool = True  # and so is decoded whole


def open_image(
    image: Any, bands: Sequence[int] | None = None, stretch: str | None = None, timeout: float | None = 120
) -> PixelSource:
    """`image` is a path, a URL, a Pillow image or an array. `bands` count from 1; `stretch` is "0,2047" or "2%,98%"."""
    return start_opening(image, bands, stretch, timeout).finish()


def start_opening(
    image: Any,
    bands: Sequence[int] | None = None,
    stretch: str | StretchLimits | None = None,
    timeout: float | None = 120,
) -> Opening:
    if is_source(image):
        return _opened(image)
    limits = stretch if stretch is None or isinstance(stretch, StretchLimits) else StretchLimits.parse(stretch)
    if isinstance(image, Image.Image):
        return _opened(ArraySource("the image", viewed_array(image), bands, limits))
    if hasattr(image, "__array__"):
        return _opened(ArraySource("the array", np.asarray(image), bands, limits))
    if not isinstance(image, str | os.PathLike):
        raise TypeError(f"an image is a path, a URL, a Pillow image or an array, not {type(image).__name__}")
    name, location = public_name(os.fspath(image)), _locate(os.fspath(image), timeout)
    header = None if isinstance(location, str) else read_header(Path(location))
    if header is None or not is_photo(header):
        orientation = _last_orientation(header)
        return _opened(turned(RasterSource(RasterFile(name, location, timeout), bands, limits), orientation))
    source = PhotoSource(name, header, location)

    def decode() -> PixelSource:
        source.decode(bands, limits)
        return turned(source, read_orientation(header))

    return Opening(source.width * source.height, decode)


def image_size(path: Path) -> tuple[int, int]:
    """Width and height as `open_image` gives them, without decoding."""
    header = read_header(path)
    if header is not None and is_photo(header):
        return turned_size(header.size, _last_orientation(header))
    orientation = _last_orientation(header)
    with closing(RasterFile(public_name(str(path)), path.absolute())) as file:
        return turned_size((file.dataset.width, file.dataset.height), orientation)


def survey_image(image: str, timeout: float | None = 120) -> Header:
    name, location = public_name(image), _locate(image, timeout)
    header = None if isinstance(location, str) else read_header(Path(location))
    photo_size = header.size if header is not None and is_photo(header) else None
    orientation = _last_orientation(header)
    if photo_size:
        if sidecars(Path(location)):
            with suppress(OSError):  # opening the photo says what is wrong with them
                found = _survey_raster(RasterFile(name, location, lenient=True), orientation)
                return Header(found.size, found.georeference, tags=found.tags)
        return Header(turned_size(photo_size, orientation))
    return _survey_raster(RasterFile(name, location, timeout), orientation)


def _survey_raster(file: RasterFile, orientation: int) -> Header:
    with closing(file):
        dataset = file.dataset
        stored = PixelSource(file.name, dataset.width, dataset.height)
        stored.georeference = file.georeference(stored.note) if dataset.count else None
        source, tags = turned(stored, orientation), file.tags()
        has_palette = not dataset.count or dataset.colorinterp[0].name == "palette"
        dtype, is_grey = ("uint8", False) if has_palette else (dataset.dtypes[0], dataset.count < 3)
        return Header((source.width, source.height), source.georeference, dtype, is_grey, tags, is_photo=False)


def _opened(source: PixelSource) -> Opening:
    return Opening(source.width * source.height, lambda: source)


def _last_orientation(header: Image.Image | None) -> int:
    """Closes the header."""
    if header is None:
        return 1
    with closing(header):
        return read_orientation(header)


def _locate(given: str, timeout: float | None) -> str | os.PathLike[str]:
    """A file on this machine, or the URL of a raster that can be read in parts."""
    name = public_name(given)
    if given.startswith("data:image/"):
        return _embedded(name, given)
    if not is_url(given):
        if not os.path.isfile(given):  # noqa: PTH113 (Path's raises if a name is too long)
            raise FileNotFoundError(f"{name[:1000]}: no such file")
        return with_sidecars(Path(given))
    scheme, _, rest = given.partition("://")
    if scheme.lower() not in ("http", "https"):
        remedy = "give a path, or the file's https:// address; a signed one, as from `aws s3 presign`, works too"
        raise ValueError(f"{name}: {scheme}:// is not read; {remedy}")
    url = f"{scheme.lower()}://{rest.partition('#')[0]}".replace(" ", "%20")
    answer = with_retries(partial(fetch, url, timeout, head_only=not name.lower().endswith(PHOTO_ENDINGS)))
    if isinstance(answer, bytes) and photo_reader(answer):
        answer = with_retries(partial(fetch, url, timeout))
    return url if isinstance(answer, bytes) else answer


def _embedded(name: str, url: str) -> TemporaryPath:
    file = TemporaryPath()
    try:
        file.path.write_bytes(base64.b64decode(url.partition(",")[2]))
    except ValueError as error:
        raise OSError(f"{name}: is not a readable image, or is truncated ({error})") from error
    return file
