"""The polygons that a search is confined to, on the map and in an image's pixels."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from skyground.processing import PixelSource, Window
from skyground.scene.grids import Grid, on_every_turn

NAME_SEPARATOR = "; "
PIECES_ACROSS = 256  # of a long edge, which bends on its way into another CRS
NUDGE = (0.0013, 0.0007)  # pixels: a centre on a shared border belongs to one side only


@dataclass
class Outline:
    """A part of an image, in its pixels. It is what a source takes as its `region`."""

    shape: shapely.Geometry
    named: dict[str, shapely.Geometry] = field(default_factory=dict)  # the area's polygons that reach the image

    def __post_init__(self) -> None:
        shapely.prepare(self.shape)

    @property
    def pixel_count(self) -> float:
        return self.shape.area

    def touches(self, box: Sequence[float]) -> bool:
        return self.shape.intersects(shapely.box(*box))

    def bounds_in(self, box: Sequence[float]) -> Sequence[float]:
        inside = shapely.clip_by_rect(self.shape, *np.add(box, (-1, -1, 1, 1)))
        return inside.bounds

    def holds(self, points: np.ndarray) -> np.ndarray:
        return shapely.intersects_xy(self.shape, points + NUDGE)

    def names_at(self, points: np.ndarray) -> list[str]:
        """For each point the polygons that hold it."""
        names, shapes = list(self.named), np.array(list(self.named.values()), object)
        holders, held = shapely.STRtree(shapely.points(points + NUDGE)).query(shapes, "intersects")
        found: list[list[str]] = [[] for _ in points]
        for holder, point in zip(holders.tolist(), held.tolist(), strict=True):
            found[point].append(names[holder])
        return [NAME_SEPARATOR.join(own) for own in found]

    def rings(self) -> list[np.ndarray]:
        """The borders of the area's polygons, each as (N, 2) points."""
        polygons = shapely.get_parts(np.array(list(self.named.values()), object))
        return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.simplify(polygons, 0.2))]

    def moved(self, shift: np.ndarray) -> "Outline":
        shape, *named = shapely.transform([self.shape, *self.named.values()], lambda points: points + shift)
        return Outline(shape, dict(zip(self.named, named, strict=True)))

    def window(self, width: int, height: int, margin: float) -> Window:
        """Its bounds and a margin, as far as they lie in an image of this size."""
        left, top, right, bottom = np.add(self.shape.bounds, (-margin, -margin, margin, margin)).tolist()
        return max(int(left), 0), max(int(top), 0), min(math.ceil(right), width), min(math.ceil(bottom), height)


@dataclass
class Area:
    origin: str  # its file or its bounds, for messages
    names: list[str]
    shapes: np.ndarray  # a polygon or multipolygon for each name
    crs: Any  # None if it states none, and is then taken to be in each image's
    notes: list[str] = field(default_factory=list)

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    def touches(self, grid: Grid, margin: float = -0.01) -> bool:
        """`margin` is in pixels. By default, sharing a border is not enough."""
        crs = self.crs or grid.crs
        return self._tree.query(on_every_turn(grid.outline(crs, margin), crs), "intersects").size > 0

    def on(self, grid: Grid, within: shapely.Geometry | None = None) -> Outline:
        """What lies on an image, or `within` a part of it. The rest is cut off first: its CRS may not reach there."""
        crs = self.crs or grid.crs
        pieces: dict[int, list[shapely.Geometry]] = {}
        for near in on_every_turn(grid.outline(crs, 0.01 * max(grid.width, grid.height)), crs):
            for place in self._tree.query(near, "intersects").tolist():
                piece = shapely.segmentize(self.shapes[place].intersection(near), near.length / 4 / PIECES_ACROSS)
                piece = shapely.transform(piece, lambda points: grid.to_pixels(points, crs))
                pieces.setdefault(place, []).append(polygons_of(piece))
        named = {self.names[place]: shapely.union_all(pieces[place]) for place in sorted(pieces)}
        within = shapely.box(0, 0, grid.width, grid.height) if within is None else within
        return Outline(polygons_of(shapely.union_all(list(named.values())).intersection(within)), named)

    def shares_covered(self, grids: Iterable[Grid]) -> dict[str, float]:
        """How much of each polygon lies on the images."""
        outlines = []
        for grid in grids:
            outlines += on_every_turn(grid.outline(self.crs or grid.crs), self.crs or grid.crs)
        tree, shares = shapely.STRtree(outlines), {}
        for name, shape in zip(self.names, self.shapes, strict=True):
            imagery = shapely.union_all(tree.geometries[tree.query(shape)])
            shares[name] = shape.intersection(imagery).area / shape.area
        return shares


def outline_of(source: PixelSource) -> Outline | None:
    return source.region if isinstance(source.region, Outline) else None


def polygons_of(shape: shapely.Geometry) -> shapely.Geometry:
    """A valid shape with no stray lines or points. It may be empty."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    polygons = shapely.MultiPolygon([part for part in parts if isinstance(part, shapely.Polygon)])
    return shapely.make_valid(polygons, method="structure", keep_collapsed=False)
