"""A detector that makes no mistakes, and scenes for it. Whatever goes wrong with them is not the model's fault."""

import time

import numpy as np
import pyogrio
import shapely
from helpers import UTM, write_raster
from rasterio import Affine, warp
from scipy import ndimage
from scipy.spatial import KDTree
from skyground.processing.scene_detections import Detections
from skyground.processing.scene_scanning import TileResult

from skyground.processing import DetectionPipeline

PLACE = UTM["transform"]


class PerfectPipeline(DetectionPipeline):
    """Finds each bright patch."""

    tiles_seen, seconds_a_tile = 0, 0.0

    def _predictor(self, labels):
        return None

    def _detect_tiles(self, *given):
        for tile in given[-1]:
            self.tiles_seen += 1
            time.sleep(self.seconds_a_tile)
            patches = ndimage.find_objects(ndimage.label(tile.pixels[..., 1] > 170)[0])
            boxes = np.reshape([[x.start, y.start, x.stop, y.stop] for y, x in patches], (-1, 4)).astype(float)
            yield TileResult(Detections(boxes, np.ones(len(boxes)), np.zeros(len(boxes), int)), False)


def perfect_like(detector):
    return PerfectPipeline(model=detector.model, processor=detector.processor, task=detector.task, device="cpu")


def harbour(seed=0, width=420, height=330):
    """Pixels, and the boxes of their bright patches."""
    rng = np.random.default_rng(seed)
    texture = ndimage.gaussian_filter(rng.normal(size=(height, width)), 4)
    pixels = np.dstack([(70 + 10 * texture / texture.std()).clip(20, 110)] * 3) * (0.9, 1, 1.1)
    low = np.mgrid[8 : width - 30 : 37, 8 : height - 30 : 37].reshape(2, -1).T
    low += rng.integers(0, 9, low.shape)
    boxes = np.hstack([low, low + rng.integers(12, 22, low.shape)])
    for left, top, right, bottom in boxes:
        pixels[top:bottom, left:right] = (230, 240, 235)
    return pixels.astype(np.uint8), boxes.astype(float)


def cut_up(folder, pixels, side, overlap=0, name="{left}_{top}.tif", start=0, **profile):
    folder.mkdir(exist_ok=True)
    paths = []
    for top in range(start, pixels.shape[0] - overlap, side - overlap):
        for left in range(start, pixels.shape[1] - overlap, side - overlap):
            path, part = folder / name.format(left=left, top=top), pixels[top : top + side, left : left + side]
            paths.append(write_raster(path, part, transform=PLACE * Affine.translation(left, top), **profile))
    return paths


def on_map(shapes, crs):
    """From the harbour's pixels."""

    def move(points):
        return np.column_stack(warp.transform(UTM["crs"], crs, *(PLACE * points.T)))

    return shapely.transform(shapes, move)


def write_area(path, shapes, crs="EPSG:4326", layer=None, **fields):
    columns = [np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()]
    geometries = shapely.to_wkb(on_map(np.array(shapes, object), crs))
    options = {"layer": layer, "geometry_type": "Unknown", "driver": "KML" if str(path).endswith(".kml") else None}
    pyogrio.raw.write(path, geometries, columns, list(fields), crs=crs, **options)
    return path


def centres_of(boxes):
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def assert_found(rows, boxes, tolerance=0.05):
    """By their places and sizes on the Earth, so whatever file each row names."""
    np.testing.assert_equal(len(rows), len(boxes))
    places = [[row[name] for row in rows] for name in ("longitude", "latitude")]
    centres = np.column_stack(~PLACE * np.array(warp.transform("EPSG:4326", UTM["crs"], *places)))
    found = np.hstack([centres, [[row["width_m"] * 2, row["height_m"] * 2] for row in rows]])
    expected = np.hstack([centres_of(boxes), boxes[:, 2:] - boxes[:, :2]])
    np.testing.assert_allclose(found[KDTree(found).query(expected)[1]], expected, 0, tolerance)
