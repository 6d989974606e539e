"""Which of the inputs are one scene. docs/large-jobs.md states the rule."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import PurePath
from typing import TypeAlias

import numpy as np
import shapely

from skyground.processing import WGS84, ImageWarning, ReadingWarning, SkygroundWarning
from skyground.scene.areas import Area
from skyground.scene.comparing import differing_share
from skyground.scene.grids import Unplaceable, is_same_crs
from skyground.scene.mosaic import WIDEST_CRACK, Mosaic
from skyground.scene.sheets import OpenSheets, Sheet
from skyground.sharing import shared_map

Scene: TypeAlias = Sheet | Mosaic
Pair = tuple[int, int]
REPEATED_SHARE = 0.5  # of a file: if other pictures cover less, they are neighbouring sheets
CORNER_SHARE = 0.05
MOST_RESOLUTION_RATIO = 4.0
DEEPEST_STACK = 32  # files on one spot, beyond which they are not compared pair by pair
AREA_MARGIN = 1000  # pixels around an area, to which an object in it may reach
REPEATED_GROUND = "repeated ground"
CHOICES = "--mosaic counts the ground once, and --no-mosaic searches each file alone"


@dataclass
class Joiner:
    """`insist` joins whatever touches, whatever it shows."""

    sheets: Sequence[Sheet]
    insist: bool = False
    area: Area | None = None
    bands: Sequence[int] | None = None
    notices: list[SkygroundWarning] = field(default_factory=list)
    _near_area: dict[int, bool] = field(default_factory=dict)

    def scenes(self) -> list[Scene]:
        """In the order of their first files."""
        self.outlines = _common_outlines(self.sheets)
        pairs = self._touching_pairs()
        rivals, agree = ([], {}) if self.insist else self._compare(pairs)
        if rivals:
            pairs.sort(key=lambda pair: (agree.get(pair, 0.5), *self._kinship(pair)), reverse=True)
            pairs = [pair for pair in pairs if self._is_wanted(pair[0]) and self._is_wanted(pair[1])]
            self._tell(rivals, "show the same ground differently, so each is counted", REPEATED_GROUND)
        groups = _groups(len(self.sheets), [pair for pair in pairs if self.insist or self._are_alike(pair)], rivals)
        group_of = {member: number for number, group in enumerate(groups) for member in group}
        if mixed := [pair for pair in agree if not agree[pair] and group_of[pair[0]] == group_of[pair[1]]]:
            self._tell(mixed, "differ where their margins overlap, and the first is searched there")
        return [scene for group in groups for scene in self._as_scenes([self.sheets[member] for member in group])]

    def _touching_pairs(self) -> list[Pair]:
        tree, pairs = shapely.STRtree(self.outlines), []
        placed = np.flatnonzero(~shapely.is_missing(self.outlines)).tolist()
        stacked = [] if self.insist else [one for one in placed if self._depth(tree, one) > DEEPEST_STACK]
        if stacked:
            message = f"over {DEEPEST_STACK} files show the ground of {self.sheets[stacked[0]].name}"
            self.notices.append(ImageWarning(f"{message}, and each is counted; {CHOICES}", doubt=REPEATED_GROUND))
        joinable = set(placed) - set(stacked)
        for one in sorted(joinable):
            pixel = np.sqrt(self.outlines[one].area / self.sheets[one].pixel_count)
            near = tree.query(self.outlines[one], "dwithin", WIDEST_CRACK * pixel).tolist()
            pairs += [(min(one, other), max(one, other)) for other in near if other != one and other in joinable]
        return sorted(set(pairs))

    def _depth(self, tree: shapely.STRtree, place: int) -> int:
        return len(tree.query(self.outlines[place].centroid))

    def _compare(self, pairs: list[Pair]) -> tuple[list[Pair], dict[Pair, bool]]:
        """The pairs that must stay apart, and for each that overlaps whether its pixels agree."""
        overlaps = {pair: self.outlines[pair[0]].intersection(self.outlines[pair[1]]).area for pair in pairs}
        widest: dict[int, float] = defaultdict(float)
        for pair in pairs:
            for member in pair:
                widest[member] = max(widest[member], overlaps[pair])

        def matters(pair: Pair) -> bool:
            """Not the corner that two diagonal tiles share."""
            share = overlaps[pair] / min(self.outlines[member].area for member in pair)
            is_corner = share < CORNER_SHARE and all(overlaps[pair] < widest[member] / 4 for member in pair)
            return share > 1e-4 and not is_corner and all(map(self._is_wanted, pair))

        compared = list(filter(matters, pairs))

        def compare(share: Sequence[Pair]) -> list[float]:
            with closing(OpenSheets(self.bands)) as files:
                return [self._differing_share(pair, files) for pair in share]

        shares = dict(zip(compared, shared_map(compare, compared), strict=True))
        differing = {pair: share for pair, share in shares.items() if share}
        repeated: dict[int, float] = defaultdict(float)
        for pair, share in differing.items():
            for member in pair:
                repeated[member] += share * overlaps[pair] / self.outlines[member].area
        rivals = [
            pair
            for pair in differing
            if not self._are_alike(pair) or max(repeated[member] for member in pair) >= REPEATED_SHARE
        ]
        return rivals, {pair: share == 0 for pair, share in shares.items()}

    def _differing_share(self, pair: Pair, files: OpenSheets) -> float:
        if self._are_alike(pair):
            with suppress(Unplaceable):
                return differing_share(self.sheets[pair[0]], self.sheets[pair[1]], files)
        return 1.0

    def _are_alike(self, pair: Pair) -> bool:
        fine, coarse = sorted(self.sheets[member].resolution for member in pair)
        return coarse <= 1.01 * MOST_RESOLUTION_RATIO * fine

    def _is_wanted(self, place: int) -> bool:
        """Files far from the area are not read."""
        if self.area is not None and place not in self._near_area:
            self._near_area[place] = self.area.touches(self.sheets[place].place, AREA_MARGIN)
        return self._near_area.get(place, True)

    def _kinship(self, pair: Pair) -> tuple[bool, bool, float]:
        """Which neighbour is of a file's own series, where it has one in each."""
        first, second = (self.sheets[member] for member in pair)
        paths = PurePath(first.name), PurePath(second.name)
        likeness = SequenceMatcher(None, paths[0].name, paths[1].name).ratio()
        return first.date == second.date, paths[0].parent == paths[1].parent, likeness

    def _tell(self, pairs: list[Pair], what: str, doubt: str = "") -> None:
        first, second = (self.sheets[member] for member in pairs[0])
        names = " and ".join(f"{sheet.name} ({sheet.date})" if sheet.date else sheet.name for sheet in (first, second))
        more = f", like {len(pairs) - 1:,} more pairs," if len(pairs) > 1 else ""
        message = f"{names}{more} {what}. They may be of different dates: {CHOICES}"
        self.notices.append(ImageWarning(message, doubt=doubt) if doubt else ReadingWarning(message))

    def _as_scenes(self, sheets: list[Sheet]) -> Sequence[Scene]:
        try:
            return sheets if len(sheets) == 1 else [Mosaic(sheets)]
        except Unplaceable:
            message = f"{sheets[0].name} and its neighbours reach too far for one grid, so each is searched alone"
            self.notices.append(ImageWarning(message, doubt=REPEATED_GROUND))
            return sheets


def _common_outlines(sheets: Sequence[Sheet]) -> np.ndarray:
    """In the files' CRS if they share one, and else in degrees. None for a file without a place."""
    from rasterio.crs import CRS

    systems = [sheet.grid.crs for sheet in sheets if sheet.grid]
    crs = systems[0] if systems and all(is_same_crs(systems[0], own) for own in systems) else CRS.from_string(WGS84)
    outlines, middle = np.full(len(sheets), None), None
    for place, sheet in enumerate(sheets):
        with suppress(Unplaceable):
            if sheet.grid and (outline := sheet.grid.outline(crs)).area:
                middle = outline.centroid.x if middle is None else middle
                turns = round((middle - outline.centroid.x) / 360) if crs.is_geographic else 0
                outlines[place] = shapely.affinity.translate(outline, 360 * turns) if turns else outline
    return outlines


def _groups(count: int, pairs: list[Pair], rivals: list[Pair]) -> list[list[int]]:
    """Join the pairs in turn, unless that would put two rivals in one group."""
    members = [{member} for member in range(count)]
    shunned: list[set[int]] = [set() for _ in range(count)]
    for one, other in rivals:
        shunned[one].add(other)
        shunned[other].add(one)
    for pair in pairs:
        small, large = sorted(pair, key=lambda member: len(members[member]))
        if members[small] is not members[large] and members[small].isdisjoint(shunned[large]):
            members[large] |= members[small]
            shunned[large] |= shunned[small]
            for member in list(members[small]):
                members[member], shunned[member] = members[large], shunned[large]
    return sorted(sorted(group) for group in {id(group): group for group in members}.values())
