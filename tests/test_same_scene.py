"""One scene gives one count, however it is stored."""

import numpy as np
import pytest
import rasterio
from helpers import write_raster
from rasterio import warp
from rasterio.transform import from_origin
from scipy import ndimage
from scipy.spatial import KDTree
from skyground.processing.scene_detections import Detections
from skyground.processing.scene_scaling import choose_scale
from skyground.processing.scene_scanning import Scanner, TileResult

from skyground.processing import open_image

SIDE, METRES = 300, 0.5
RESOLUTIONS = (0.4, 0.6)
DEPTHS = [("uint8", 1), ("uint16", 8), ("uint16", 50), ("int16", 16), ("float32", 1 / 255), ("float64", 30)]
FILLS = {
    "uint8": [0, 255],
    "uint16": [0, 65535],
    "int16": [-9999, 0, 32767],
    "float32": [np.nan, -9999, 0, 255, 3.4e38, -3.4e38],
    "float64": [np.nan, 0, -1.7e308, 1.7e308],
}


def find_squares(tiles):
    """As fussy as a model: it knows bright squares of about one size on a darker ground, and nothing else."""
    for tile in tiles:
        grey, boxes = tile.pixels[..., :3].mean(2), []
        for rows, columns in ndimage.find_objects(ndimage.label(grey > 200)[0]):
            height, width = rows.stop - rows.start, columns.stop - columns.start
            if min(height, width) >= 7 and max(height, width) <= min(18, 1.35 * min(height, width)):
                boxes.append([columns.start, rows.start, columns.stop, rows.stop])
        yield TileResult(Detections(np.reshape(boxes, (-1, 4)), np.ones(len(boxes)), np.zeros(len(boxes), int)), False)


def draw(rng):
    """An 8-bit scene of sea or of land, and the centres of its squares in pixels."""
    texture = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), 3)
    level, roughness = [(30, 1), (70, 12)][rng.integers(2)]
    grey = level + roughness * texture / texture.std()
    places = np.mgrid[25 : SIDE - 20 : 36, 25 : SIDE - 20 : 36].reshape(2, -1).T
    centres = rng.permutation(places + rng.integers(-6, 7, places.shape))[: rng.choice([1, 5, 40])]
    for x, y in centres:
        grey[y - 6 : y + 6, x - 6 : x + 6] = rng.uniform(225, 245, (12, 12))
    return grey.clip(5, 250) * np.reshape([1, 0.97, 0.94], (3, 1, 1)), centres


def choose_grid(rng, longitude, latitude):
    """A CRS, and a north-up grid in it that leaves a margin around the scene."""
    north = latitude > 0
    crs, metres_a_unit = [
        (f"EPSG:{(32601 if north else 32701) + int((longitude + 180) // 6)}", 1),
        ("EPSG:4326", 111_200),
        ("EPSG:3857", np.cos(np.radians(latitude))),
        ("EPSG:4087", 1),  # equidistant cylindrical
        ("EPSG:6933", 0.866 / np.cos(np.radians(latitude))),  # cylindrical equal-area
        (f"+proj=tmerc +lon_0={longitude} +units=us-ft +datum=WGS84", 0.3048),
    ][rng.integers(6)]
    return crs, rng.choice([0.3, 0.5]) / metres_a_unit


def store(path, scene, placement, rng, crs, step):
    west, south, east, north = warp.transform_bounds(
        placement["src_crs"], crs, *np.repeat([-1, 1], 2) * SIDE * METRES / 2
    )
    margin = rng.choice([4, 60])
    shape = (3, round((north - south) / step) + margin, round((east - west) / step) + margin)
    grid = from_origin(west - margin * step, north + margin * step, step, step)
    warped = np.full(shape, np.nan)
    warp.reproject(scene, warped, dst_crs=crs, dst_transform=grid, dst_nodata=np.nan, resampling=1, **placement)

    dtype, gain = DEPTHS[rng.integers(len(DEPTHS))]
    fill, is_declared = rng.choice(FILLS[dtype]), rng.random() < 0.3
    values = np.where(np.isnan(warped), fill, warped * gain)
    has_glints = dtype in ("float32", "float64") and rng.random() < 0.5
    if has_glints:
        values[:, rng.integers(shape[1], size=20), rng.integers(shape[2], size=20)] = 1e5 * gain
    options = {"crs": crs, "transform": grid, "nodata": fill if is_declared else None}
    write_raster(path, np.moveaxis(values, 0, -1).astype(dtype), **options)
    return f"{crs}, {dtype} × {gain:.3g}, fill {fill}, declared: {is_declared}, glints: {has_glints}"


@pytest.mark.parametrize("seed", range(24))
def test_projection_latitude_depth_and_fill_change_neither_count_nor_places(seed, tmp_path):
    rng = np.random.default_rng(seed)
    scene, centres = draw(rng)
    longitude, latitude = rng.uniform(-170, 170), rng.choice([-1, 1]) * rng.choice([1, 30, 45, 60, 70, 76])
    local = rasterio.CRS.from_string(f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +datum=WGS84")
    placement = {"src_crs": local, "src_transform": from_origin(-SIDE * METRES / 2, SIDE * METRES / 2, METRES, METRES)}
    storage = store(tmp_path / "a.tif", scene, placement, rng, *choose_grid(rng, longitude, latitude))

    with open_image(tmp_path / "a.tif") as source:
        [found] = Scanner(find_squares, 192, 48).scan([source], [choose_scale(source, RESOLUTIONS)])
    assert len(found) == len(centres), (storage, latitude, source.notes)
    metres = source.georeference.corners(found.boxes, local).mean(1)
    assert KDTree(metres).query((centres - SIDE / 2) * [METRES, -METRES])[0].max() < 1
