"""Rows to files. docs/scenes.md describes each format."""

import csv
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skyground.processing import WGS84, Georeference

Scenes = Sequence[tuple[list[dict[str, Any]], Georeference | None]]
SIDES = ("xmin", "ymin", "xmax", "ymax")
GROUND_FIELDS = ("width_m", "height_m", "longitude", "latitude")
TEXT_FIELDS = ("image", "text", "label")


class NotGeoreferenced(ValueError):
    def __init__(self, image: str) -> None:
        super().__init__(f"{image}: has no usable CRS and geotransform, so it cannot go on a map; write .json or .csv")


def pixel_boxes(rows: Sequence[dict[str, Any]]) -> np.ndarray:
    return np.array([[row["box"][side] for side in SIDES] for row in rows], float).reshape(-1, 4)


def ground_fields(rows: Sequence[dict[str, Any]], georeference: Georeference) -> list[dict[str, float]]:
    boxes = pixel_boxes(rows)
    centres = georeference.corners(np.tile((boxes[:, :2] + boxes[:, 2:]) / 2, 2), WGS84)[:, 0]
    centres[:, 0] = (centres[:, 0] + 180) % 360 - 180
    values = np.hstack([georeference.sizes_in_metres(boxes).round(3), centres.round(9)])
    return [dict(zip(GROUND_FIELDS, row, strict=True)) for row in values.tolist()]


def json_text(rows: Sequence[dict[str, Any]]) -> str:
    return "[" + ",".join(f"\n  {json.dumps(row)}" for row in rows) + "\n]\n"


def _columns(scenes: Scenes, with_text: bool) -> dict[str, list[Any]]:
    names = [name for name in (*TEXT_FIELDS, "score", *SIDES, *GROUND_FIELDS) if with_text or name != "text"]
    rows = [row for rows, _ in scenes for row in rows]
    return {name: [(row["box"] if name in SIDES else row).get(name) for row in rows] for name in names}


def _write_json(path: Path, scenes: Scenes, with_text: bool) -> None:
    path.write_text(json_text([row for rows, _ in scenes for row in rows]), encoding="utf-8")


def _write_csv(path: Path, scenes: Scenes, with_text: bool) -> None:
    def inert(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and (cell[:1] in "\t\r" or cell.lstrip()[:1] in "=+-@＝＋－＠")
        return f"'{cell}" if is_formula else cell

    columns = _columns(scenes, with_text)
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(map(inert, row) for row in zip(*columns.values(), strict=True))


def _write_layer(path: Path, scenes: Scenes, with_text: bool, crs: Any, **options: Any) -> None:
    import pyogrio
    import shapely

    rings = np.concatenate([place.corners(pixel_boxes(rows), crs) for rows, place in scenes if place])
    if crs == WGS84 or crs.is_geographic:  # keep each ring on one side, where the antimeridian runs through it
        rings[..., 0] -= 360 * np.round((rings[..., 0] - rings[:, :1, 0]) / 360)
    if options["driver"] == "GeoJSON":
        rings[..., 0] -= 360 * np.floor((rings[..., 0].min(1, keepdims=True) + 180) / 360)
    columns = _columns(scenes, with_text)
    pyogrio.raw.write(
        str(path),
        shapely.to_wkb(shapely.orient_polygons(shapely.polygons(rings))),
        [np.array(values, object if name in TEXT_FIELDS else float) for name, values in columns.items()],
        list(columns),
        geometry_type="Polygon",
        crs=crs if isinstance(crs, str) else crs.to_wkt(version="WKT2_2019"),
        **options,
    )


def _write_geojson(path: Path, scenes: Scenes, with_text: bool) -> None:
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "9"}
    _write_layer(path, scenes, with_text, WGS84, driver="GeoJSON", layer_options=options)


def _write_geopackage(path: Path, scenes: Scenes, with_text: bool) -> None:
    first, *others = (place.crs for _, place in scenes if place)
    crs = first if all(other == first for other in others) else WGS84
    # GeoPackage reserves some table names, and version 1.2 opens in old QGIS without a warning.
    layer = (
        f"layer_{path.stem}"
        if not path.stem[:1].isalnum() or path.stem.lower().startswith(("gpkg", "sqlite_"))
        else path.stem
    )
    _write_layer(path, scenes, with_text, crs, driver="GPKG", layer=layer, dataset_options={"VERSION": "1.2"})


WRITERS = {".json": _write_json, ".csv": _write_csv, ".geojson": _write_geojson, ".gpkg": _write_geopackage}


def writer_for(path: Path) -> Callable[[Path, Scenes, bool], None]:
    if path.suffix.lower() not in WRITERS:
        raise ValueError(f"{path}: the output's name must end in {', '.join(WRITERS)}")
    return WRITERS[path.suffix.lower()]


def needs_georeference(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in (".geojson", ".gpkg")
