"""GeoTIFF, JPEG 2000, VRT and whatever else GDAL reads, from disk or over HTTP, one window at a time."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from .image_pixels import Bands, PixelSource, Window, check_bands, masked
from .image_raster_files import CACHE_BYTES, RasterFile
from .image_scratch import DecodedRows, NoRoom
from .image_stretch import UNSTRETCHED, StretchLimits

VISIBLE = ("red", "green", "blue")
INITIALS = {colour[0]: colour for colour in VISIBLE}
BAND_NAME_PADDING = re.compile(r"band|channel|reflectance|radiance|b\d+|(?<![a-z])(sr|toa|[nuµ]m)(?![a-z])|[^a-z]")
ROWS_IN_USE = 2048  # by a row of tiles, with room for a reduced scale


class RasterSource(PixelSource):
    def __init__(
        self, file: RasterFile, bands: Sequence[int] | None = None, stretch: StretchLimits | None = None
    ) -> None:
        self.file, dataset = file, file.dataset
        super().__init__(file.name, dataset.width, dataset.height)
        if not dataset.count:
            raise ValueError(f"{self.name}: holds several rasters; extract one with gdal_translate")
        colours = [colour.name for colour in dataset.colorinterp]
        self.bands = check_bands(self.name, bands, dataset.count) or self._visible_bands(dataset.descriptions, colours)
        is_plain = colours in (list(VISIBLE), ["gray"], ["palette"]) and self.bands == sorted(self.bands)
        if bands or not is_plain:
            self.note(f"bands {', '.join(map(str, self.bands))} of {dataset.count}")
        alphas = [band for band, colour in enumerate(colours, 1) if colour == "alpha" and band not in self.bands]
        self.alphas = alphas[:1]
        self.nodata = dataset.nodatavals[self.bands[0] - 1]
        self.palette = self._read_palette() if colours[self.bands[0] - 1] == "palette" else None
        self.has_mask = file.has_mask(self.bands[0])
        if stretch is not UNSTRETCHED:  # a mosaic knows where its files lie, and opens each several times
            self.georeference = file.georeference(self.note)
        corner, _ = self._decode((0, 0, 1, 1))
        self.rows = self._keep_rows(corner)
        self.choose_stretch(corner.dtype, stretch)

    def close(self) -> None:
        self.file.close()
        self.rows = None

    def read_bands(self, window: Window) -> Bands:
        rows = self.rows
        return self._decode(window) if rows is None else rows.read(window)

    def _visible_bands(self, descriptions: Sequence[str | None], colours: list[str]) -> list[int]:
        """Descriptions come first: GDAL tags any three 8-bit bands as red, green and blue unless told otherwise."""
        words = [BAND_NAME_PADDING.sub("", (description or "").lower()) for description in descriptions]
        for names in ([INITIALS.get(word, word) for word in words], colours):
            if set(VISIBLE) <= set(names):
                return [names.index(colour) + 1 for colour in VISIBLE]
        if len(colours) >= 3:
            self.note("no colour tags; set the bands if these are not red, green and blue")
        return [1, 2, 3] if len(colours) >= 3 else [1]

    def _read_palette(self) -> np.ndarray:
        entries = self.file.dataset.colormap(self.bands[0])
        palette = np.zeros((1 << 16, 4), np.uint8)
        palette[list(entries)] = list(entries.values())
        return palette

    def _keep_rows(self, corner: np.ndarray) -> DecodedRows | None:
        """GDAL decodes a striped file in whole rows, and decodes them again once they have left its cache."""
        dataset = self.file.dataset
        block_height, block_width = dataset.block_shapes[0]
        can_seek = dataset.driver == "GTiff"  # most other formats start again from the top
        rows_in_use = min(self.height, ROWS_IN_USE) if can_seek else self.height
        if block_width >= self.width and rows_in_use * self.width * dataset.count * corner.itemsize > CACHE_BYTES:
            with suppress(NoRoom):
                shape = (self.height, self.width, corner.shape[2])
                return DecodedRows(self._decode, shape, corner.dtype, block_height, can_seek)
        return None

    def _decode(self, window: Window) -> Bands:
        bands = self.file.read(self.bands, window)
        # Alpha only ever masks. GDAL tags a fourth band as alpha by default, even when it is near infrared.
        masks = [self.file.read([band], window)[..., 0] != 0 for band in self.alphas]
        masks += [self.file.read_mask(self.bands[0], window)] if self.has_mask else []
        measured = None if self.nodata is None else (bands != self.nodata).any(2)
        if self.palette is not None:
            colours = self.palette[bands[..., 0]]
            bands, masks = colours[..., :3], [*masks, colours[..., 3] != 0]
        return masked(bands, masks, measured)
