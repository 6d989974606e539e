"""The enlarged second look, with a detector that is sure only of patches of 16 px or more."""

import numpy as np
import pytest
from scipy import ndimage
from skyground.processing.scene_detections import Detections
from skyground.processing.scene_scanning import Scanner, TileResult
from skyground.processing.scene_small_objects import SmallObjects

from skyground.processing import open_image


def scan(pixels, labels=(0, 1)):
    """A patch's label is its colour band. Returns what passes a threshold of 0.5, and the number of tiles."""
    tiles_seen = []

    def detect(tiles):
        tiles_seen.extend(tiles)
        for tile in tiles:
            parts = []
            for label in (0, 1):
                patches = ndimage.find_objects(ndimage.label(tile.pixels[..., label] > 127)[0])
                boxes = np.reshape([[x.start, y.start, x.stop, y.stop] for y, x in patches], (-1, 4)).astype(float)
                scores = np.where((boxes[:, 2:] - boxes[:, :2]).max(1) >= 16, 0.9, 0.35)
                parts.append(Detections(boxes, scores, np.full(len(boxes), label)))
            yield TileResult(Detections.join(parts), False)

    [found] = Scanner(detect, 128, 48, small_objects=SmallObjects(16, labels)).scan([open_image(pixels)], [1.0])
    return found[found.scores >= 0.5], len(tiles_seen)


def drawn(corners, side, band=0, pixels=None):
    pixels = np.zeros((300, 400, 3), np.uint8) if pixels is None else pixels
    for left, top in corners:
        pixels[top : top + side, left : left + side, band] = 255
    return pixels


@pytest.mark.parametrize("seed", range(5))
def test_each_small_object_is_found_once_wherever_the_seams_fall(seed):
    rng = np.random.default_rng(seed)
    corners = np.mgrid[0:385:17, 0:285:17].reshape(2, -1).T
    corners += rng.integers(0, 4, corners.shape)
    found, _ = scan(drawn(corners, 10))
    assert sorted(found.boxes.round().tolist()) == sorted(np.hstack([corners, corners + 10]).tolist())


def test_only_the_places_and_labels_with_small_objects_cost_more_tiles():
    large = drawn([(200, 100), (300, 200)], 30)
    plain = scan(large)[1]
    assert plain == scan(np.zeros_like(large))[1]
    mixed = drawn([(3, 3), (20, 20)], 10, band=1, pixels=large)
    found, tile_count = scan(mixed)
    assert np.bincount(found.labels).tolist() == [2, 2] and tile_count == plain + 1
    assert scan(mixed, labels=[0])[1] == plain


def test_a_labels_boxes_do_not_depend_on_another_labels_second_look():
    pixels = drawn([(3, 3), (20, 20)], 10, band=1, pixels=drawn([(20, 3)], 10))  # one box is too little evidence
    assert scan(pixels)[0].labels.tolist() == [1, 1]
