"""Rasters labelled by a map layer, or by rows in the form that `detect` writes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from skyground.data.folders import IMAGE_ENDINGS, FileIndex, could_be_one_file, files_in
from skyground.data.listing import ImageLabels, LabelledBox, Listing, Remark
from skyground.data.splits import pick_split
from skyground.data.vector_files import LAYER_ENDINGS, MapLayer, Mark, PixelRows, layer_file, read_marks
from skyground.processing import WGS84, Georeference, open_image

POINT_SIDE = 16  # pixels: the nominal square around a point
SAME_GROUND = 0.9  # IoU of two rasters' footprints
LEAST_VISIBLE = 0.5  # of an object that a raster's edge cuts; with less it is difficult


class Raster(NamedTuple):
    path: Path
    size: tuple[int, int]
    georeference: Georeference | None

    def gsd(self) -> float | None:
        return self.georeference.resolution(*self.size) if self.georeference else None


def list_vector(root: Path, split: str) -> Listing:
    """`root` is a folder, a raster or a layer. `split` names the layer, unless there is only one."""
    folder = root if root.is_dir() else root.parent
    is_layer = root.is_file() and root.suffix.lower() in LAYER_ENDINGS
    if root.is_dir() and _layers_in(root / split):
        return list_vector(root / split, "all")
    images = [root] if root.is_file() and not is_layer else files_in(folder, IMAGE_ENDINGS, recursive=True)
    layers = [root] if is_layer else _layers_in(folder)
    named = [path for path in layers if path.stem == split] or [folder / split, Path(split)]
    if not is_layer and (layer := next(filter(_is_layer, named), None)):
        return list_examples(images, layer)
    if len(layers) != 1:
        found = f"has the layers {', '.join(path.name for path in layers[:20])}" if layers else "has no vector layer"
        raise FileNotFoundError(f"{folder}: {found}; give the labels' file as the split")
    listing = list_examples(images, layers[0])
    labelled = {sample.image: sample for sample in listing.samples}
    return replace(
        listing, samples=[labelled[image] for image in pick_split(folder, split, images) if image in labelled]
    )


def _layers_in(folder: Path) -> list[Path]:
    return files_in(folder, LAYER_ENDINGS)


def _is_layer(path: Path) -> bool:
    file, _ = layer_file(path)
    return file.suffix.lower() in LAYER_ENDINGS and file.is_file()


def list_examples(given: Sequence[Path], layer: Path) -> Listing:
    images: dict[Path, None] = {}
    for path in given:
        if not path.exists():
            raise FileNotFoundError(f"{path}: no such file or folder")
        found = files_in(path, IMAGE_ENDINGS, recursive=True) if path.is_dir() else [path]
        images |= dict.fromkeys(image.parent.resolve() / image.name for image in found)
    marked = read_marks(layer.absolute())
    if not images or not marked.marks:
        raise ValueError(f"{marked.file}: {'holds no labels' if images else 'there are no images for it to label'}")
    if isinstance(marked, PixelRows):
        objects, remarks = _assign_rows(marked, list(images))
        rasters = [_read_header(image) for image in images if image in objects]
    else:
        rasters = [_read_header(image) for image in images]
        objects, remarks = _place_shapes(marked, rasters)
    labels = {
        raster.path: ImageLabels(objects[raster.path], gsd=raster.gsd(), source=marked.file, real_size=raster.size)
        for raster in rasters
        if raster.path in objects
    }
    # Nothing says that anyone looked at these, so they are no background.
    remarks += [Remark("left out {} with no label on it", image) for image in images if image not in objects]
    classes = sorted({mark.label for mark in marked.marks})
    return replace(Listing.parsed(labels, classes), remarks=remarks, has_negatives=True)


def _read_header(image: Path) -> Raster:
    with open_image(image) as source:
        return Raster(image, (source.width, source.height), source.georeference)


def _assign_rows(rows: PixelRows, images: list[Path]) -> tuple[dict[Path, list[LabelledBox]], list[Remark]]:
    index, names = FileIndex(images), dict.fromkeys(mark.image for mark in rows.marks)
    image_of: dict[str, Path] = {}
    for name in names:
        matches = index.find(name) if name else images
        if len(matches) > 1:
            problem = f"{name!r} could be {matches[0]} or {matches[1]}" if name else "a row does not name its `image`"
            raise ValueError(f"{rows.file}: {problem}")
        if matches:
            image_of[name] = matches[0]
    # Rows of `may/a.tif` and of `june/a.tif` both find a lone `june/a.tif`, and only one of them is right.
    claims = Counter(image_of.values())
    image_of = {
        name: image for name, image in image_of.items() if claims[image] == 1 or could_be_one_file(name, str(image))
    }
    if not image_of:
        raise ValueError(f"{rows.file}: its rows are of other images, such as {rows.marks[0].image}")
    objects = defaultdict(list)
    for mark, box in zip(rows.marks, rows.boxes, strict=True):
        if mark.image in image_of:
            objects[image_of[mark.image]].append(LabelledBox(mark.label, box, wrong=mark.wrong))
    others = [Path(mark.image) for mark in rows.marks if mark.image not in image_of]
    return objects, [Remark("left out {} of other images", image, "row") for image in others]


def _place_shapes(layer: MapLayer, rasters: list[Raster]) -> tuple[dict[Path, list[LabelledBox]], list[Remark]]:
    placed = {raster.path: (raster.size, raster.georeference) for raster in rasters if raster.georeference}
    if not placed:
        raise ValueError(
            f"{rasters[0].path}: has no CRS and geotransform, so {layer.file.name} cannot be laid on it;"
            " give its boxes in pixels, as .json or .csv rows"
        )
    remarks, crs = [], layer.crs
    # GeoJSON that states no CRS is reported as degrees, whatever its numbers are.
    if crs is None or (crs == WGS84 and np.abs(shapely.get_coordinates(layer.shapes)).max(initial=0) > 360):
        crs = next(iter(placed.values()))[1].crs
        remarks.append(Remark("took {} with no CRS to have the raster's", layer.file, "layer"))
    shapes, marks = _single_objects(layer)
    tree = shapely.STRtree(_reprojected(shapes, crs, WGS84, layer.file))
    footprints = {path: _footprint(size, georeference) for path, (size, georeference) in placed.items()}
    index = FileIndex(footprints)
    origins = {name: index.find(name) for name in {mark.image for mark in marks} if name}
    objects, used = defaultdict(list), set()
    for path, (size, georeference) in placed.items():
        near = np.unique(tree.query(_around_the_earth(footprints[path]))[1])
        in_pixels = _in_pixels(_reprojected(shapes[near], crs, georeference.crs, layer.file), size, georeference)
        other_dates = {name for name, found in origins.items() if _is_other_date(found, path, footprints)}
        for number, shape in zip(near.tolist(), in_pixels, strict=True):
            if marks[number].image not in other_dates and (item := _box_on(shape, marks[number], size)):
                objects[path].append(item)
                used.add(number)
    if not used:
        raise ValueError(f"{layer.file}: none of its features lies on {next(iter(placed))}; check the CRS of both")
    if unused := len(marks) - len(used):
        remarks.append(Remark("left out {} with no shape or on no raster", layer.file, "feature", unused))
    return objects, remarks


def _single_objects(layer: MapLayer) -> tuple[np.ndarray, list[Mark]]:
    """Each point of a multipoint is an object. The parts of a multipolygon are one."""
    shapes, marks = [], []
    for shape, mark in zip(layer.shapes, layer.marks, strict=True):
        parts = list(shape.geoms) if isinstance(shape, shapely.MultiPoint) else [shape]
        shapes += parts
        marks += [mark] * len(parts)
    return np.array(shapes, object), marks


def _reprojected(shapes: np.ndarray, source: object, target: object, file: Path) -> np.ndarray:
    from rasterio import warp

    def move(points: np.ndarray) -> np.ndarray:
        return np.stack(warp.transform(source, target, *points.T), -1) if len(points) else points

    try:
        return shapely.transform(shapes, move)
    except Exception as error:  # PROJ's errors have no public base class
        raise ValueError(f"{file}: its coordinates do not fit its CRS ({error})") from error


def _footprint(size: tuple[int, int], georeference: Georeference) -> shapely.Polygon:
    """Bounds in degrees. They run past 180 where the antimeridian crosses the raster."""
    from rasterio import warp

    corners = georeference.corners(np.array([[0, 0, *size]]))[0]
    west, south, east, north = warp.transform_bounds(georeference.crs, WGS84, *corners.min(0), *corners.max(0))
    return shapely.box(west, south, east + 360 * (east < west), north)


def _around_the_earth(footprint: shapely.Polygon) -> list[shapely.Polygon]:
    west, south, east, north = footprint.bounds
    return [shapely.box(west + turn, south, east + turn, north) for turn in (-360, 0, 360)]


def _is_other_date(origin: list[Path], path: Path, footprints: dict[Path, shapely.Polygon]) -> bool:
    """A feature belongs to every raster that it lies on, but not to another picture of its own raster's ground."""
    if len(origin) != 1 or origin[0] == path:
        return False
    own, other = footprints[origin[0]], footprints[path]
    return own.intersection(other).area > SAME_GROUND * own.union(other).area


def _in_pixels(shapes: np.ndarray, size: tuple[int, int], georeference: Georeference) -> np.ndarray:
    matrix = np.reshape(georeference.transform[:6], (2, 3))
    centre = matrix @ [size[0] / 2, size[1] / 2, 1]

    def move(points: np.ndarray) -> np.ndarray:
        if georeference.crs.is_geographic:
            points[:, 0] -= 360 * np.round((points[:, 0] - centre[0]) / 360)
        return (points - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T

    return shapely.transform(shapes, move)


def _box_on(shape: shapely.Geometry, mark: Mark, size: tuple[int, int]) -> LabelledBox | None:
    """The bounds of what lies on the image."""
    width, height = size
    left, top, right, bottom = whole = shape.bounds
    if isinstance(shape, shapely.Point):
        half = POINT_SIDE / 2
        box = [left - half, top - half, right + half, bottom + half]
        is_inside = 0 <= left < width and 0 <= top < height
        return LabelledBox(mark.label, box, point=True, wrong=mark.wrong) if is_inside else None
    if left >= 0 and top >= 0 and right <= width and bottom <= height:
        return LabelledBox(mark.label, whole, wrong=mark.wrong)
    visible = shapely.make_valid(shape).intersection(shapely.box(0, 0, width, height))
    if visible.is_empty or min(np.ptp(np.reshape(visible.bounds, (2, 2)), axis=0)) < 1:
        return None
    is_mostly_cut = visible.envelope.area < LEAST_VISIBLE * shape.envelope.area
    return LabelledBox(mark.label, visible.bounds, is_mostly_cut, wrong=mark.wrong)
