"""Files that make up one scene: the grid that they share, and where each lies on it."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import shapely

from skyground.processing import Window
from skyground.scene.grids import ON_THE_GRID, Grid
from skyground.scene.sheets import Sheet

LEADING_SHARE = 0.1  # of the ground: finer files that cover less do not set the resolution
SAME_RESOLUTION = 1.05
WIDEST_CRACK = 1.5  # pixels between files that still adjoin


class Mosaic:
    """Where files overlap, the finer one shows, and else the one that was given first."""

    def __init__(self, sheets: Sequence[Sheet]) -> None:
        self.first = sheets[0]
        self.name = f"{self.first.name} and {len(sheets) - 1:,} more"
        self.lead = _leading_sheet(sheets)
        self.sheets = sorted(sheets, key=lambda sheet: round(math.log2(sheet.resolution / self.lead.resolution) * 2))
        outlines = np.array([sheet.place.outline_on(self.lead.place) for sheet in self.sheets])
        left, top, right, bottom = shapely.total_bounds(outlines) + ON_THE_GRID * np.array([1, 1, -1, -1])
        self.grid = self.lead.place.cropped((math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)))
        self.outlines = shapely.transform(outlines, lambda points: points - (math.floor(left), math.floor(top)))
        self.tree = shapely.STRtree(self.outlines)
        self.corners = [sheet.place.corner_of(shape) for sheet, shape in zip(self.sheets, self.outlines, strict=True)]
        self.coverage = coverage_of(self.outlines, self.grid)

    @property
    def pixel_count(self) -> float:
        return self.coverage.area

    def under(self, window: Window) -> list[int]:
        """The places in `sheets` of those whose bounds meet a window."""
        return sorted(self.tree.query(shapely.box(*window)).tolist())

    def to_sheet(self, place: int, boxes: np.ndarray) -> np.ndarray:
        corner = self.corners[place]
        return boxes - corner * 2 if corner else self.grid.boxes_on(self.sheets[place].place, boxes)

    def from_sheet(self, place: int, boxes: np.ndarray) -> np.ndarray:
        corner = self.corners[place]
        return boxes + corner * 2 if corner else self.sheets[place].place.boxes_on(self.grid, boxes)

    def notes(self) -> list[str]:
        notes = []
        if resampled := self.corners.count(None):
            notes.append(f"{resampled:,} of its files are resampled to the grid of {self.lead.name}")
        finest = self.sheets[0]
        if self.lead.resolution > 1.5 * finest.resolution:
            reduction = f"from {finest.resolution:.3g} to {self.lead.resolution:.3g} m a pixel"
            notes.append(f"{finest.name} is reduced {reduction}, so small objects are lost; search it alone too")
        return notes


def coverage_of(outlines: np.ndarray, grid: Grid) -> shapely.Geometry:
    """The ground of some files, with the cracks between them closed."""
    grown = shapely.union_all(shapely.buffer(outlines, WIDEST_CRACK / 2 + ON_THE_GRID, join_style="mitre"))
    return grown.intersection(shapely.box(0, 0, grid.width, grid.height)).simplify(ON_THE_GRID)


def _leading_sheet(sheets: Sequence[Sheet]) -> Sheet:
    """The first at the finest resolution that covers a fair share of the ground, in the commonest CRS there."""
    finest_first = sorted(sheets, key=lambda sheet: sheet.resolution)
    ground = np.cumsum([sheet.pixel_count * sheet.resolution**2 for sheet in finest_first])
    resolution = finest_first[int(np.searchsorted(ground, LEADING_SHARE * ground[-1]))].resolution
    alike = [sheet for sheet in sheets if 1 / SAME_RESOLUTION <= sheet.resolution / resolution <= SAME_RESOLUTION]
    [(crs, _)] = Counter(sheet.place.crs for sheet in alike).most_common(1)
    return next(sheet for sheet in alike if hash(sheet.place.crs) == hash(crs))
