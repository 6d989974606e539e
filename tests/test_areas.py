import csv
import json
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from helpers import corners, noise, write_raster
from perfect import assert_found, centres_of, cut_up, harbour, on_map, write_area
from PIL import Image
from rasterio import Affine

import skyground
from skyground.scene.area_files import read_area

PIXELS, BOXES = harbour()
NORTH = shapely.Polygon([(20, 10), (400, 30), (300, 150), (30, 120)], [[(100, 50), (190, 50), (190, 100), (100, 100)]])
SOUTH = shapely.MultiPolygon([shapely.box(10, 200, 150, 320), shapely.box(250, 230, 410, 300)])


@pytest.fixture(autouse=True)
def port(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_raster("port.tif", PIXELS)


def inside(shape):
    return BOXES[shapely.contains_xy(shape, centres_of(BOXES) + 1e-3)]


@pytest.mark.parametrize(
    ("name", "crs"),
    [("a.geojson", "EPSG:4326"), ("a.gpkg", "EPSG:3857"), ("a;!.shp", "EPSG:3035"), ("a.kml", "EPSG:4326")],
)
@pytest.mark.parametrize("is_tiled", [False, True])
def test_each_polygon_gets_its_own_count(name, crs, is_tiled, perfect):
    write_area(Path("b").with_suffix(Path(name).suffix), [NORTH, SOUTH], crs, name=["North", "Süd"])
    for part in Path().glob("b.*"):
        part.rename(part.with_stem(Path(name).stem))
    found = skyground.detect(cut_up(Path("tiles"), PIXELS, 100) if is_tiled else "port.tif", "ship", perfect, area=name)
    assert found.counts_by_area() == {"North": {"ship": len(inside(NORTH))}, "Süd": {"ship": len(inside(SOUTH))}}
    assert_found([row for row in found.rows if row["area_name"] == "North"], inside(NORTH))
    assert found.doubts() == {}


def test_a_border_gives_an_object_to_one_side_and_an_overlap_to_both(perfect):
    x = centres_of(BOXES)[40, 0]
    shapes = [shapely.box(0, 0, x, 330), shapely.box(x, 0, 420, 330), shapely.box(0, 0, 420, 330)]
    found = skyground.detect("port.tif", "ship", perfect, area=write_area("a.gpkg", shapes, "EPSG:32633"))
    west, east, both = (counts["ship"] for counts in found.counts_by_area().values())
    assert west + east == both == len(found.rows) == len(BOXES)


def test_the_command_counts_by_area_and_says_what_has_no_imagery(run_perfect):
    shapes = [NORTH, shapely.box(320, 200, 520, 330), shapely.box(900, 0, 990, 90)]
    write_area("a.gpkg", shapes, district=["=North", "Half", "Beyond"])
    status, out, err = run_perfect("port.tif", "--area", "a.gpkg", "--out", "out.csv", "--plot", "out.png")
    assert status == 0 and "cover only 50% of 'Half', 0% of 'Beyond'" in err
    assert [line.split(None, 2) for line in out.splitlines()[-3:]] == [
        [str(len(inside(NORTH))), "ship", "=North"],
        [str(len(inside(shapes[1]))), "ship", "Half  (the images cover 50%)"],
        ["0", "ship", "Beyond  (the images cover 0%)"],
    ]
    assert {row["area_name"] for row in csv.DictReader(Path("out.csv").read_text().splitlines())} == {"'=North", "Half"}
    assert run_perfect("port.tif", "--area", "a.gpkg", "--out", "out.csv")[0] == 0


def test_results_can_go_into_the_areas_geopackage_again_and_again(run_perfect):
    write_area("project.gpkg", [NORTH], layer="district")
    for _ in range(2):
        assert run_perfect("port.tif", "--area", "project.gpkg", "--out", "project.gpkg")[0] == 0
    assert pyogrio.read_info("project.gpkg", layer="project")["features"] == len(inside(NORTH))


def test_bounds_search_fewer_tiles_and_give_the_whole_scenes_rows(detector, perfect):
    bounds = on_map(shapely.box(5, 5, 65, 65), "EPSG:4326").bounds
    skyground.detect("port.tif", "ship", perfect, area=" [{}, {} {},{}]".format(*bounds))
    assert perfect.tiles_seen == 3
    whole, part = (skyground.detect("port.tif", "ship", detector, 0, area=area).rows for area in (None, bounds))
    is_small = np.ptp(corners(part).reshape(-1, 2, 2), axis=1).max(1) < 40
    assert is_small.any()
    assert all(list(box) in corners(whole).tolist() for box in corners(part)[is_small])
    assert shapely.contains_xy(shapely.box(*bounds), [(row["longitude"], row["latitude"]) for row in part]).all()


def test_files_away_from_the_area_are_not_read(perfect):
    write_raster("far.tif", noise(300, 300), transform=Affine(0.5, 0, 6e5, 0, -0.5, 5e6))
    Path("far.tif").write_bytes(Path("far.tif").read_bytes()[:3000])
    Image.fromarray(PIXELS).save("photo.png")
    found = skyground.detect(".", "ship", perfect, area=on_map(NORTH, "EPSG:4326"))
    assert_found(found.rows, inside(NORTH))
    assert list(found.failures) == ["./photo.png"] and "an area cannot be laid on it" in found.notes[0]


def test_the_whole_world_and_the_antimeridian_are_areas_too(perfect):
    assert_found(skyground.detect("port.tif", "ship", perfect, area="-180,-90,180,90").rows, BOXES)
    write_raster("fiji.tif", PIXELS, crs="EPSG:32660", transform=Affine(0.5, 0, 819_350, 0, -0.5, -1_881_900))
    west, east, both = (
        len(skyground.detect("fiji.tif", "ship", perfect, area=(left, -18, right, -16)).rows)
        for left, right in ((179, 180), (-180, -179), (179, -179))
    )
    assert 0 < west < west + east == both == len(BOXES)


def test_a_layer_without_a_crs_and_with_a_twisted_ring_is_still_read(perfect):
    twisted = shapely.Polygon([(0, 0), (420, 329.3), (420, 0.4), (0, 330)])
    write_area("a.shp", [twisted], "EPSG:32633")
    Path("a.prj").unlink()
    found = skyground.detect("port.tif", "ship", perfect, area="a.shp")
    assert_found(found.rows, inside(shapely.make_valid(twisted)))
    assert "states no CRS" in found.notes[0]


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({}, ["1", "2"]),
        ({"NAME_0": ["Italy", "Italy"], "code": ["x", "y"], "NAME_1": ["a", "b"]}, ["a", "b"]),
        ({"Name": ["a; b", "a, b"], "code": ["x", "y"]}, ["a, b #1", "a, b #2"]),
        ({"id": [7, 9], "size": [0.5, 2.5]}, ["7", "9"]),
        ({"name": ["", "b"]}, ["1", "b"]),
    ],
)
def test_polygons_get_names_that_tell_them_apart(fields, names):
    assert read_area(write_area("a.gpkg", [NORTH, SOUTH], **fields)).names == names


@pytest.mark.parametrize(
    ("area", "message"),
    [
        ("gone.gpkg", "gone.gpkg: no such file"),
        ("port.tif", "is not a readable vector layer"),
        ("points.geojson", "holds no polygons"),
        ("two.gpkg", "name one, as two.gpkg:a"),
        ("two.gpkg:c", "is not a readable vector layer"),
        ("15,45,16", "four numbers"),
        ("16,45,15,46", "east is not beyond its west"),
        ("500000,4999000,501000,5000000", "for another CRS, give a file"),
        ("45,15,46,16", "touches no image. As west,south,east,north it is 45,15,46,16; port.tif is 15,45.15"),
    ],
)
def test_a_wrong_area_gets_one_line(area, message, run):
    write_area("points.geojson", [shapely.Point(5, 5)])
    for layer in "ab":
        write_area("two.gpkg", [NORTH], layer=layer)
    status, out, err = run("detect", "port.tif", "--labels", "ship", "--area", area, "--model", "never loaded")
    assert (status, out, len(err.splitlines())) == (1, "", 1) and message in err


def test_ground_answers_inside_the_area(run, grounder_folder):
    shape = shapely.box(220, 100, 400, 300)
    options = ["--area", write_area("a.geojson", [shape]), "--top-k", 2, "--plot", "out.png", "--heat-maps"]
    status, out, _ = run("ground", "port.tif", "--text", "a ship", "--model", grounder_folder, *options)
    assert status == 0
    assert shapely.contains_xy(shape, centres_of(corners(json.loads(out)))).tolist() == [True, True]
