"""GeoTIFF, JPEG 2000, VRT and whatever else GDAL reads, from disk or over HTTP, one window at a time."""

import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .georeference import Georeference
from .pixels import PixelSource, Window, check_bands
from .stretch import StretchLimits

GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 96 << 20,  # by default GDAL fills 5% of the machine's memory
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # or a truncated JPEG reads as grey
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # likewise
    "GDAL_HTTP_TIMEOUT": 120,
    "GDAL_NUM_THREADS": "ALL_CPUS",  # to decompress a window's blocks
}
if hasattr(os, "register_at_fork"):  # a forked process would wait for threads that it does not have
    os.register_at_fork(after_in_child=lambda: GDAL_OPTIONS.update(GDAL_NUM_THREADS="1"))


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


@contextmanager
def _gdal(name: str) -> Iterator[Any]:
    try:
        import rasterio
    except ImportError as error:  # the `try` keeps rasterio optional for users of the Hub
        raise ImportError(f"{name}: reading this kind of file needs rasterio: pip install rasterio") from error
    remote = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"} if is_url(name) else {}
    try:
        with rasterio.Env(**GDAL_OPTIONS, **remote):
            yield rasterio
    except rasterio.errors.RasterioError as error:
        raise OSError(f"{name}: is not a readable image, or is truncated ({error.__cause__ or error})") from error


class RasterSource(PixelSource):
    def __init__(
        self, name: str, location: Any, bands: Sequence[int] | None = None, stretch: StretchLimits | None = None
    ) -> None:
        self.lock = threading.Lock()  # a GDAL dataset serves one thread at a time
        with _gdal(name) as rasterio, warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            self.dataset = dataset = rasterio.open(location)
            super().__init__(name, dataset.width, dataset.height)
            if not dataset.count:
                raise ValueError(f"{name}: holds several rasters; extract one with gdal_translate")
            colours = [colour.name for colour in dataset.colorinterp]
            self.bands = check_bands(name, bands, dataset.count) or self._visible_bands(colours)
            if bands or colours not in (["red", "green", "blue"], ["gray"], ["palette"]):
                self.notes.append(f"bands {', '.join(map(str, self.bands))} of {dataset.count}")
            alphas = [band for band, colour in enumerate(colours, 1) if colour == "alpha" and band not in self.bands]
            self.alpha = alphas[0] if alphas else None
            self.has_mask = [flag.name for flag in dataset.mask_flag_enums[self.bands[0] - 1]] == ["per_dataset"]
            self.palette = self._read_palette() if colours[self.bands[0] - 1] == "palette" else None
            if dataset.crs and not dataset.transform.is_identity:
                georeference = Georeference(dataset.transform, dataset.crs)
                self.georeference = georeference if georeference.resolution(self.width, self.height) else None
        self.choose_stretch(self.read_bands((0, 0, 1, 1))[0].dtype, stretch)

    def close(self) -> None:
        with self.lock:  # after an error, a reader thread may still be at work
            self.dataset.close()

    def _visible_bands(self, colours: list[str]) -> list[int]:
        if {"red", "green", "blue"} <= set(colours):
            return [colours.index(colour) + 1 for colour in ("red", "green", "blue")]
        if len(colours) >= 3:
            self.notes.append("no colour tags; set the bands if these are not red, green and blue")
        return [1, 2, 3] if len(colours) >= 3 else [1]

    def _read_palette(self) -> np.ndarray:
        entries = self.dataset.colormap(self.bands[0])
        palette = np.zeros((1 << 16, 4), np.uint8)
        palette[list(entries)] = list(entries.values())
        return palette

    def read_bands(self, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        area, dataset = ((window[1], window[3]), (window[0], window[2])), self.dataset
        with self.lock, _gdal(self.name):
            bands = np.moveaxis(dataset.read(self.bands, window=area), 0, -1)
            # Alpha only ever masks. GDAL tags a fourth band as alpha by default, even when it is near infrared.
            masks = [dataset.read(self.alpha, window=area) != 0] if self.alpha else []
            masks += [dataset.read_masks(self.bands[0], window=area) != 0] if self.has_mask else []
        nodata = dataset.nodatavals[self.bands[0] - 1]
        measured = [] if nodata is None else [(bands != nodata).any(2)]
        if self.palette is not None:
            colours = self.palette[bands[..., 0]]
            bands, masks = colours[..., :3], [*masks, colours[..., 3] != 0]
        # What a mask hides turns black. Nodata keeps its value, which is often just the scene's own black or white.
        for mask in masks:
            bands[~mask] = 0
        return bands, np.logical_and.reduce(masks + measured) if masks or measured else None
