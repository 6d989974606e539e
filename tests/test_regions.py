"""The scanner on a part of a scene, shared among processes, and after an interruption."""

import numpy as np
import pytest
import shapely
from helpers import noise
from skyground.processing.scene_detections import Detections
from skyground.processing.scene_scanning import Scanner, TileResult
from skyground.processing.scene_tiling import plan_some_tiles, plan_tiles
from test_tiles import Blank, assert_exact, lattice, seen_in

from skyground.processing import open_image, scene_scanning
from skyground.scene.areas import Outline


def scan_part(boxes, size, shape):
    """The objects, and how many pixels the detector was shown."""
    source, shown = Blank("blank", *size), []
    source.region = shape and Outline(shape)

    def detect(tiles):
        [tile] = tiles
        shown.append(tile.pixels[..., 0].size)
        found = seen_in(tile.window, boxes * np.tile(tile.view.scale, 2), np.zeros(len(boxes), int))
        return [TileResult(found.moved(shift=np.negative(tile.window[:2])), False)]

    return Scanner(detect, 512, 96).scan([source], [1.0])[0], sum(shown)


@pytest.mark.parametrize("seed", range(6))
def test_an_object_counts_where_its_centre_lies_and_is_whole(seed):
    rng, size = np.random.default_rng(seed), (4000, 3000)
    sides = [(20, 14), (150, 170), (420, 380)][seed % 3]
    boxes = lattice(size, sides, np.multiply(sides, 1.2) + 30, seed)
    shape = shapely.MultiPoint(rng.uniform(0, 1, (5, 2)) * size).convex_hull - shapely.Point(2000, 1500).buffer(300)
    inside = [shape.contains(shapely.box(*box).centroid) for box in boxes]
    assert 0 < sum(inside) < len(boxes)
    assert_exact(scan_part(boxes, size, shape)[0], boxes[inside])


def test_a_hundredth_of_a_large_scene_costs_the_model_under_a_fiftieth():
    whole = sum(len(plan_tiles((0, 0, side, side), 512, 96)) for side in (20_000, 6667, 2222)) * 512**2
    for left in (0, 7300, 9000):
        _, shown = scan_part(np.zeros((0, 4)), (20_000, 20_000), shapely.box(left, left, left + 2000, left + 2000))
        assert 0.01 * 20_000**2 < shown < 0.02 * whole


def test_the_wanted_tiles_are_found_without_asking_about_the_rest():
    area, line, asked = (0, 0, 40_000, 30_000), Outline(shapely.LineString([(0, 9), (39_000, 30_000)]).buffer(9)), []
    every = plan_tiles(area, 128, 32)
    some = plan_some_tiles(area, 128, 32, lambda tile: asked.append(tile) or line.touches(tile))
    expected = np.array(every)[shapely.intersects(line.shape, shapely.box(*np.transpose(every)))]
    assert sorted(map(list, some)) == sorted(expected.tolist())
    assert len(asked) < len(every) / 8


def test_a_process_that_gets_few_tiles_shows_the_detector_the_same_pixels(monkeypatch):
    monkeypatch.setattr(scene_scanning, "MOST_PIXELS_READ_AGAIN", 0)

    def shown(share):
        tiles = {}

        def detect(batch):
            tiles.update({(tile.view.size, tile.window): tile.pixels for tile in batch})
            return [TileResult(Detections.join([]), False) for _ in batch]

        Scanner(detect, 128, 32, share=share).scan([open_image(noise(500, 700))], [1.0])
        return tiles

    alone, shared = shown(None), shown(lambda work, jobs: work(jobs[::3]) and [None] * len(jobs))
    assert len({size for size, _ in shared}) > 1 and len(shared) < len(alone) / 2
    np.testing.assert_equal(shared, {key: alone[key] for key in shared})


class Store(dict):
    put = dict.__setitem__


def test_a_stored_tile_serves_only_the_same_pixels_and_question(detector, monkeypatch):
    pixels, store, shown, detect_tiles = noise(100, 300), Store(), [], detector._detect_tiles
    monkeypatch.setattr(detector, "_detect_tiles", lambda *given: shown.extend(given[-1]) or detect_tiles(*given))

    def tiles_searched(labels="ship", threshold=0):
        expected = detector(pixels, labels, threshold=threshold)
        shown.clear()
        assert detector(pixels, labels, threshold=threshold, tile_store=store) == expected
        return len(shown)

    every = tiles_searched()
    assert every > 3 and tiles_searched() == 0
    pixels[:9, :9] = 0
    assert 0 < tiles_searched() < every
    assert tiles_searched("boats") == tiles_searched(threshold=0.3) == every
