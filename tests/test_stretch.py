"""What the default stretch leaves out, and what it must keep."""

import numpy as np
import pytest
from helpers import noise
from scipy import ndimage

from skyground.processing import open_image


def shown(values):
    return np.asarray(open_image(values).read((0, 0, *values.shape[1::-1]))).astype(int)


def town(seed=0):
    """Dark ground with a long tail of bright roofs, in 12 bits."""
    texture = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(200, 240, 3)), (2, 2, 0))
    return (500 * np.exp(0.8 * texture / texture.std())).clip(1, 4095).astype(np.uint16)


def field(seed=0):
    return noise(200, 240, seed) * np.uint16(8)


@pytest.mark.parametrize("ground", [town, field])
@pytest.mark.parametrize("count", [1, 36, 900])
@pytest.mark.parametrize("kind", ["saturated", "varied", "one band"])
def test_very_bright_pixels_change_no_other(ground, count, kind):
    rng, clean = np.random.default_rng(count), ground()
    spoilt, (rows, columns) = clean.copy(), rng.integers(1, 199, (2, count))
    bands = 0 if kind == "one band" else slice(None)
    spoilt[rows, columns, bands] = rng.integers(45_000, 65_000, (count, 3)) if kind == "varied" else 60_000
    difference = np.abs(shown(spoilt) - shown(clean))
    assert (shown(spoilt)[rows, columns, bands] == 255).all()
    difference[rows, columns] = 0
    assert difference.max() <= 2


@pytest.mark.parametrize("ground", [town, field])
@pytest.mark.parametrize("margin", [3, 500])
@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("u2", 65535), ("i2", 32767), ("i2", 9999), ("i2", -32768), ("f4", 3.4e38), ("f4", -3.4e38), ("f8", 1.7e308)],
)
@pytest.mark.filterwarnings("error")
def test_a_margin_of_fill_changes_nothing_and_is_black(ground, margin, dtype, fill):
    found = shown(np.pad(ground().astype(dtype), ((0, 0), (margin, 0), (0, 0)), constant_values=fill))
    assert np.abs(found[:, margin:] - shown(ground())).max() <= 2
    assert not found[:, :margin].any()


def test_fill_of_several_kinds_with_a_hole_and_a_blended_edge():
    values = np.pad(town().astype("f4"), ((30, 30), (0, 0), (0, 0)), constant_values=((0, 65535), (0, 0), (0, 0)))
    values[229] = np.linspace(4000, 60_000, 240)[:, None]
    values[100:120, 100:120] = -9999
    assert np.abs(shown(values)[30:100] - shown(town())[:70]).max() <= 3


def test_a_saturated_cloud_in_a_corner_stays_white():
    values = town()
    values[:40, :40] = 4095
    assert (shown(values)[:40, :40] == 255).all()


@pytest.mark.parametrize(("level", "roughness"), [(200, 5), (60, 2), (1200, 20), (80, 25)])
@pytest.mark.parametrize("hull", [np.linspace(0.4, 1, 30), np.full(30, 0.6)], ids=["varied", "even"])
@pytest.mark.parametrize("spoiler", [None, "glint", "fill"])
def test_ships_stand_out_from_a_calm_sea(level, roughness, hull, spoiler):
    sea = np.random.default_rng(0).normal(level, roughness, (400, 400)).clip(1).astype("f4")
    sea[300:304, 300:330] = 12 * level * hull
    if spoiler == "glint":
        sea[10:16, 10:16] = 300 * level
    elif spoiler == "fill":
        sea[:100] = 65535
    found = shown(sea)[..., 0]
    ship, water = found[300, 300:330], found[100:290]
    assert ship.min() > np.percentile(water, 99.99) + 30
    assert len(np.unique(ship)) >= 0.7 * len(np.unique(hull))


@pytest.mark.parametrize("background", ["sea", "fill"])
def test_what_lies_between_the_samples_of_an_empty_scene_is_found(background):
    scene = np.random.default_rng(0).integers(190, 210, (200, 9000)).astype("u2") * (background == "sea")
    scene[100:104, 400:430] = np.linspace(700, 1800, 30)
    found = np.asarray(open_image(scene).read((300, 50, 500, 150)))[..., 0]
    assert len(np.unique(found[50, 100:130])) > 20 and found[:40].max() < 160
