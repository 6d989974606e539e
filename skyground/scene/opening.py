"""A file or a mosaic as one source of pixels, confined to an area."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from skyground.processing import PixelSource, Window, open_image
from skyground.scene.areas import Area, Outline, outline_of
from skyground.scene.grids import Grid
from skyground.scene.joining import Scene
from skyground.scene.mosaic import Mosaic
from skyground.scene.mosaic_source import MosaicSource

MARGIN_SHARE, MARGIN_LIMITS = 0.1, (32, 256)  # around an area, for the objects on its border


class OpenScene(NamedTuple):
    whole: PixelSource
    shown: PixelSource  # the same, or its part around the area
    corner: tuple[int, int]  # of that part


class CroppedSource(PixelSource):
    def __init__(self, whole: PixelSource, window: Window, outline: Outline) -> None:
        super().__init__(whole.name, window[2] - window[0], window[3] - window[1], outline.pixel_count)
        self.whole, self.corner, self.notes = whole, window[:2], whole.notes
        self.georeference = Grid.of(whole).cropped(window).georeference
        self.region = outline.moved(np.negative(self.corner))

    def read(self, window: Window) -> Image.Image:
        return self.whole.read(self._in_whole(window))

    def may_have_data(self, window: Window) -> bool:
        return self.whole.may_have_data(self._in_whole(window))

    def _in_whole(self, window: Window) -> Window:
        left, top = self.corner
        return window[0] + left, window[1] + top, window[2] + left, window[3] + top


def confine(source: PixelSource, area: Area) -> Outline:
    """Makes the area the source's region."""
    ground = outline_of(source)
    source.region = outline = area.on(Grid.of(source), ground and ground.shape)
    return outline


@contextmanager
def open_scene(scene: Scene, reading: dict[str, Any], area: Area | None, crop: bool) -> Iterator[OpenScene]:
    whole = MosaicSource(scene, **reading) if isinstance(scene, Mosaic) else open_image(scene.location, **reading)
    with whole:
        outline = area and confine(whole, area)
        if outline and crop and outline.pixel_count:
            left, top, right, bottom = outline.shape.bounds
            margin = np.clip(MARGIN_SHARE * max(right - left, bottom - top), *MARGIN_LIMITS)
            window = outline.window(whole.width, whole.height, margin)
            yield OpenScene(whole, CroppedSource(whole, window, outline), window[:2])
        else:
            yield OpenScene(whole, whole, (0, 0))
