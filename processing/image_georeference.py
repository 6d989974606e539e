"""From pixels to places on the Earth, in float64."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

WGS84 = "EPSG:4326"
SEMI_MAJOR_AXIS, ECCENTRICITY_SQUARED = 6378137.0, 6.69437999014e-3


def _transform(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    try:
        from rasterio import warp
    except ImportError as error:  # the `try` keeps rasterio optional for users of the Hub
        raise ImportError("georeferenced scenes need rasterio: pip install rasterio") from error
    if not points.size:
        return points
    return np.stack(warp.transform(source, target, *points.reshape(-1, 2).T), -1).reshape(points.shape)


class GroundPixel(NamedTuple):
    width: float  # metres
    height: float
    skew: float  # degrees by which its corners differ from right angles


@dataclass(frozen=True)
class Georeference:
    transform: Any  # an affine map from pixel corners to `crs`
    crs: Any

    def corners(self, boxes: np.ndarray, crs: Any = None) -> np.ndarray:
        """All four corners of each box, (N, 4, 2) clockwise from its top left: a turned raster needs them all."""
        pixels = boxes.astype(np.float64)[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
        matrix = np.array(self.transform[:6]).reshape(2, 3)
        points = pixels @ matrix[:, :2].T + matrix[:, 2]
        return points if crs is None or crs == self.crs else _transform(points, self.crs, crs)

    def sizes_in_metres(self, boxes: np.ndarray) -> np.ndarray:
        """Each box's width and height on the ellipsoid, free of the projection's distortion."""
        sides = np.linalg.norm(self._sides(boxes), axis=-1)  # N, 4
        return (sides[:, :2] + sides[:, 2:]) / 2

    def pixel(self, width: int, height: int) -> GroundPixel | None:
        """The pixel at a scene's centre, or None if its coordinates lead nowhere on Earth."""
        with suppress(Exception):  # PROJ's errors have no public base class
            centre = np.array([[width / 2, height / 2, width / 2 + 1, height / 2 + 1]])
            across, down = self.sizes_in_metres(centre)[0].tolist()
            if 0 < across * down < np.inf and np.abs(self.corners(centre, WGS84)[..., 1]).min() <= 90:
                top, right, bottom, left = self._sides(centre)[0]
                cosine = abs((top - bottom) @ (right - left)) / (4 * across * down)
                return GroundPixel(across, down, float(np.degrees(np.arcsin(min(cosine, 1)))))
        return None

    def resolution(self, width: int, height: int) -> float | None:
        """Metres a pixel at a scene's centre, along the coarser side, which limits what can be seen."""
        pixel = self.pixel(width, height)
        return None if pixel is None else max(pixel.width, pixel.height)

    def steps_on_the_ground(self, x: float, y: float) -> np.ndarray:
        """Metres east and south (the rows) for a step of one pixel right and one down (the columns), at a place."""
        box = np.array([[x, y, x + 1, y + 1]])
        longitude, latitude = np.radians(self.corners(box, WGS84)[0, 0])
        east = [-np.sin(longitude), np.cos(longitude), 0]
        south = [np.sin(latitude) * np.cos(longitude), np.sin(latitude) * np.sin(longitude), -np.cos(latitude)]
        return np.array([east, south]) @ self._sides(box)[0, :2].T

    def _sides(self, boxes: np.ndarray) -> np.ndarray:
        """Each box's sides as vectors in space, (N, 4, 3) clockwise from its top."""
        longitude, latitude = np.moveaxis(np.radians(self.corners(boxes, WGS84)), -1, 0)
        radius = SEMI_MAJOR_AXIS / np.sqrt(1 - ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
        ring, rise = radius * np.cos(latitude), radius * (1 - ECCENTRICITY_SQUARED) * np.sin(latitude)
        points = np.stack([ring * np.cos(longitude), ring * np.sin(longitude), rise], -1)
        return np.roll(points, -1, 1) - points
