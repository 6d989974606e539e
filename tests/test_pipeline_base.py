"""Many images in one call: they share batches, and each still gets its own answer or its own error."""

import json
import multiprocessing
import threading
import warnings

import numpy as np
import pytest
import torch
import transformers
from helpers import corners, noise, write_raster
from imitation import imitate_graphs
from PIL import Image
from skyground.processing.runtime_overlap import one_behind, read_ahead

import skyground
from skyground.hub import loading
from skyground.modeling import runtime_replay
from skyground.processing import (
    LowScoreWarning,
    SkygroundWarning,
    fast_dtype,
    open_image,
    pipeline_base,
    runtime_grouping,
)

SHAPES = [(100, 120), (128, 97), (200, 300), (110, 128), (30, 50), (120, 100)]


@pytest.fixture
def photos(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(len(SHAPES))]
    for number, (path, shape) in enumerate(zip(paths, SHAPES, strict=True)):
        Image.fromarray(noise(*shape, number)).save(path)
    return paths


def batch_sizes(pipeline, work):
    sizes = []
    with pipeline.model.image_encoder.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0]))):
        return work(), sizes


def assert_same(found, expected):
    assert [[item["label"] for item in rows] for rows in found] == [
        [item["label"] for item in rows] for rows in expected
    ]
    for rows, others in zip(found, expected, strict=True):
        np.testing.assert_allclose(corners(rows), corners(others), atol=0.01)


def test_tiles_of_different_images_share_batches(detector, photos):
    alone, passes = batch_sizes(detector, lambda: [detector(photo, "ship, tank", threshold=0) for photo in photos])
    together, sizes = batch_sizes(detector, lambda: detector(photos, "ship, tank", threshold=0, batch_size=4))
    assert_same(together, alone)
    assert sum(sizes) == sum(passes) and len(sizes) < len(passes) / 2 and max(sizes) == 4


def test_images_with_other_labels_do_not(detector, photos):
    labels = [["ship"], ["ship"], ["tank"], ["ship", "tank"], ["ship"], ["ship"]]
    alone = [detector(photo, own, threshold=0) for photo, own in zip(photos, labels, strict=True)]
    assert_same(detector(photos, labels, threshold=0, batch_size=4), alone)


def test_expressions_of_different_images_share_batches(grounder, photos):
    texts = [["the ship on the left", "a tank", "right"][: 1 + number % 3] for number in range(len(photos))]
    alone = [grounder(photo, own, heat_maps=True) for photo, own in zip(photos, texts, strict=True)]
    together, sizes = batch_sizes(grounder, lambda: grounder(photos, texts, batch_size=4, heat_maps=True))
    assert sizes == [4, 2] and [[item["text"] for item in rows] for rows in together] == texts
    assert_same(together, alone)
    for name in ("feature_maps", "objectness_maps"):
        np.testing.assert_allclose(together[2][1][name][0], alone[2][1][name][0], atol=1e-4)


def test_pipelines_give_the_same_answers_from_graphs(detector_folder, grounder_folder, photos, monkeypatch):
    for folder in (detector_folder, grounder_folder):
        finder = skyground.pipeline(None, folder, device="cpu")
        expected = finder(photos, ["ship", "the tank"], threshold=0, batch_size=2)
        with monkeypatch.context() as patch:
            imitate_graphs(patch)
            assert_same(finder(photos * 2, ["ship", "the tank"], threshold=0, batch_size=2), expected * 2)
        assert runtime_replay.replayer_of(finder.model)._graphs()


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory (MPS allocated: 8.00 GB)")]
)
@pytest.mark.parametrize("family", ["detector", "grounder"])
def test_running_out_of_memory_halves_the_batch(family, error, request, photos, monkeypatch):
    finder, drops, limit = request.getfixturevalue(family), [], 2
    photos = [photos[0], photos[3]] * 8
    expected = finder(photos[:2], ["ship", "the tank"], threshold=0)

    def allocate(_, inputs):
        if len(inputs[0]) > limit:
            raise error

    monkeypatch.setattr(finder.model, "drop_graphs", lambda: drops.append(1))
    with finder.model.image_encoder.register_forward_pre_hook(allocate):
        with pytest.warns(SkygroundWarning, match="out of memory") as caught:
            assert_same(finder(photos, ["ship", "the tank"], threshold=0, batch_size=8), expected * 8)
        assert [str(notice.message)[-1] for notice in caught if "out of memory" in str(notice.message)] == ["4", "2"]
        assert len(drops) == 2
        limit = 0
        with pytest.raises(RuntimeError, match=r"CUDA|MPS"):
            finder(photos[0], ["ship"], batch_size=1)


def test_a_bad_file_costs_no_other_its_result(detector_folder, photos, tmp_path):
    finder = skyground.pipeline(None, detector_folder, batch_size=4)
    raster = write_raster(tmp_path / "cut.tif", noise(200, 200), tiled=True, blockxsize=64, blockysize=64)
    for path in (raster, photos[1]):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    good, bad = [photos[0], photos[2], photos[3], photos[4]], [photos[1], raster, tmp_path / "missing.png"]
    found = skyground.detect([good[0], bad[0], good[1], bad[1], good[2], bad[2], good[3]], "ship", finder, threshold=0)
    assert [scene.image for scene in found.scenes] == list(map(str, good))
    assert all(str(path) in found.failures[str(path)] for path in bad)
    assert_same([scene.rows for scene in found.scenes], [finder(photo, "ship", threshold=0) for photo in good])

    results = finder(iter([good[0], bad[0]]), "ship", threshold=0)
    assert next(results)
    with pytest.raises(OSError, match="truncated"):
        next(results)


def test_each_doubt_goes_to_its_own_image(grounder_folder, photos):
    finder = skyground.pipeline(None, grounder_folder, batch_size=4)
    scores = [answer["score"] for answer in finder(photos, "a ship")]
    finder.model.config.threshold = least = float(np.median(scores))
    with warnings.catch_warnings(action="error", category=LowScoreWarning):
        scenes = skyground.ground(photos, "a ship", finder).scenes
    doubted = [any("too low" in note for note in scene.notes) for scene in scenes]
    assert doubted == [score < least for score in scores] and sum(doubted) == 3


def test_a_generator_may_reuse_its_array(detector):
    def frames():
        frame = np.empty((64, 64, 3), np.uint8)
        for seed in range(3):
            frame[:] = noise(64, 64, seed)
            yield frame

    expected = [detector(noise(64, 64, seed), "ship", threshold=0) for seed in range(3)]
    assert_same(list(detector(frames(), "ship", threshold=0, batch_size=4)), expected)


def test_reading_ahead_is_bounded_and_leaves_no_thread(detector, photos, monkeypatch):
    monkeypatch.setattr(runtime_grouping, "MOST_PIXELS", 30_000)
    threads, asked = threading.active_count(), []
    results = detector((asked.append(photo) or photos[0] for photo in range(1000)), "ship", batch_size=8)
    next(results)
    results.close()
    assert len(asked) == 3 and threading.active_count() == threads


@pytest.mark.parametrize("count", [0, 1, 2, 9])
def test_overlapping_keeps_the_order(count):
    assert list(one_behind(read_ahead(str, range(count), 4))) == list(map(str, range(count)))


def test_a_job_tells_the_model_how_long_it_is(detector, grounder, photos, monkeypatch):
    for finder in (detector, grounder):
        told = []
        monkeypatch.setattr(finder.model, "expect_passes", told.append)
        finder([photos[4]] * 17, ["ship"], batch_size=2)
        assert 4 <= max(told) <= 9 and told[-1] == 0


def _read_corner(path):
    open_image(path).read((0, 0, 200, 200))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_loader_reads_rasters_after_its_parent(tmp_path):
    path = write_raster(tmp_path / "a.tif", noise(200, 200), tiled=True, blockxsize=32, blockysize=32, compress="lzw")
    _read_corner(path)
    child = multiprocessing.get_context("fork").Process(target=_read_corner, args=[path], daemon=True)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


def test_a_gpu_gets_half_precision_that_suits_the_text_encoder(monkeypatch):
    language_model, gpu = {"text_config": {"model_type": "qwen2"}}, torch.device("cuda")
    assert fast_dtype(torch.device("cpu"), {}) is None
    for is_native, expected in ((True, torch.bfloat16), (False, None)):
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda is_native=is_native: is_native)
        assert fast_dtype(torch.device("cpu"), {"cpu_bfloat16": True}) == expected
    assert fast_dtype(gpu, loading.read_config("rs-dino-nano")) == torch.float16
    for has_bfloat16, expected in ((True, torch.bfloat16), (False, None)):
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda answer=has_bfloat16, **_: answer)
        assert fast_dtype(gpu, language_model) == expected


@pytest.mark.parametrize("family", ["detector_folder", "grounder_folder"])
def test_a_chosen_precision_spares_the_callers_weights_and_wishes(family, request, monkeypatch):
    folder = request.getfixturevalue(family)
    for module in (loading, pipeline_base):
        monkeypatch.setattr(module, "fast_dtype", lambda *_: torch.bfloat16)
    model, processor = loading.load_model(folder)
    stock = {"model": model, "processor": processor, "pipeline_class": processor.pipeline_class}
    for finder, weights, products in (
        (skyground.pipeline(None, folder), torch.bfloat16, torch.bfloat16),
        (skyground.pipeline(None, folder, dtype="float32"), torch.float32, torch.float32),
        (skyground.pipeline(None, folder, model_kwargs={"dtype": torch.float32}), torch.float32, torch.float32),
        (skyground.pipeline(None, model, processor=processor), torch.float32, torch.bfloat16),
        (transformers.pipeline(model.pipeline_task, **stock), torch.float32, torch.bfloat16),
        (transformers.pipeline(model.pipeline_task, dtype=torch.float32, **stock), torch.float32, torch.float32),
    ):
        seen = []
        with finder.model.text_encoder.projection.register_forward_hook(lambda _, __, out, seen=seen: seen.append(out)):
            assert finder(noise(64, 64), ["ship"], threshold=0)
        assert (finder.model.dtype, seen[0].dtype) == (weights, products)
    monkeypatch.setenv("SKYGROUND_FAST_PATHS", "0")
    assert skyground.pipeline(None, folder).model.dtype == torch.float32
    assert skyground.pipeline(None, model, processor=processor).autocast_dtype is None


@pytest.mark.parametrize("family", ["detector_folder", "grounder_folder"])
def test_an_overflow_is_an_error_and_not_an_empty_result(family, request):
    finder = skyground.pipeline(None, request.getfixturevalue(family), dtype="float16")
    next(finder.model.image_encoder.parameters()).data.fill_(6e4)
    with pytest.raises(FloatingPointError, match="float32"):
        finder(noise(64, 64), ["ship"])


def test_among_several_processes_a_model_still_goes_to_its_device(detector_folder, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    model, processor = loading.load_model(detector_folder)
    assert skyground.pipeline(None, model, torch.device("meta"), processor=processor).device.type == "meta"


def test_the_commands_take_a_precision(run, detector_folder, photos):
    arguments = ("detect", photos[0], "--labels", "ship", "--model", detector_folder, "--threshold", "0", "--dtype")
    full, half = (json.loads(run(*arguments, dtype)[1])[0]["score"] for dtype in ("float32", "float16"))
    assert half != full and half == pytest.approx(full, abs=0.02)
