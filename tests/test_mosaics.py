"""Files that adjoin or overlap are one scene, and pictures of different dates are not."""

import gc
import json
import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import rasterio
from helpers import UTM, corners, noise, write_raster
from perfect import PLACE, assert_found, centres_of, cut_up, harbour
from PIL import ExifTags, Image
from rasterio import Affine, warp

import skyground
from skyground.processing import UNSTRETCHED, open_image, start_opening
from skyground.scene import sheets
from skyground.scene.mosaic import Mosaic
from skyground.scene.mosaic_source import MosaicSource

PIXELS, BOXES = harbour()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def source_of(paths, **reading):
    return MosaicSource(Mosaic([sheets.survey(str(path), str(path)) for path in paths]), **reading)


def write_warped(path, left, right, crs, metres, **profile):
    """Some columns of the harbour, with the margin that warping leaves."""
    part, place = np.moveaxis(PIXELS[:, left:right], -1, 0), PLACE * Affine.translation(left, 0)
    bounds = rasterio.transform.array_bounds(*part.shape[1:], place)
    size = {"dst_width": round((right - left) / 2 / metres), "dst_height": round(len(PIXELS) / 2 / metres)}
    grid, width, height = warp.calculate_default_transform(UTM["crs"], crs, *part.shape[:0:-1], *bounds, **size)
    warped = np.zeros((3, height, width), np.uint8)
    warp.reproject(part, warped, place, src_crs=UTM["crs"], dst_transform=grid, dst_crs=crs, resampling=1)
    return write_raster(path, np.moveaxis(warped, 0, -1), crs=crs, transform=grid, **profile)


@pytest.mark.parametrize(("side", "overlap"), [(500, 0), (100, 0), (150, 40), (280, 210)])
@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(8)])
def test_whole_adjoining_and_overlapping_files_give_each_object_once(side, overlap, gain, perfect):
    cut_up(Path("tiles"), PIXELS * gain, side, overlap)
    found = skyground.detect("tiles", "ship", perfect)
    assert_found(found.rows, BOXES)
    assert found.doubts() == {}
    assert sum("stretched" in note for note in found.notes) == (gain > 1)


def test_a_row_names_a_file_that_shows_its_centre_and_has_its_box_in_that_files_pixels(perfect):
    cut_up(Path("tiles"), PIXELS, 100)
    rows = skyground.detect("tiles", "ship", perfect).rows
    offsets = np.array([Path(row["image"]).stem.split("_") for row in rows], int)
    assert sorted((corners(rows) + np.tile(offsets, 2)).tolist()) == sorted(BOXES.tolist())
    assert ((centres_of(corners(rows)) >= 0) & (centres_of(corners(rows)) <= 100)).all()
    assert corners(rows).max() > 100


def test_a_real_model_gets_the_same_pixels_from_tiles_as_from_one_file(detector):
    pixels = noise(200, 260).astype(np.uint16) * 5
    whole = skyground.detect(write_raster("whole.tif", pixels), "ship", detector, 0).rows
    tiles = skyground.detect(cut_up(Path("tiles"), pixels, 90, 20), "ship", detector, 0).rows
    assert sorted(row["score"] for row in tiles) == sorted(row["score"] for row in whole)


@pytest.mark.parametrize(
    ("crs", "metres"), [("EPSG:32634", 0.5), ("EPSG:4326", 0.5), ("EPSG:3857", 0.3), (UTM["crs"], 0.8)]
)
@pytest.mark.parametrize(("overlap", "nodata"), [(0, 0), (0, None), (170, 0), (170, None)])
def test_files_in_other_systems_and_resolutions_join(crs, metres, overlap, nodata, perfect):
    paths = [write_raster("west.tif", PIXELS[:, : 204 + overlap])]
    paths.append(write_warped("east.tif", 204, 420, crs, metres, nodata=nodata))
    found = skyground.detect(paths, "ship", perfect)
    assert_found(found.rows, BOXES, tolerance=3)
    for scene in found.scenes:
        with open_image(scene.image) as source:
            pixels = np.asarray(source.read((0, 0, source.width, source.height)))
        x, y = centres_of(corners(scene.rows)).T
        assert np.mean(pixels[y.astype(int), x.clip(0, source.width - 1).astype(int), 1] > 170) > 0.9


def test_a_black_margin_hides_no_other_files_ground(perfect):
    first = PIXELS.copy()
    first[:, 200:] = 0
    found = skyground.detect([write_raster("a.tif", first), write_raster("b.tif", PIXELS - first)], "ship", perfect)
    assert_found(found.rows, BOXES)
    assert corners(found.scenes[0].rows)[:, 0].max() < 200 <= corners(found.scenes[1].rows)[:, 2].min()


def test_photos_with_world_files_and_files_of_another_depth_join(perfect):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 3
    Image.fromarray(PIXELS[:, :260]).save("a.jpg", quality=95, exif=tags)
    Path("a.jgw").write_text("0.5\n0\n0\n-0.5\n500000.25\n4999999.75\n")
    Path("a.prj").write_text(rasterio.CRS.from_string(UTM["crs"]).to_wkt())
    write_raster("b.tif", PIXELS[:, 100:].astype(np.uint16) * 8, transform=PLACE * Affine.translation(100, 0))
    assert_found(skyground.detect(["b.tif", "a.jpg"], "ship", perfect).rows, BOXES, tolerance=1)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_photos_bands_are_its_picture(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    Image.fromarray(noise(20, 30)).save("a.png", exif=tags)
    with start_opening("a.png", stretch=UNSTRETCHED).finish() as source:
        np.testing.assert_equal(source.read_bands((2, 3, 9, 15))[0], np.asarray(source.read((2, 3, 9, 15))))


def test_tiles_join_across_the_antimeridian(perfect):
    for name, part, west in (("a.tif", PIXELS[:, :204], 180 - 204 * 5e-6), ("b.tif", PIXELS[:, 204:], -180)):
        write_raster(name, part, crs="EPSG:4326", transform=Affine(5e-6, 0, west, 0, -5e-6, 1))
    assert skyground.detect(".", "ship", perfect).counts() == {"ship": len(BOXES)}


@pytest.mark.parametrize(("overlap", "start"), [(0, 0), (30, 0), (0, 5)])
def test_two_dates_are_two_mosaics_unless_the_user_says_otherwise(overlap, start, run_perfect):
    later = PIXELS.copy()
    for left, top, right, bottom in BOXES[::2].astype(int):  # these have left, and nothing else has changed
        later[top:bottom, left:right] = 70
    cut_up(Path("all"), PIXELS, 150, overlap, "{left}_{top}_may.tif")
    cut_up(Path("all"), later, 150, overlap, "{left}_{top}_june.tif", start)
    status, out, err = run_perfect("all", "--out", "both.json")
    rows = json.loads(Path("both.json").read_text())
    assert_found([row for row in rows if "may" in row["image"]], BOXES)
    assert_found([row for row in rows if "june" in row["image"]], BOXES[1::2])
    assert status == 0 and "different dates" in err and "repeated ground" in out
    assert f"{len(BOXES)}  ship   all/0_0_may.tif and" in out

    status, out, err = run_perfect(*Path("all").glob("*may*"), *Path("all").glob("*june*"), "--mosaic")
    assert_found(json.loads(out), BOXES)
    status, out, err = run_perfect("all", "--no-mosaic")
    assert len(json.loads(out)) >= len(rows) + overlap and "mosaic" not in err


def test_a_copy_is_counted_once_unless_it_is_dated_otherwise(perfect):
    for name in ("copy.tif", "port_20240501.tif", "port_2024-06-01.tif"):
        write_raster(name, PIXELS)
    assert_found(skyground.detect(["copy.tif", "port_20240501.tif"], "ship", perfect).rows, BOXES)
    found = skyground.detect(["port_20240501.tif", "port_2024-06-01.tif"], "ship", perfect)
    assert len(found.rows) == 2 * len(BOXES) and "(2024-05-01)" in found.notes[0]


def test_neighbours_whose_margins_differ_are_joined_with_a_notice(perfect):
    write_raster("a.tif", PIXELS[:, :230] - 15)
    write_raster("b.tif", PIXELS[:, 190:], transform=PLACE * Affine.translation(190, 0))
    found = skyground.detect(".", "ship", perfect)
    assert_found(found.rows, BOXES)
    assert "differ where their margins overlap" in found.notes[1]


def test_a_far_coarser_picture_does_not_swallow_a_fine_one(perfect):
    write_raster("coarse.tif", np.full((200, 200, 3), 60, np.uint8), transform=PLACE * Affine.scale(20))
    assert_found(skyground.detect(["coarse.tif", write_raster("fine.tif", PIXELS)], "ship", perfect).rows, BOXES)


def test_a_deep_stack_is_not_compared_pair_by_pair(perfect, monkeypatch):
    monkeypatch.setattr(sheets.OpenSheets, "use", None)
    found = skyground.detect([write_raster(f"{n}.tif", PIXELS[:40, :40]) for n in range(40)], "ship", perfect)
    assert (found.counts(), found.doubts()) == ({"ship": 40}, {"ship": "repeated ground"})


@pytest.mark.parametrize("length", [10, 20_000])
def test_a_damaged_tile_costs_its_neighbours_nothing(length, run_perfect):
    cut_up(Path("tiles"), PIXELS, 111)
    os.truncate("tiles/111_111.tif", length)
    status, out, err = run_perfect("tiles")
    assert_found(json.loads(out), BOXES[~((centres_of(BOXES) > 111) & (centres_of(BOXES) < 222)).all(1)], tolerance=4)
    assert status == 1 and "111_111.tif: is not a readable image" in err


def diagonal(count, gain=1):
    """Files that meet at their corners, each with one object."""
    shutil.rmtree("line", ignore_errors=True)
    Path("line").mkdir()
    for step in range(count):
        place = PLACE * Affine.translation(40 * step, 40 * step)
        write_raster(f"line/{step:04}.tif", PIXELS[:40, :40] * gain, transform=place)
    return sorted(Path("line").iterdir())


def test_a_sparse_mosaic_costs_what_its_files_do_and_keeps_few_open(perfect, monkeypatch):
    monkeypatch.setattr(sheets, "MOST_OPEN", 12)

    def measure(count):
        paths, open_files, perfect.tiles_seen = diagonal(count), [0], 0

        def count_open(*_):
            open_files.append(len(os.listdir("/dev/fd")))  # noqa: PTH208

        gc.collect()
        tracemalloc.start()
        found = skyground.detect(paths, "ship", perfect, on_progress=count_open, resume=False)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(found.rows) == count and len(found.mosaics) == 1
        return perfect.tiles_seen, max(open_files), peak

    few, many = measure(28), measure(78)  # both fill the largest window that is ever read
    assert many[0] < 4 * few[0] and many[1] <= few[1] + 2 and many[2] < 1.5 * few[2]


def test_a_sparse_mosaics_stretch_comes_from_its_files():
    paths = diagonal(30, np.uint16(8))
    with source_of(paths) as mosaic, open_image(paths[0]) as one:
        shown = np.asarray(mosaic.read((400, 400, 440, 440))).astype(int)
        assert np.abs(shown - np.asarray(one.read((0, 0, 40, 40)))).mean() < 3


def test_a_mosaic_gets_one_plot_and_one_answer(run_perfect, grounder):
    paths = cut_up(Path("tiles"), PIXELS, 150)
    assert run_perfect("tiles", "--plot", "out.png", "--out", "out.gpkg")[0] == 0
    assert sorted(path.name for path in Path().iterdir()) == ["out.gpkg", "out.png", "tiles"]
    [tiled], [whole] = (skyground.ground(it, "a ship", grounder).rows for it in (paths, write_raster("a.tif", PIXELS)))
    assert all(tiled[name] == pytest.approx(whole[name]) for name in ("score", "longitude", "latitude", "width_m"))
