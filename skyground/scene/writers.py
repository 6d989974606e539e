"""Rows to files, and how to know such a file again. docs/outputs.md describes each format."""

import csv
import io
import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skyground.files import OutputKind
from skyground.processing import WGS84, Georeference, Row
from skyground.scene.geopackage import GEOPACKAGE
from skyground.scene.rows import TEXT_FIELDS, are_our_fields, as_columns, flattened, pixel_boxes

EARLIER_RESULT = "a result of skyground's detect or ground"


@dataclass
class Layer:
    name: str
    scenes: Sequence[tuple[list[Row], Georeference | None]]
    unused_fields: Collection[str]
    description: str

    @property
    def rows(self) -> list[Row]:
        return [row for rows, _ in self.scenes for row in rows]


class Format(NamedTuple):
    write: Callable[[Path, Layer], None]
    kind: OutputKind
    is_map: bool = False


class NotGeoreferenced(ValueError):
    def __init__(self, image: str) -> None:
        super().__init__(f"{image}: has no usable CRS and geotransform, so it cannot go on a map; write .json or .csv")


def json_text(rows: Sequence[Row]) -> str:
    return "[" + ",".join(f"\n  {json.dumps(row)}" for row in rows) + "\n]\n"


def _write_json(path: Path, layer: Layer) -> None:
    path.write_text(json_text(layer.rows), encoding="utf-8")


def _write_csv(path: Path, layer: Layer) -> None:
    def inert(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and (cell[:1] in "\t\r" or cell.lstrip()[:1] in "=+-@＝＋－＠")
        return f"'{cell}" if is_formula else cell

    columns = as_columns(layer.rows, layer.unused_fields)
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(map(inert, row) for row in zip(*columns.values(), strict=True))


def _write_polygons(path: Path, layer: Layer, crs: Any, driver: str, **options: Any) -> None:
    import pyogrio
    import shapely

    rings = np.concatenate([place.corners(pixel_boxes(rows), crs) for rows, place in layer.scenes if place])
    if crs == WGS84 or crs.is_geographic:  # keep each ring on one side, where the antimeridian runs through it
        rings[..., 0] -= 360 * np.round((rings[..., 0] - rings[:, :1, 0]) / 360)
    if driver == "GeoJSON":
        rings[..., 0] -= 360 * np.floor((rings[..., 0].min(1, keepdims=True) + 180) / 360)
    columns = as_columns(layer.rows, layer.unused_fields)
    if layer.description:
        options["DESCRIPTION"] = _texts([layer.description])[0]
    # GDAL writes to memory: it passes over a full disk, and pyogrio takes a "!" in a path for an archive.
    pyogrio.raw.write(
        content := io.BytesIO(),
        shapely.to_wkb(shapely.orient_polygons(shapely.polygons(rings))),
        [_texts(values) if name in TEXT_FIELDS else np.array(values, float) for name, values in columns.items()],
        list(columns),
        layer=layer.name,
        driver=driver,
        geometry_type="Polygon",
        crs=crs if isinstance(crs, str) else crs.to_wkt(version="WKT2_2019"),
        **options,
    )
    path.write_bytes(content.getbuffer())


def _texts(values: list[str | None]) -> np.ndarray:
    """A file's name need not be valid Unicode."""
    return np.array([value and value.encode(errors="backslashreplace").decode() for value in values], object)


def _write_geojson(path: Path, layer: Layer) -> None:
    _write_polygons(path, layer, WGS84, "GeoJSON", RFC7946="YES", COORDINATE_PRECISION="9")


def _write_geopackage(path: Path, layer: Layer) -> None:
    first, *others = (place.crs for _, place in layer.scenes if place)
    crs = first if all(other == first for other in others) else WGS84
    # Version 1.2 opens in old QGIS without a warning.
    _write_polygons(path, layer, crs, "GPKG", dataset_options={"VERSION": "1.2"})


def _is_our_row(fields: Row) -> bool:
    """A row with no score was added by someone."""
    return are_our_fields(fields) and fields["score"] not in (None, "")


def _is_our_json(path: Path) -> bool:
    with path.open(encoding="utf-8") as file:
        # The first character spares parsing a large COCO file.
        return file.read(1) == "[" and all(_is_our_row(flattened(row)) for row in json.loads("[" + file.read()))


def _is_our_csv(path: Path) -> bool:
    with path.open(newline="", encoding="utf-8") as file:
        header = next(lines := csv.reader(file), [])
        return are_our_fields(header) and all(_is_our_row(dict(zip(header, line, strict=True))) for line in lines)


def _is_our_geojson(path: Path) -> bool:
    def without_geometry(member: dict[str, Any]) -> dict[str, Any] | bool:
        return _is_our_row(member["properties"]) if member.get("type") == "Feature" else member

    return all(feature is True for feature in json.loads(path.read_bytes(), object_hook=without_geometry)["features"])


FORMATS = {
    ".json": Format(_write_json, OutputKind(EARLIER_RESULT, _is_our_json)),
    ".csv": Format(_write_csv, OutputKind(EARLIER_RESULT, _is_our_csv)),
    ".geojson": Format(_write_geojson, OutputKind(EARLIER_RESULT, _is_our_geojson), is_map=True),
    ".gpkg": Format(_write_geopackage, GEOPACKAGE, is_map=True),
}
