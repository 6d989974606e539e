"""Reading an analyst's labels: a map layer, or rows in the form that `detect` writes."""

import csv
import io
import json
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from skyground.data.label_files import SIDES, blaming, class_name, note_read, numbers, read_text
from skyground.processing import WGS84

LAYER_ENDINGS = frozenset({".csv", ".fgb", ".geojson", ".geojsonl", ".gml", ".gpkg", ".json", ".kml", ".shp"})
LAYER_PARTS = (".dbf", ".shx", ".prj", ".cpg", ".gpkg-wal")  # files beside a layer that belong to it
TRUE_WORDS = {"true", "t", "yes", "y", "x", "1", "1.0", "-1", "wrong"}
FALSE_WORDS = {"false", "f", "no", "n", "0", "0.0", "", "null", "none", "nan"}


class Mark(NamedTuple):
    label: str
    wrong: bool
    image: str  # the one that it was found in, if it says


@dataclass
class PixelRows:
    file: Path
    marks: list[Mark]
    boxes: list[list[float]]


@dataclass
class MapLayer:
    file: Path
    marks: list[Mark]
    shapes: np.ndarray  # one geometry, or None, for each mark
    crs: str | None


def layer_file(layer: Path) -> tuple[Path, str | None]:
    """`FILE:NAME` is one of a file's layers."""
    file, _, name = layer.name.rpartition(":")
    return (layer, None) if layer.exists() or not file else (layer.with_name(file), name)


def read_marks(layer: Path) -> PixelRows | MapLayer:
    path, name = layer_file(layer)
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file")
    if path.suffix.lower() == ".csv":
        return _from_rows(path, dict(_csv_rows(path)))
    if path.suffix.lower() == ".json":
        text = read_text(path)
        with blaming(path):
            content = json.loads(text)
        if isinstance(content, list):
            return _from_rows(path, {f"{path}, row {number}": row for number, row in enumerate(content, 1)})
        if not isinstance(content, dict) or "type" not in content:
            raise ValueError(f"{path}: is neither GeoJSON nor a list of rows; COCO files have the layout coco")
    return _read_layer(path, name)


def _csv_rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """As written, or as a spreadsheet saves them again: with semicolons and decimal commas in much of the world."""
    text = read_text(path).lstrip()
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header = [name.strip().lower() for name in next(reader, [])]
        if "label" not in header:
            raise ValueError(f"{path}: its first line must name the columns, and one of them `label`")
        for cells in reader:
            place = f"{path}, line {reader.line_num}"
            if any(cell.strip() for cell in cells[len(header) :]):
                raise ValueError(f"{place}: has more cells than the first line")
            row = {name: cell.strip() for name, cell in zip(header, cells, strict=False)}
            if any(row.values()):
                yield place, {name: _as_meant(name, cell, delimiter) for name, cell in row.items()}
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}") from error


def _as_meant(column: str, cell: str, delimiter: str) -> str:
    if delimiter != "," and column in (*SIDES, "longitude", "latitude"):
        return cell.replace(",", ".")
    is_guarded = cell.startswith("'") and cell[1:].lstrip().startswith(tuple("=+-@＝＋－＠"))  # against formulas
    return cell[1:] if is_guarded else cell


def _from_rows(path: Path, rows: Mapping[str, Mapping[str, Any]]) -> PixelRows | MapLayer:
    """Boxes in pixels, or else points by their longitude and latitude."""
    first = next(iter(rows.values()), {})
    are_points = isinstance(first, dict) and "longitude" in first and "box" not in first and "xmin" not in first
    marks, places = [], []
    for place, row in rows.items():
        with blaming(place):
            if not isinstance(row, dict):
                raise ValueError("expected an object with a label and a box")
            marks.append(_mark(row))
            box = row.get("box", row)
            if not isinstance(box, dict):
                raise ValueError(f"expected a box with {', '.join(SIDES)}")
            places.append(numbers(box[name] for name in (("longitude", "latitude") if are_points else SIDES)))
    return MapLayer(path, marks, shapely.points(places), WGS84) if are_points else PixelRows(path, marks, places)


def _read_layer(path: Path, name: str | None) -> MapLayer:
    import pyogrio

    for file in (path, *(part for ending in LAYER_PARTS if (part := path.with_suffix(ending)).exists())):
        note_read(file)
    try:
        # The warnings are of Z and M values, which boxes do not have.
        with plainly_named(path) as source, warnings.catch_warnings(action="ignore"):
            name = name or _labelled_layer(path, source)
            about, ids, shapes, columns = pyogrio.raw.read(source, layer=name, force_2d=True, return_fids=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise ValueError(f"{path}: is not a readable vector layer ({error})") from error
    fields = {field.lower(): column.tolist() for field, column in zip(about["fields"], columns, strict=True)}
    if shapes is None or (len(ids) and "label" not in fields):
        raise ValueError(f"{path}: needs shapes and a `label` field; its fields are {', '.join(fields) or 'none'}")
    marks = []
    for index, number in enumerate(ids):
        with blaming(f"{path}, feature {number}"):
            marks.append(_mark({field: values[index] for field, values in fields.items()}))
    return MapLayer(path, marks, shapely.from_wkb(shapes, on_invalid="fix"), about["crs"])


@contextmanager
def plainly_named(path: Path) -> Iterator[Path]:
    """pyogrio takes a `!` or `;` in a path for a part of a URL, so such a layer is read from a copy."""
    if not set("!;") & set(str(path)):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        for part in path.parent.iterdir():
            if part.stem == path.stem and part.suffix.lower() in (path.suffix.lower(), *LAYER_PARTS):
                shutil.copyfile(part, Path(folder, f"layer{part.suffix}"))
        yield Path(folder, f"layer{path.suffix}")


def _labelled_layer(path: Path, source: Path) -> str:
    import pyogrio

    names = [name for name, geometry in pyogrio.list_layers(source) if geometry]
    if len(names) == 1:
        return names[0]
    labelled = [name for name in names if "label" in map(str.lower, pyogrio.read_info(source, layer=name)["fields"])]
    if not labelled:
        raise ValueError(f"{path}: none of its layers has shapes and a `label` field")
    if len(labelled) > 1:
        raise ValueError(
            f"{path}: has the labelled layers {', '.join(labelled)}; name one, as {path.name}:{labelled[0]}"
        )
    return labelled[0]


def _mark(row: Mapping[str, Any]) -> Mark:
    label, wrong = row["label"], str(row.get("wrong")).strip().lower()
    if wrong not in TRUE_WORDS | FALSE_WORDS:
        raise ValueError(f"`wrong` is true or false, not {row['wrong']!r}")
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return Mark(class_name(label), wrong in TRUE_WORDS, str(row.get("image") or ""))
