"""Rasters labelled in a GIS. Shapes are put on the map by rasterio's own transforms, and must come back as pixels."""

import json

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from helpers import noise
from label_writers import objects_by_image, write_files
from PIL import Image
from rasterio import Affine, warp

import skyground
from skyground.data.builder import load_examples, load_labelled
from skyground.data.expressions import describe
from skyground.processing import open_image

UTM = ("EPSG:32633", Affine(0.5, 0, 500_000, 0, -0.5, 6_000_000))
GRIDS = {
    "utm": UTM,
    "turned": ("EPSG:32633", Affine(0.4, 0.3, 500_000, 0.3, -0.4, 6_000_000)),
    "degrees at 70 north": ("EPSG:4326", Affine(1e-5, 0, 20, 0, -1e-5, 70)),
    "degrees past 180": ("EPSG:4326", Affine(1e-5, 0, 179.9995, 0, -1e-5, -17)),
    "across the antimeridian": ("EPSG:32760", Affine(1, 0, 819_400, 0, -1, 8_118_000)),
}
BOXES = [[10, 20, 30, 45], [150, 5, 175, 30]]


def write_raster(path, grid=UTM, left=0, width=200):
    crs, (a, b, c, d, e, f, *_) = grid
    path.parent.mkdir(exist_ok=True)
    transform = Affine(a, b, c + a * left, d, e, f + d * left)
    with rasterio.open(path, "w", "GTiff", width, 100, 3, crs, transform, "uint8") as raster:
        raster.write(np.moveaxis(noise(100, width), -1, 0))
    return path


def write_layer(path, shapes, grid=UTM, crs="EPSG:4326", layer=None, **fields):
    """`shapes` are in the pixels of `grid`."""

    def on_map(points):
        x, y = rasterio.transform.xy(grid[1], points[:, 1], points[:, 0], offset="ul")
        return np.stack(warp.transform(grid[0], crs or grid[0], x, y), -1)

    fields = fields or {"label": ["ship"] * len(shapes)}
    columns = [np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()]
    shapes = shapely.to_wkb(shapely.transform(shapes, on_map))
    pyogrio.raw.write(str(path), shapes, columns, list(fields), layer=layer, crs=crs, geometry_type="Unknown")
    return path


def boxes(*corners):
    return [shapely.box(*box) for box in corners]


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize(("ending", "crs"), [(".gpkg", "EPSG:3857"), (".geojson", "EPSG:4326"), (".shp", "EPSG:4326")])
def test_a_layer_in_any_crs_gives_the_pixels_that_it_was_drawn_on(grid, ending, crs, tmp_path):
    write_raster(tmp_path / "scene.tif", GRIDS[grid])
    shapes = [*boxes(BOXES[0]), shapely.Polygon([(150, 10), (160, 5), (175, 30)])]
    layer = write_layer(tmp_path / f"mine{ending}", shapes, GRIDS[grid], crs, LABEL=["Ship", "storage_tank"])
    data = load_labelled("vector", tmp_path, "all")
    [row] = data.rows
    assert row["labels"] == ["ship", "storage tank"] and row["points"] == [False, False]
    np.testing.assert_allclose(row["boxes"], BOXES, atol=0.01)
    assert set(data.label_files) == set(tmp_path.glob(f"{layer.stem}.*"))


def test_points_and_wrong_marks_are_kept_apart(tmp_path):
    shapes = [*boxes(*BOXES), shapely.MultiPoint([(60, 50), (2, 90), (900, 0)])]
    layer = write_layer(tmp_path / "a.gpkg", shapes, label=["ship", "ship", "tree"], wrong=[False, True, False])
    data = load_examples([write_raster(tmp_path / "scene.tif")], layer)
    [row] = data.rows
    assert (row["labels"], row["points"]) == (["ship", "tree", "tree"], [False, True, True])
    np.testing.assert_allclose(np.reshape(row["boxes"][1:], (2, 2, 2)).mean(1), [(60, 50), (2, 90)], atol=0.01)
    assert row["wrong_labels"] == ["ship"] and row["gsd"] == pytest.approx(0.5, rel=0.01)
    np.testing.assert_allclose(row["wrong_boxes"], BOXES[1:], atol=0.01)
    assert data.summary()[0] == "1 image, 3 boxes (2 from points), and 1 marked wrong"
    assert f"1 feature with no shape or on no raster: {layer}" in data.summary()[2]
    assert describe(data, 1).has_texts


def test_tiles_share_an_object_and_an_unlabelled_tile_is_no_background(tmp_path):
    for left in (0, 100, 200):
        write_raster(tmp_path / f"tiles/{left}.tif", left=left, width=100)
    data = load_examples(tmp_path / "tiles", write_layer(tmp_path / "a.gpkg", boxes([70, 20, 110, 45])))
    assert objects_by_image(data, tmp_path) == {
        "tiles/0.tif": [("ship", [70, 20, 100, 45])],
        "tiles/100.tif": [("ship", [0, 20, 10, 45])],
    }
    assert list(data.rows["difficult"]) == [[False], [True]]
    assert "200.tif" in data.summary()[-1]


@pytest.mark.parametrize("ending", [".json", ".csv", ".geojson", ".gpkg"])
def test_our_own_output_reads_back_on_the_picture_that_it_came_from(ending, tmp_path, detector_folder):
    may, june = (write_raster(tmp_path / month / "scene.tif") for month in ("may", "june"))
    found = skyground.detect(june, ["=ship"], model=detector_folder, threshold=0)
    found.save(tmp_path / f"found{ending}")
    [row] = load_examples([may, june], tmp_path / f"found{ending}").rows
    assert row["image"] == str(june) and set(row["labels"]) == {"=ship"}
    expected = np.unique([list(item["box"].values()) for item in found.rows], axis=0)
    assert np.abs(np.array(row["boxes"])[:, None] - expected).max(2).min(0).max() < 0.01


def test_rows_edited_in_a_spreadsheet_label_a_plain_photo(tmp_path):
    text = "\ufeffLabel;xmin;ymin;xmax;ymax;wrong\r\nship;10,5;20;30;45;\r\n;;;;;\r\nship;50;5;75;30;TRUE\r\n"
    write_files(tmp_path, {"a.jpg": (100, 50), "mine.csv": text})
    [row] = load_labelled("vector", tmp_path / "a.jpg", "mine").rows
    assert (row["boxes"], row["wrong_boxes"]) == ([[10.5, 20, 30, 45]], [[50, 5, 75, 30]])


def test_a_table_of_longitudes_and_latitudes_gives_points(tmp_path):
    write_raster(tmp_path / "scene.tif", GRIDS["degrees at 70 north"])
    write_files(tmp_path, {"trees.csv": "label,latitude,longitude\ntree,69.9995,20.001\n"})
    [row] = load_labelled("vector", tmp_path / "trees.csv", "all").rows
    np.testing.assert_allclose(row["boxes"], [[92, 42, 108, 58]], atol=0.01)


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("ending", [".shp", ".geojson"])
def test_a_layer_with_no_crs_takes_the_rasters_under_any_name(ending, tmp_path):
    write_raster(tmp_path / "plain/scene.tif")
    write_layer(tmp_path / f"plain/mine{ending}", boxes(*BOXES), crs=None)
    data = load_labelled("vector", (tmp_path / "plain").rename(tmp_path / "new! #1"), "all")
    np.testing.assert_allclose(data.rows[0]["boxes"], BOXES, atol=0.01)
    assert "no CRS" in data.summary()[-1]


def test_a_project_with_several_labelled_layers_needs_one_named(tmp_path):
    scene, project = write_raster(tmp_path / "scene.tif"), tmp_path / "project.gpkg"
    write_layer(project, boxes([0, 0, 99, 99]), layer="parcels", owner=["town"])
    write_layer(project, boxes(BOXES[0]), layer="mine")
    assert len(load_examples(scene, project).rows[0]["boxes"]) == 1
    write_layer(project, boxes(*BOXES), layer="found")
    with pytest.raises(ValueError, match=r"name one, as project\.gpkg:"):
        load_examples(scene, project)
    assert len(load_labelled("vector", tmp_path, "project.gpkg:found").rows[0]["boxes"]) == 2


@pytest.mark.parametrize(
    ("shape", "fields", "message"),
    [
        ([0, 0, 9, 9], {"name": ["ship"]}, "`label` field; its fields are name"),
        ([0, 0, 9, 9], {"label": [""]}, "feature 1: a class needs a name"),
        ([0, 0, 9, 9], {"label": ["ship"], "wrong": ["maybe"]}, "feature 1: `wrong` is true or false"),
        ([900, 0, 909, 9], {}, "none of its features lies on"),
    ],
)
def test_a_layer_that_cannot_label_is_named(shape, fields, message, tmp_path):
    layer = write_layer(tmp_path / "mine.gpkg", boxes(shape), **fields)
    with pytest.raises(ValueError, match=f"mine.gpkg.*{message}"):
        load_examples(write_raster(tmp_path / "scene.tif"), layer)


def test_a_map_layer_needs_a_georeferenced_image(tmp_path):
    write_files(tmp_path, {"a.jpg": (100, 50)})
    with pytest.raises(ValueError, match=r"a\.jpg: has no CRS"):
        load_examples(tmp_path, write_layer(tmp_path / "mine.gpkg", boxes(*BOXES)))


def pixels_in_boxes(row):
    with open_image(row["image"]) as scene:
        return scene.width * scene.height, [scene.read(tuple(map(round, box))).tobytes() for box in row["boxes"]]


@pytest.mark.parametrize("name", ["scene.tif", "my port?.png"])
def test_a_lone_scene_is_cut_into_fit_and_holdout(name, tmp_path):
    Image.fromarray(noise(100, 200)).save(tmp_path / name)
    sides = [{"xmin": x, "ymin": 20, "xmax": x + 12, "ymax": 40} for x in range(0, 200, 20)]
    (tmp_path / "mine.json").write_text(json.dumps([{"label": "ship", "box": box} for box in sides]))
    whole, fit, holdout = (
        pixels_in_boxes(load_labelled("vector", tmp_path, split).rows[0]) for split in ("all", "all:fit", "all:holdout")
    )
    assert len(holdout[1]) == 2
    assert (fit[0] + holdout[0], fit[1] + holdout[1]) == whole
    (tmp_path / "mine.json").write_text(json.dumps([{"label": "ship", "box": sides[0]}]))
    with pytest.raises(ValueError, match="label more, or leave out validation"):
        load_labelled("vector", tmp_path, "all:holdout")
