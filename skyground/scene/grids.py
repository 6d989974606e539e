"""An image's pixels as a place on the map: from other coordinate systems to them, and back."""

from typing import Any, NamedTuple

import numpy as np
import shapely
import shapely.affinity

from skyground.processing import Georeference, PixelSource, Window

POINTS_ON_A_SIDE = 16  # a straight side is a curve in another CRS
ON_THE_GRID = 0.05  # pixels by which a file's corners may be off, for it to be copied and not resampled
TURNS = (0, -360, 360)


class Unplaceable(ValueError):
    """Points that a coordinate system does not reach, such as the corners of a picture of the whole Earth."""


class Grid(NamedTuple):
    width: int
    height: int
    georeference: Georeference

    @classmethod
    def of(cls, source: PixelSource) -> "Grid":
        return cls(source.width, source.height, source.georeference)

    @property
    def crs(self) -> Any:
        return self.georeference.crs

    @property
    def matrix(self) -> np.ndarray:
        return np.reshape(self.georeference.transform[:6], (2, 3))

    def cropped(self, window: Window) -> "Grid":
        """The window may reach beyond the grid."""
        left, top, right, bottom = window
        matrix = np.column_stack([self.matrix[:, :2], self.matrix @ (left, top, 1)])
        transform = type(self.georeference.transform)(*matrix.flatten().tolist())
        return Grid(right - left, bottom - top, Georeference(transform, self.crs))

    def to_map(self, pixels: np.ndarray, crs: Any) -> np.ndarray:
        """Points are (N, 2)."""
        return _reprojected(pixels @ self.matrix[:, :2].T + self.matrix[:, 2], self.crs, crs)

    def to_pixels(self, points: np.ndarray, crs: Any) -> np.ndarray:
        points = _reprojected(points, crs, self.crs)
        if self.crs.is_geographic:  # the turn of the Earth that the image is on
            centre = self.matrix[0] @ (self.width / 2, self.height / 2, 1)
            points = points - np.outer(np.round((points[:, 0] - centre) / 360), (360, 0))
        return (points - self.matrix[:, 2]) @ np.linalg.inv(self.matrix[:, :2]).T

    def pixels_on(self, other: "Grid", pixels: np.ndarray) -> np.ndarray:
        return other.to_pixels(self.to_map(pixels, self.crs), self.crs)

    def boxes_on(self, other: "Grid", boxes: np.ndarray) -> np.ndarray:
        """Each box bounds the ellipse in the given one, so a grid that is slightly turned does not inflate it."""
        centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
        points = np.concatenate([centres, centres + halves * (1, 0), centres + halves * (0, 1)])
        centres, right, down = self.pixels_on(other, points).reshape(3, -1, 2)
        halves = np.hypot(right - centres, down - centres)
        return np.hstack([centres - halves, centres + halves])

    def outline_on(self, other: "Grid") -> shapely.Geometry:
        return shapely.Polygon(self.pixels_on(other, self._ring(0, is_same_crs(self.crs, other.crs))))

    def corner_of(self, outline: shapely.Geometry) -> tuple[int, int] | None:
        """For its `outline_on` another grid: where it begins there, if both have the same pixels."""
        ring = shapely.get_coordinates(outline)
        left, top = np.round(ring[0]).astype(int).tolist()
        is_same = len(ring) == 5 and np.abs(ring - (left, top) - self._ring(0, True)).max() <= ON_THE_GRID
        return (left, top) if is_same else None

    def outline(self, crs: Any, margin: float = 0) -> shapely.Geometry:
        """`margin` is in pixels. Longitudes run on past 180 where the antimeridian crosses the image."""
        ring = self.to_map(self._ring(margin, is_same_crs(self.crs, crs)), crs)
        if crs.is_geographic and not is_same_crs(self.crs, crs):
            ring[:, 0] = np.unwrap(ring[:, 0], period=360)
            if abs(ring[-1, 0] - ring[0, 0]) > 180:  # it goes round a pole
                pole = np.copysign(90, ring[0, 1])
                ring = np.vstack([ring, [ring[-1, 0], pole], [ring[0, 0], pole]])
        return shapely.make_valid(shapely.Polygon(ring))

    def _ring(self, margin: float, is_straight: bool) -> np.ndarray:
        left, top, right, bottom = -margin, -margin, self.width + margin, self.height + margin
        corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom], [left, top]])
        steps = np.linspace(0, 4, 5 if is_straight else 4 * POINTS_ON_A_SIDE + 1)
        return np.column_stack([np.interp(steps, range(5), values) for values in corners.T])


def is_same_crs(first: Any, second: Any) -> bool:
    return first is second or first == second  # comparing two that have no EPSG code is slow


def on_every_turn(shape: shapely.Geometry, crs: Any) -> list[shapely.Geometry]:
    """In degrees, the same place can be written in three ways."""
    turns = TURNS if crs.is_geographic else TURNS[:1]
    return [shapely.affinity.translate(shape, turn) if turn else shape for turn in turns]


def _reprojected(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    from rasterio import warp

    if is_same_crs(source, target) or not len(points):
        return points
    try:
        moved = np.column_stack(warp.transform(source, target, *points.T))
    except Exception as error:  # PROJ's errors have no public base class
        raise Unplaceable(f"its coordinates cannot be converted ({error})") from error
    if not np.isfinite(moved).all():
        raise Unplaceable("its coordinates cannot be converted")
    return moved
