import csv
import json

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from rasterio import warp
from rasterio.crs import CRS
from rasterio.transform import from_origin

from skyground.processing import Georeference, box_dict
from skyground.scene.findings import Findings, SceneFindings

BOXES = np.array([[10.5, 20.0, 70.0, 45.25], [80.0, 90.0, 130.0, 190.0]])
PLACES = {
    "utm": ("EPSG:32633", from_origin(500_000, 5_000_000, 0.05, 0.05)),
    "degrees": ("EPSG:4326", from_origin(-70.5, -33.2, 1e-6, 1e-6)),
    "no code": ("+proj=laea +lat_0=47.3 +lon_0=8.1 +ellps=WGS84 +units=us-ft", from_origin(1000, 2000, 1, 1)),
    "turned": ("EPSG:32633", Affine.translation(500_000, 5_000_000) * Affine.rotation(30) * Affine.scale(0.5, -0.5)),
    "south up": ("EPSG:3857", Affine(0.5, 0, 1e6, 0, 0.5, 6e6)),
    "antimeridian": ("EPSG:32660", from_origin(819_402, 8_118_100 - 10_000_000, 0.5, 0.5)),
    "past 180": ("EPSG:4326", from_origin(179.999, -17, 1e-5, 1e-5)),
}


def findings(places, boxes=BOXES, label="ship"):
    rows = [{"image": "scene.tif", "label": label, "score": 0.75, "box": box_dict(box)} for box in boxes.tolist()]
    return Findings([SceneFindings("scene.tif", rows, place) for place in places], [label])


def place_of(name):
    return Georeference(PLACES[name][1], CRS.from_user_input(PLACES[name][0]))


@pytest.mark.parametrize("ending", [".geojson", ".gpkg"])
@pytest.mark.parametrize("name", PLACES)
def test_polygons_read_back_where_their_pixels_are(name, ending, tmp_path):
    place = place_of(name)
    findings([place]).save(path := tmp_path / f"out{ending}")
    info, _, geometries, _ = pyogrio.raw.read(path)
    assert CRS.from_user_input(info["crs"]) == (place.crs if ending == ".gpkg" else CRS.from_epsg(4326))

    def to_pixels(points):
        x, y = np.array(warp.transform(info["crs"], place.crs, *points.T))
        return np.column_stack(~place.transform * (x % 360 if name == "past 180" else x, y))

    for box, polygon in zip(BOXES, shapely.from_wkb(geometries), strict=True):
        outline = shapely.convex_hull(shapely.transform(polygon, to_pixels))
        assert shapely.hausdorff_distance(outline, shapely.box(*box)) < 0.1


@pytest.mark.parametrize("name", PLACES)
def test_geojson_follows_rfc_7946(name, tmp_path):
    findings([place_of(name)]).save(tmp_path / "out.geojson")
    layer = json.loads((tmp_path / "out.geojson").read_text())
    assert "crs" not in layer
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in layer["features"]]
    parts = shapely.get_parts(shapes)
    assert len(parts) == (3 if name in ("antimeridian", "past 180") else 2)
    assert all(part.exterior.is_ccw and part.area < 1e-5 and np.abs(part.bounds).max() <= 180 for part in parts)


def test_sizes_are_geodesic():
    at_60_north = Georeference(from_origin(0, 8_399_738, 1, 1), CRS.from_epsg(3857))
    np.testing.assert_allclose(at_60_north.sizes_in_metres(np.array([[0, 0, 100, 40]])), [[50.13, 20.02]], atol=0.01)
    np.testing.assert_allclose(place_of("turned").sizes_in_metres(BOXES[1:]), [[25, 50]], rtol=1e-3)


def test_an_empty_geopackage_keeps_its_type_and_fields(tmp_path):
    findings([place_of("utm")], BOXES[:0]).save(tmp_path / "gpkg none.gpkg")
    info = pyogrio.read_info(tmp_path / "gpkg none.gpkg")
    assert (info["features"], info["geometry_type"], info["crs"]) == (0, "Polygon", "EPSG:32633")
    assert {"label", "score", "xmin", "width_m"} <= set(info["fields"])


def test_scenes_in_different_systems_share_one_layer_in_degrees(tmp_path):
    findings([place_of("utm"), place_of("degrees")]).save(tmp_path / "out.gpkg")
    info, _, geometries, _ = pyogrio.raw.read(tmp_path / "out.gpkg")
    assert info["crs"] == "EPSG:4326"
    np.testing.assert_allclose(
        shapely.bounds(shapely.from_wkb(geometries))[::2, :2], [[15, 45.153], [-70.5, -33.2]], atol=1e-3
    )


@pytest.mark.parametrize("label", ["=1+1", "+x", "-x", "@SUM(A1)", "\t=1", " =1"])
def test_csv_holds_no_live_formulas(label, tmp_path):
    findings([None], label=label).save(tmp_path / "out.csv")
    [row, _] = csv.DictReader((tmp_path / "out.csv").open(newline=""))
    assert (row["label"], row["xmin"], row["width_m"]) == (f"'{label}", "10.5", "")
