"""A file that GDAL has open. Each read gives the file's own values, or an error that names it."""

import logging
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from .image_downloads import PassingError, fetch, with_retries
from .image_georeference import Georeference
from .image_locations import TemporaryPath, is_url, sidecars
from .image_pixels import Window

Result = TypeVar("Result")
CACHE_BYTES = 96 << 20  # by default GDAL fills 5% of the machine's memory
GDAL_OPTIONS = {
    "GDAL_CACHEMAX": CACHE_BYTES,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # or a truncated JPEG reads as grey
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # likewise
    "GDAL_NUM_THREADS": "ALL_CPUS",  # to decompress a window's blocks
    "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/",  # or a failed request is remembered, and no retry helps
}
# With threads, GDAL takes a failed request for black pixels. These formats never refer to a server.
THREADED_ENDINGS = (".tif", ".tiff", ".jp2")

if hasattr(os, "register_at_fork"):  # a forked process would wait for threads that it does not have
    os.register_at_fork(after_in_child=lambda: GDAL_OPTIONS.update(GDAL_NUM_THREADS="1"))


_reading = threading.local()


def _may_be_logged(record: logging.LogRecord) -> bool:
    is_url_read = getattr(_reading, "is_url", None)
    return is_url_read is None or not (is_url_read or "://" in record.getMessage())


for _logger in ("rasterio._env", "rasterio._err"):
    logging.getLogger(_logger).addFilter(_may_be_logged)


@contextmanager
def _unlogged_urls(is_url_read: bool) -> Iterator[None]:
    """GDAL's warnings quote a URL with its signature. Those of other threads and libraries pass."""
    _reading.is_url = is_url_read
    try:
        yield
    finally:
        _reading.is_url = None


class RasterFile:
    """`location` is a URL or an absolute path. A `lenient` file is opened for its tags, and not for its pixels."""

    def __init__(
        self, name: str, location: str | os.PathLike[str], timeout: float | None = 120, lenient: bool = False
    ) -> None:
        try:
            import rasterio
        except ImportError as error:  # the `try` keeps rasterio optional for users of the Hub
            raise ImportError(f"{name}: reading this kind of file needs rasterio: pip install rasterio") from error
        self.rasterio, self.name, self.timeout = rasterio, name, timeout
        self.url = location if isinstance(location, str) else None
        is_undecoded = not self.url and re.search("[\ud800-\udfff]", os.fspath(location))  # rasterio takes only UTF-8
        self.location = TemporaryPath.linked_to(Path(location)) if is_undecoded else location
        self.options: dict[str, Any] = {"GDAL_HTTP_TIMEOUT": int(np.ceil(timeout or 0))}
        if self.url:
            self.options["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"
        if self.url or not os.fspath(location).lower().endswith(THREADED_ENDINGS):
            self.options["GDAL_NUM_THREADS"] = "1"
        if lenient:
            self.options["GDAL_ERROR_ON_LIBJPEG_WARNING"] = False
        self.lock = threading.Lock()  # a GDAL dataset serves one thread at a time
        self.dataset: Any = None
        self.lost: str | None = None  # why the server was given up
        self._use(lambda dataset: None)

    def close(self) -> None:
        with self.lock:  # after an error, a reader thread may still be at work
            self.lost = f"{self.name}: is closed"
            self._close_dataset()

    def read(self, bands: Sequence[int], window: Window) -> np.ndarray:
        """(H, W, C)"""
        return np.moveaxis(self._use(lambda dataset: dataset.read(bands, window=_ranges(window))), 0, -1)

    def has_mask(self, band: int) -> bool:
        """Whether there is a mask band, apart from alpha and nodata."""
        return self._use(lambda dataset: [flag.name for flag in dataset.mask_flag_enums[band - 1]]) == ["per_dataset"]

    def read_mask(self, band: int, window: Window) -> np.ndarray:
        return self._use(lambda dataset: dataset.read_masks(band, window=_ranges(window))) != 0

    def tags(self) -> dict[str, str]:
        """Its own, and those that GDAL takes from a satellite's files beside it."""
        with suppress(UnicodeError):
            return self._use(lambda dataset: {**dataset.tags(), **dataset.tags(ns="IMAGERY")})
        return {}

    def georeference(self, note: Callable[[str], None]) -> Georeference | None:
        transform, crs, size = self._use(lambda dataset: (dataset.transform, dataset.crs, dataset.shape[::-1]))
        if transform.is_identity:
            return None
        crs = crs or self._read_prj(note)
        georeference = Georeference(transform, crs)
        return georeference if crs and georeference.resolution(*size) else None

    def _read_prj(self, note: Callable[[str], None]) -> Any:
        """A world file names no CRS. GIS programs put it in a .prj, which GDAL does not look for."""
        for path in () if self.url else sidecars(Path(self.location)):
            if path.suffix.lower() == ".prj":
                try:
                    with self.rasterio.Env():
                        return self.rasterio.CRS.from_wkt(path.read_text("utf-8-sig", "replace"))
                except (OSError, ValueError):
                    note("its .prj file cannot be read as WKT, so it has no CRS")
        return None

    def _use(self, action: Callable[[Any], Result]) -> Result:
        with self.lock:
            if self.lost:
                raise OSError(self.lost)
            try:
                return with_retries(lambda: self._attempt(action))
            except OSError as error:
                if self.dataset is None or self.dataset.closed:  # so that the waiting reads do not each try again
                    self.lost = str(error)
                raise

    def _attempt(self, action: Callable[[Any], Result]) -> Result:
        with self.rasterio.Env(**{**GDAL_OPTIONS, **self.options}), _unlogged_urls(bool(self.url)):
            try:
                if self.dataset is None or self.dataset.closed:
                    self._open_dataset()
                return action(self.dataset)
            except self.rasterio.errors.RasterioError as error:
                if not self._is_remote():
                    self._forget_blocks()
                    cause = error.__cause__ or error
                    raise OSError(f"{self.name}: is not a readable image, or is truncated ({cause})") from error
        # From here on GDAL's words are left out: they may quote a signed URL.
        self._close_dataset()
        self.options["CPL_VSIL_CURL_USE_HEAD"] = False  # a signature may hold for GET alone
        if self.url:
            fetch(self.url, self.timeout, head_only=True)  # raises if the server says why
        raise PassingError(f"{self.name}: is not a readable image, is truncated, or its server fails")

    def _open_dataset(self) -> None:
        with warnings.catch_warnings(action="ignore", category=self.rasterio.errors.NotGeoreferencedWarning):
            self.dataset = self.rasterio.open(f"/vsicurl/{self.url}" if self.url else Path(self.location))

    def _forget_blocks(self) -> None:
        """After a failed read with threads, GDAL's cache holds unfilled blocks, and the next read would return them."""
        self._close_dataset()
        with suppress(self.rasterio.errors.RasterioError):
            self._open_dataset()

    def _close_dataset(self) -> None:
        if self.dataset is not None:
            self.dataset.close()

    def _is_remote(self) -> bool:
        """A VRT on disk may take its pixels from servers."""
        if self.url or self.dataset is None:
            return bool(self.url)
        return self.dataset.closed or any(is_url(part) or part.startswith("/vsi") for part in self.dataset.files)


def _ranges(window: Window) -> tuple[tuple[int, int], tuple[int, int]]:
    return (window[1], window[3]), (window[0], window[2])
