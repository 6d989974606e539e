import numpy as np
import pytest
import torch
import transformers
from helpers import noise, tiny_rs_dino, write_raster
from rasterio.transform import from_origin
from skyground.processing.scene_scaling import choose_scale, square_size

import skyground
from skyground.processing import open_image


def opened(folder, **placement):
    return open_image(write_raster(folder / "a.tif", noise(90, 120), **placement))


@pytest.mark.parametrize(("metres", "scale"), [(0.02, 0.2), (0.5, 1), (5, 2.5)])
def test_scenes_are_resampled_into_the_trained_resolutions(metres, scale, tmp_path):
    source = opened(tmp_path, transform=from_origin(5e5, 5e6, metres, metres))
    assert choose_scale(source, (0.1, 2.0)) == pytest.approx(scale, rel=1e-3)
    assert bool(source.notes) == (scale != 1)


def test_a_scene_too_coarse_to_trust_is_not_enlarged(tmp_path):
    source = opened(tmp_path, transform=from_origin(5e5, 5e6, 10, 10))
    assert choose_scale(source, (0.1, 2.0)) == 1
    assert "too coarse to trust" in source.notes[0]


def test_pixels_in_degrees_are_made_square(tmp_path):
    source = opened(tmp_path, crs="EPSG:4326", transform=from_origin(20, 60, 1e-5, 1e-5))
    width, height = square_size(source)
    assert width / height == pytest.approx(120 * 55.800 / (90 * 111.412), rel=1e-3)  # km a degree at 60°
    assert height == pytest.approx(90)
    assert source.notes == ["pixels of 0.558 × 1.11 m, made square"]


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:3857"])
def test_square_pixels_are_left_alone(crs, tmp_path):
    source = opened(tmp_path, crs=crs)
    assert square_size(source) == (120, 90) and not source.notes


def test_a_skewed_grid_is_told(tmp_path):
    source = opened(tmp_path, crs="+proj=sinu +R=6371007", transform=from_origin(5e6, 5e6, 0.5, 0.5))
    square_size(source)
    assert "skewed by 38°" in source.notes[0]  # atan(longitude × sin(latitude))


@pytest.mark.parametrize("shape", [(64, 64), (40, 50), (20, 100), (6, 6)])
def test_a_small_image_is_resized_as_a_resizing_processor_would(shape, monkeypatch):
    model, processor = tiny_rs_dino(threshold=0.99)
    processor.image_processor = transformers.GroundingDinoImageProcessor(
        size={"shortest_edge": 128, "longest_edge": 320 if shape == (20, 100) else 224}
    )
    detector, seen = skyground.pipeline(None, model, processor=processor), []
    monkeypatch.setattr(model.image_encoder, "forward", _recording(model.image_encoder.forward, seen))
    detector(noise(*shape), "ship")
    expected = processor(noise(*shape))["pixel_values"]
    assert len(seen) == 1
    torch.testing.assert_close(seen[0], expected, atol=0.04, rtol=0)  # two grey levels

    seen.clear()
    detector(noise(200, 300), "ship")
    assert len(seen) > 1 and np.max([pixels.shape[2:] for pixels in seen]) <= 128


def _recording(forward, seen):
    return lambda pixels, *others, **options: seen.append(pixels) or forward(pixels, *others, **options)
