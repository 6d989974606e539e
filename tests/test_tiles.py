"""Counts with a perfect detector: whatever goes wrong here is the tiling's or the merge's fault."""

import time

import numpy as np
import pytest
from helpers import REAL_DATA, needs_real_data, noise
from PIL import Image
from scipy.spatial import KDTree
from skyground.processing.scene_detections import Detections, overlapping_pairs
from skyground.processing.scene_scanning import Scanner, TileResult
from skyground.processing.scene_seams import merge_tiles
from skyground.processing.scene_tiling import plan_tiles

from skyground.data.label_files import parse_dota
from skyground.processing import PixelSource, areas, image_scratch, intersections, iou, open_image, scene_scanning

TILINGS = [(800, 160), (512, 96)]


class Blank(PixelSource):
    def read(self, window):
        return Image.new("RGB", (window[2] - window[0], window[3] - window[1]))

    def read_resized(self, area, size):
        return Image.new("RGB", size)


def seen_in(window, boxes, labels):
    visible = intersections(boxes, np.array(window))
    rows = areas(visible) > 0
    return Detections(visible[rows], np.ones(rows.sum()), labels[rows])


def scan(boxes, size, tiling, labels=None, jitter=0.0, capacity=None, scale=1.0):
    rng, labels = np.random.default_rng(0), np.zeros(len(boxes), int) if labels is None else labels

    def detect(tiles):
        [tile] = tiles
        found = seen_in(tile.window, boxes * np.tile(tile.view.scale, 2), labels).moved(
            shift=np.negative(tile.window[:2])
        )
        found = Detections(found.boxes + rng.uniform(-jitter, jitter, found.boxes.shape), found.scores, found.labels)
        return [TileResult(found[:capacity], capacity is not None and len(found) >= capacity)]

    return Scanner(detect, *tiling).scan([Blank("blank", *size)], [scale])[0]


def lattice(size, box, step, seed, shear=0.0):
    """Boxes on a shaken grid. With a step smaller than the box they overlap, as moored boats' boxes do."""
    rng = np.random.default_rng(seed)
    x, y = np.meshgrid(np.arange(rng.uniform(0, 9), size[0], step[0]), np.arange(rng.uniform(0, 9), size[1], step[1]))
    low = np.stack([x, y + shear * x % step[1]], -1).reshape(-1, 2) + rng.uniform(0, 1, (x.size, 2))
    boxes = np.hstack([low, low + box * rng.uniform(0.95, 1.05, low.shape)])
    return boxes[(boxes[:, 2:] <= size).all(1)]


def marina(size, seed):
    return lattice(size, (42, 42), (13, 75), seed, shear=0.7)


def car_park(size, seed):
    return lattice(size, (10, 22), (11, 25), seed)


def assert_exact(found, boxes):
    assert len(found) == len(boxes)
    if len(boxes):
        assert iou(found.boxes[KDTree(found.boxes).query(boxes)[1]], boxes).min() > 0.9


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize("size", [(1, 1), (60, 60), (513, 801), (1900, 1500), (9000, 130), (100, 7000)])
@pytest.mark.parametrize("layout", [marina, car_park])
def test_counts_are_exact(layout, size, tiling):
    boxes = layout(size, seed=sum(size))
    assert_exact(scan(boxes, size, tiling), boxes)


@pytest.mark.parametrize("tiling", TILINGS)
def test_two_pixels_of_jitter_cost_at_most_one_in_ten_thousand(tiling):
    scenes = [layout((2600, 2300), seed) for layout in (marina, car_park) for seed in range(2)]
    errors = sum(abs(len(scan(boxes, (2600, 2300), tiling, jitter=2)) - len(boxes)) for boxes in scenes)
    assert errors <= 1e-4 * sum(map(len, scenes))


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize("seed", range(3))
def test_objects_larger_than_a_tile_and_nested_ones(seed, tiling):
    size = (5000, 4000)
    large, small = lattice(size, (1300, 900), (1500, 1200), seed), lattice(size, (40, 30), (170, 190), seed)
    boxes = np.vstack([large, small])
    for labels in (np.repeat([0, 1], [len(large), len(small)]), None):
        assert_exact(scan(boxes, size, tiling, labels), boxes)


@needs_real_data
@pytest.mark.parametrize("tiling", TILINGS)
def test_real_dota_labels_give_exact_counts(tiling):
    paths = sorted(REAL_DATA.glob("dota/*/labelTxt*/*.txt"))
    assert len(paths) == 11
    for path in paths:
        objects = parse_dota(path)
        boxes = np.array([item.box for item in objects]).clip(0)
        labels = np.unique([item.label for item in objects], return_inverse=True)[1][areas(boxes) > 0]
        boxes = boxes[areas(boxes) > 0]
        found = scan(boxes, (boxes[:, 2:].max(0) + 20).astype(int).tolist(), tiling, labels)
        assert np.bincount(found.labels).tolist() == np.bincount(labels).tolist(), path.name


def test_a_tile_that_fills_the_queries_is_split():
    boxes = car_park((1100, 700), 0)
    assert_exact(scan(boxes, (1100, 700), (512, 96), capacity=100), boxes)


@pytest.mark.parametrize("scale", [0.4, 2.5])
def test_scaled_scans_answer_in_the_sources_pixels(scale):
    boxes = lattice((1500, 1300), (50, 40), (90, 80), 0)
    assert_exact(scan(boxes, (1500, 1300), (512, 96), scale=scale), boxes)


def tiles_shown(pixels, tiling, scale):
    """What the detector gets, by view and window; and how many pixels were read for it."""
    source, shown, read = open_image(pixels), {}, []
    read_bands = source.read_bands
    source.read_bands = lambda window: read.append(areas(np.array(window))) or read_bands(window)

    def detect(tiles):
        shown.update({(tile.view.size, tile.window): tile.pixels for tile in tiles})
        return [TileResult(Detections.join([]), False) for _ in tiles]

    Scanner(detect, *tiling).scan([source], [scale])
    return shown, sum(read)


@pytest.mark.parametrize("place", ["memory", "file"])
@pytest.mark.parametrize(("overlap", "scale", "tolerance"), [(32, 1, 1), (0, 1, 4), (32, 0.6, 4)])
def test_a_large_scenes_reduced_views_do_not_read_it_again(overlap, scale, tolerance, place, monkeypatch):
    pixels = np.array(Image.fromarray(noise(7, 9)).resize((700, 505), Image.Resampling.BILINEAR).convert("RGBA"))
    pixels[:100, :300, 3] = 0
    expected, read_again = tiles_shown(pixels, (128, overlap), scale)
    monkeypatch.setattr(scene_scanning, "MOST_PIXELS_READ_AGAIN", 0)
    if place == "file":
        monkeypatch.setattr(image_scratch, "MOST_BYTES_IN_MEMORY", 0)
    shown, read = tiles_shown(pixels, (128, overlap), scale)
    assert shown.keys() == expected.keys() and len({size for size, _ in shown}) == 3
    assert read <= read_again - 2 * 700 * 505
    for key, tile in shown.items():
        assert np.abs(tile[..., :3].astype(int) - expected[key][..., :3]).mean() < tolerance
        assert tile.shape == expected[key].shape


def test_without_room_for_a_copy_the_scene_is_read_again(monkeypatch, tmp_path):
    expected = tiles_shown(noise(300, 400), (128, 32), 1)
    monkeypatch.setattr(scene_scanning, "MOST_PIXELS_READ_AGAIN", 0)
    monkeypatch.setattr(image_scratch, "MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(image_scratch.tempfile, "tempdir", str(tmp_path / "missing"))
    np.testing.assert_equal(tiles_shown(noise(300, 400), (128, 32), 1), expected)


def test_two_tiles_that_disagree_on_the_label_give_one_box():
    box, tiles = np.array([[440.0, 50, 480, 90]]), [(0, 0, 512, 200), (400, 0, 900, 200)]
    parts = [Detections(box, np.array([score]), np.array([label])) for label, score in enumerate((0.6, 0.8))]
    assert merge_tiles(tiles, parts, 900, 200).found.labels.tolist() == [1]


def test_tiles_cover_the_image_with_the_overlap():
    rng = np.random.default_rng(0)
    for _ in range(200):
        width, tile_size = int(rng.integers(1, 6000)), int(rng.integers(64, 900))
        overlap = int(rng.integers(tile_size // 2))
        lefts, _, rights, _ = np.transpose(plan_tiles((0, 0, width, 1), tile_size, overlap))
        assert (lefts[0], rights[-1]) == (0, width)
        assert (rights - lefts <= tile_size).all() and (rights[:-1] - lefts[1:] >= overlap).all()


def test_overlapping_pairs_equal_brute_force():
    rng = np.random.default_rng(0)
    low = rng.uniform(-50, 900, (400, 2))
    boxes = np.hstack([low, low + np.exp(rng.uniform(0, 6, (400, 2)))])
    expected = np.argwhere(np.triu(iou(boxes[:, None], boxes[None]) > 0, 1))
    assert sorted(np.column_stack(overlapping_pairs(boxes)).tolist()) == expected.tolist()


def test_a_hundred_thousand_boxes_merge_in_under_two_seconds():
    boxes, tiles = car_park((4500, 4400), 0), plan_tiles((0, 0, 4500, 4400), 800, 160)
    parts = [seen_in(tile, boxes, np.zeros(len(boxes), int)) for tile in tiles]
    assert sum(map(len, parts)) > 100_000
    started = time.process_time()
    assert len(merge_tiles(tiles, parts, 4500, 4400).found) == len(boxes)
    assert time.process_time() - started < 2
