"""The input files as their headers describe them, and reading one onto another grid."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePath
from typing import Any

import numpy as np
import shapely

from skyground.processing import (
    PHOTO_ENDINGS,
    UNSTRETCHED,
    Bands,
    Georeference,
    PixelSource,
    is_url,
    public_name,
    start_opening,
    survey_image,
)
from skyground.scene.grids import Grid

MOST_OPEN, FEWEST_OPEN = 96, 4
MOST_DECODED_PIXELS = 1 << 26  # of the open photos together
DATE_TAGS = ("ACQUISITIONDATETIME", "ACQUISITION_DATE", "TIFFTAG_DATETIME")
DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)([-:_]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])(?!\d)")
_reading_headers = threading.Lock()  # Python's warning filters, which that changes, are not safe for threads


@dataclass(frozen=True, slots=True)
class Sheet:
    """One input. Until it is surveyed, only its name and location are known."""

    name: str
    location: str = field(repr=False)  # may hold a token
    pixel_count: int = 0
    grid: Grid | None = None
    resolution: float = 0.0  # metres a pixel
    values: tuple[str, bool] = ("uint8", False)  # their type, and whether there is only one band
    date: str = ""
    is_photo: bool = False

    @property
    def place(self) -> Grid:
        if self.grid is None:
            raise ValueError(f"{self.name}: has no usable CRS and geotransform, so an area cannot be laid on it")
        return self.grid


def survey(name: str, location: str) -> Sheet:
    if is_url(location) and public_name(location).lower().endswith(PHOTO_ENDINGS):
        return Sheet(name, location)  # it would be downloaded whole, and has no place on the map
    header = survey_image(location)
    (width, height), place = header.size, header.georeference
    if place is None:
        return Sheet(name, location, width * height)
    grid = Grid(width, height, Georeference(place.transform, _shared_crs(place.crs.to_wkt(version="WKT2_2019"))))
    texts = [*(header.tags.get(tag, "") for tag in DATE_TAGS[:-1]), PurePath(name).name]
    texts.append(header.tags.get(DATE_TAGS[-1], ""))  # last, since it is often only the day of an export
    date = next((f"{found[1]}-{found[3]}-{found[4]}" for found in map(DATE.search, texts) if found), "")
    resolution, values = place.resolution(width, height) or 0.0, (header.dtype, header.is_grey)
    return Sheet(name, location, width * height, grid, resolution, values, date, header.is_photo)


@lru_cache(maxsize=256)
def _shared_crs(wkt: str) -> Any:
    """One object for all the files in a system: each is large, and comparing two is slow."""
    from rasterio.crs import CRS

    return CRS.from_wkt(wkt)


@dataclass
class _Opened:
    sheet: Sheet
    lock: threading.Lock = field(default_factory=threading.Lock)
    source: PixelSource | None = None
    users: int = 0


class OpenSheets:
    """The few files that were used last, unstretched. Any thread may read them."""

    def __init__(self, bands: Sequence[int] | None) -> None:
        self.bands, self.lock = bands, threading.Lock()
        self.recent: dict[str, _Opened] = {}  # the latest last
        self.unopened: dict[str, str] = {}  # why, so that no file is tried again for each of its tiles

    @contextmanager
    def use(self, sheet: Sheet) -> Iterator[PixelSource]:
        with self.lock:
            is_new = sheet.name not in self.recent
            self.recent[sheet.name] = opened = self.recent.pop(sheet.name, None) or _Opened(sheet)
            opened.users += 1
            if is_new:
                self._close_spare()
        try:
            with opened.lock:
                opened.source = opened.source or self._open(sheet)
            yield opened.source
        finally:
            with self.lock:
                opened.users -= 1

    def close(self) -> None:
        with self.lock:
            for name in list(self.recent):
                self._close(name)

    def _open(self, sheet: Sheet) -> PixelSource:
        if sheet.name in self.unopened:
            raise OSError(self.unopened[sheet.name])
        try:
            with _reading_headers:
                opening = start_opening(sheet.location, self.bands, UNSTRETCHED)
            if opening.pixel_count != sheet.pixel_count:
                opening.finish().close()
                raise OSError(f"{sheet.name}: has changed since the search began")
            return opening.finish()
        except (OSError, ValueError) as error:
            self.unopened[sheet.name] = str(error)
            raise

    def _close_spare(self) -> None:
        for name in [name for name, opened in self.recent.items() if not opened.users]:
            decoded = sum(opened.sheet.pixel_count for opened in self.recent.values() if opened.sheet.is_photo)
            if len(self.recent) <= (MOST_OPEN if decoded <= MOST_DECODED_PIXELS else FEWEST_OPEN):
                return
            self._close(name)

    def _close(self, name: str) -> None:
        if source := self.recent.pop(name).source:
            source.close()


def read_warped(source: PixelSource, own: Grid, target: Grid) -> Bands | None:
    """A source's raw bands resampled onto another grid, or None if it does not reach there."""
    from rasterio import warp

    outline = target.outline_on(own)
    left, top, right, bottom = outline.bounds
    if (corner := target.corner_of(outline)) and shapely.box(0, 0, own.width, own.height).contains(
        outline.buffer(-0.5)
    ):
        return source.read_finite((*corner, corner[0] + target.width, corner[1] + target.height))
    reach = 2 + max((right - left) / target.width, (bottom - top) / target.height)  # of the filter
    low = np.floor(np.subtract((left, top), reach)).clip(0).astype(int).tolist()
    high = np.minimum(np.ceil(np.add((right, bottom), reach)), (own.width, own.height)).astype(int).tolist()
    if high[0] <= low[0] or high[1] <= low[1]:
        return None
    window = (low[0], low[1], high[0], high[1])
    bands, valid = source.read_finite(window)
    # Black may be a margin that nobody declared, and must not darken the data beside it. The last plane is the mask.
    planes = np.ones((bands.shape[2] + 1, *bands.shape[:2]), np.result_type(bands.dtype, np.float32))
    planes[:-1] = np.moveaxis(bands, -1, 0)
    planes[:-1, is_all(bands, 0)] = np.nan
    if valid is not None:
        planes[:, ~valid] = np.nan
    warped = np.full((len(planes), target.height, target.width), np.nan, planes.dtype)
    warp.reproject(
        planes,
        warped,
        src_transform=own.cropped(window).georeference.transform,
        src_crs=own.crs,
        dst_transform=target.georeference.transform,
        dst_crs=target.crs,
        src_nodata=np.nan,
        dst_nodata=np.nan,
        resampling=warp.Resampling.bilinear,
        UNIFIED_SRC_NODATA="NO",
    )
    values = np.nan_to_num(np.moveaxis(warped[:-1], 0, -1))
    return (values if bands.dtype.kind == "f" else values.round()).astype(bands.dtype), ~np.isnan(warped[-1])


def is_blank(bands: np.ndarray) -> np.ndarray:
    """Pure black or white, which is often a margin that nobody declared."""
    is_white = is_all(bands, np.iinfo(bands.dtype).max) if bands.dtype.kind in "ui" else False
    return is_all(bands, 0) | is_white


def is_all(bands: np.ndarray, value: int) -> np.ndarray:
    """Band by band, which is several times quicker than reducing the last axis."""
    return np.logical_and.reduce([band == value for band in np.moveaxis(bands, -1, 0)])
