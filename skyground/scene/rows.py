"""The fields of a result's rows, which every format shares."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from skyground.processing import WGS84, Georeference, Row

SIDES = ("xmin", "ymin", "xmax", "ymax")
GROUND_FIELDS = ("width_m", "height_m", "longitude", "latitude")
AREA_FIELD = "area_name"  # not "area", which people add for square metres, and which makes a layer their own
TEXT_FIELDS = ("image", "text", "label", AREA_FIELD, "doubt")
FIELDS = ("image", "text", "label", "score", *SIDES, *GROUND_FIELDS, AREA_FIELD, "doubt")
REQUIRED_FIELDS = ("image", "label", "score", *SIDES)


def are_our_fields(names: Collection[str]) -> bool:
    """A field that we never write, such as a reviewer's verdict, makes a table someone's own work."""
    return set(REQUIRED_FIELDS) <= set(names) <= set(FIELDS)


def flattened(row: Row) -> Row:
    """The row with its box's sides as fields."""
    return {**{name: value for name, value in row.items() if name != "box"}, **row["box"]}


def as_columns(rows: Sequence[Row], unused: Collection[str]) -> dict[str, list[Any]]:
    names = [name for name in FIELDS if name not in unused]
    return {name: [(row["box"] if name in SIDES else row).get(name) for row in rows] for name in names}


def pixel_boxes(rows: Sequence[Row]) -> np.ndarray:
    return np.array([[row["box"][side] for side in SIDES] for row in rows], float).reshape(-1, 4)


def ground_fields(rows: Sequence[Row], georeference: Georeference) -> list[dict[str, float]]:
    boxes = pixel_boxes(rows)
    try:
        with np.errstate(invalid="raise"):
            centres = georeference.corners(np.tile((boxes[:, :2] + boxes[:, 2:]) / 2, 2), WGS84)[:, 0]
            centres[:, 0] = (centres[:, 0] + 180) % 360 - 180
            values = np.hstack([georeference.sizes_in_metres(boxes).round(3), centres.round(9)])
    except Exception as error:  # PROJ's errors have no public base class, and after a few it gives infinity instead
        raise ValueError("has boxes beyond the Earth's edge; mark the pixels there as nodata") from error
    return [dict(zip(GROUND_FIELDS, row, strict=True)) for row in values.tolist()]
