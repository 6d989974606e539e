"""From the inputs' headers to the scenes that are to be searched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import shapely

from skyground.processing import ImageWarning, ReadingWarning, SkygroundWarning
from skyground.scene.areas import Area
from skyground.scene.grids import Unplaceable
from skyground.scene.joining import Joiner, Scene
from skyground.scene.mosaic import Mosaic
from skyground.scene.searched import as_failure, sheets_of
from skyground.scene.sheets import Sheet, survey
from skyground.sharing import shared_map
from skyground.text import shortened

COVERED = 0.99  # of a polygon, for its count to be whole
MOST_NAMED = 5


@dataclass
class Plan:
    scenes: list[Scene] = field(default_factory=list)
    errors: dict[str, Exception] = field(default_factory=dict)  # by file
    notices: list[SkygroundWarning] = field(default_factory=list)
    area_shares: dict[str, float] = field(default_factory=dict)  # how much of each polygon the files cover


def plan_search(
    locations: Mapping[str, str], area: Area | None, mosaic: bool | None, bands: Sequence[int] | None
) -> Plan:
    """`locations` are the inputs by their names."""
    inputs = [Sheet(name, location) for name, location in locations.items()]
    if len(inputs) == 1 and area is None:
        return Plan(list(inputs))
    surveyed = shared_map(lambda share: [_survey(sheet, area) for sheet in share], inputs)
    plan, sheets, wanted = Plan(), [], set()
    for name, found in zip(locations, surveyed, strict=True):
        if isinstance(found, Exception):
            plan.errors[name] = found
        else:
            sheet, is_wanted = found
            sheets.append(sheet)
            wanted |= {name} if is_wanted else set()
    if area and sheets:
        if not wanted:
            raise ValueError(_far_apart(area, sheets[0]))
        _check_coverage(plan, area, [sheet for sheet in sheets if sheet.name in wanted])
    joiner = Joiner(sheets, bool(mosaic), area, bands)
    scenes: Sequence[Scene] = sheets if mosaic is False else joiner.scenes()
    plan.scenes = [scene for scene in scenes if any(sheet.name in wanted for sheet in sheets_of(scene))]
    if mosaics := [scene for scene in plan.scenes if isinstance(scene, Mosaic)]:
        count, joined = sum(len(scene.sheets) for scene in mosaics), len(mosaics)
        scene_count = "one mosaic" if joined == 1 else f"{joined:,} mosaics"
        plan.notices.append(ReadingWarning(f"{count:,} files adjoin or overlap, and are searched as {scene_count}"))
    plan.notices += joiner.notices
    return plan


def _survey(sheet: Sheet, area: Area | None) -> tuple[Sheet, bool] | Exception:
    """The sheet, and whether the search needs it."""
    try:
        sheet = survey(sheet.name, sheet.location)
        return sheet, area is None or area.touches(sheet.place)
    except Unplaceable:
        return ValueError(f"{sheet.name}: reaches beyond the area's CRS or the Earth's edge; crop it first")
    except Exception as error:  # of any kind, or one odd file would cost a long job all its results
        return as_failure(sheet, error)


def _check_coverage(plan: Plan, area: Area, sheets: list[Sheet]) -> None:
    plan.notices += map(ReadingWarning, area.notes)
    plan.area_shares = area.shares_covered(sheet.place for sheet in sheets)
    if lacking := [f"{share:.0%} of {name!r}" for name, share in plan.area_shares.items() if share < COVERED]:
        message = f"{area.origin}: the images cover only {', '.join(shortened(lacking, MOST_NAMED))}"
        plan.notices.append(ImageWarning(message, doubt="area partly covered"))


def _far_apart(area: Area, sheet: Sheet) -> str:
    own, others = (
        ",".join(f"{side:.8g}" for side in shapely.total_bounds(shape))
        for shape in (area.shapes, sheet.place.outline(area.crs or sheet.place.crs))
    )
    return f"{area.origin}: touches no image. As west,south,east,north it is {own}; {sheet.name} is {others}"
