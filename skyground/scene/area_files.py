"""What a user may give as an area: a vector file in any CRS, bounds in degrees, or a shape."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import shapely

from skyground.data.vector_files import layer_file, plainly_named
from skyground.processing import WGS84
from skyground.scene.areas import NAME_SEPARATOR, Area, polygons_of
from skyground.scene.rows import REQUIRED_FIELDS

AreaLike: TypeAlias = Area | str | os.PathLike[str] | Sequence[float] | shapely.Geometry
BOUNDS = "west,south,east,north in degrees"
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
SOLE_NAME = "area"


def read_area(area: AreaLike) -> Area:
    """`FILE:NAME` is one of a file's layers. Bounds and shapely shapes are in degrees."""
    if isinstance(area, Area):
        return area
    if isinstance(area, shapely.Geometry):
        if not _is_in_degrees(area):
            raise ValueError("the area: a shape must be in degrees; for another CRS, give a file")
        return _checked("the area", [SOLE_NAME], [area], _crs(WGS84))
    if isinstance(area, str) and not os.path.exists(area):  # noqa: PTH110 (Path's raises if a name is too long)
        parts = re.split(r"[,;\s]+", area.replace("−", "-").strip("[]() \t\n"))
        if all(re.fullmatch(NUMBER, part, re.IGNORECASE) for part in parts):
            return _from_bounds([float(part) for part in parts])
    if isinstance(area, str | os.PathLike):
        return _from_file(Path(area))
    return _from_bounds([float(value) for value in area])


def _crs(text: str) -> Any:
    from rasterio.crs import CRS

    return CRS.from_user_input(text)


def _is_in_degrees(shapes: Any) -> bool:
    return bool((np.abs(shapely.get_coordinates(shapes)) <= (360, 90)).all())


def _from_bounds(bounds: list[float]) -> Area:
    origin = "the area " + ",".join(f"{value:.10g}" for value in bounds)
    if len(bounds) != 4:
        raise ValueError(f"{origin}: bounds are four numbers, {BOUNDS}")
    west, south, east, north = bounds
    if not (-90 <= south < north <= 90 and abs(west) <= 360 and abs(east) <= 360):
        raise ValueError(f"{origin}: is not {BOUNDS}; for another CRS, give a file")
    if east <= west:
        if west - east <= 180:  # across the antimeridian it would span half of the Earth
            raise ValueError(f"{origin}: its east is not beyond its west; bounds are {BOUNDS}")
        east += 360
    return _checked(origin, [SOLE_NAME], [shapely.box(west, south, east, north)], _crs(WGS84))


def _from_file(given: Path) -> Area:
    import pyogrio

    path, layer = layer_file(given)
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file; an area is a vector file, or {BOUNDS}")
    try:
        with plainly_named(path) as source, warnings.catch_warnings(action="ignore"):  # of Z and M values
            layer = layer or _polygon_layer(path, source)
            about, _, geometries, columns = pyogrio.raw.read(source, layer=layer, force_2d=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise ValueError(f"{path}: is not a readable vector layer ({error})") from error
    shapes = list(shapely.from_wkb(geometries, on_invalid="fix")) if geometries is not None else []
    fields = {name: column.tolist() for name, column in zip(about["fields"], columns, strict=True)}
    crs = _crs(about["crs"]) if about["crs"] else None
    # GeoJSON that states no CRS is reported as degrees, whatever its numbers are.
    if crs is None or crs.is_geographic:
        crs = (crs or _crs(WGS84)) if _is_in_degrees(shapes) else None
    area = _checked(str(given), _names(fields, len(shapes), path.stem), shapes, crs)
    if crs is None:
        area.notes.append(f"{given}: states no CRS, and is taken to have the images'")
    return area


def _polygon_layer(path: Path, source: Path) -> str:
    """In a project's GeoPackage, points, lines and our own results are no areas."""
    import pyogrio

    layers = [name for name, kind in pyogrio.list_layers(source) if kind and not re.search("Point|LineString", kind)]
    if len(layers) > 1:
        fields = {name: set(pyogrio.read_info(source, layer=name)["fields"]) for name in layers}
        layers = [name for name in layers if not fields[name] >= set(REQUIRED_FIELDS)] or layers
    if len(layers) > 1:
        raise ValueError(f"{path}: has the layers {', '.join(layers)}; name one, as {path.name}:{layers[0]}")
    if not layers:
        raise ValueError(f"{path}: holds no polygons")
    return layers[0]


def _names(fields: dict[str, list[Any]], count: int, stem: str) -> list[str]:
    """From the field `name`, or else from the text that best tells the features apart, or else their numbers."""

    def as_name(value: Any) -> str:
        is_missing = value is None or value != value
        return "" if is_missing else " ".join(str(value).split()).replace(NAME_SEPARATOR, ", ")

    def fitness(field: str) -> tuple[bool, bool, bool, int]:
        different = len(set(map(as_name, fields[field])) - {""})
        return field.lower() == "name", different == count, "name" in field.lower(), different

    usable = [
        field
        for field, values in fields.items()
        if any(as_name(value) and (isinstance(value, str) or field.lower() in ("name", "id")) for value in values)
    ]
    given = [as_name(value) for value in fields[max(usable, key=fitness)]] if usable else [""] * count
    names = [name or (as_name(stem) if count == 1 else str(number)) for number, name in enumerate(given, 1)]
    while len(uses := Counter(names)) < count:
        names = [name if uses[name] == 1 else f"{name} #{number}" for number, name in enumerate(names, 1)]
    return names


def _checked(origin: str, names: list[str], shapes: Sequence[shapely.Geometry | None], crs: Any) -> Area:
    polygons = {name: polygons_of(shape) for name, shape in zip(names, shapes, strict=True) if shape is not None}
    polygons = {name: shape for name, shape in polygons.items() if shape.area > 0}
    if not polygons:
        raise ValueError(f"{origin}: holds no polygons")
    area = Area(origin, list(polygons), np.array(list(polygons.values()), object), crs)
    if others := len(names) - len(polygons):
        area.notes.append(f"{origin}: left out {others:,} of its features, which are not polygons")
    return area
