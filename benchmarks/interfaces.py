"""The bundled models through each interface that users call, from the file to the result."""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import inputs
from timing import ON_GPU, WARM_UPS, measure

import skyground
from skyground.data.builder import load_labelled
from skyground.evaluation import scoring
from skyground.hub.loading import DETECTION, GROUNDING
from skyground.modeling import RSDinoConfig
from skyground.training.batches import PromptBatches
from skyground.training.recipe import Recipe


class Job(NamedTuple):
    name: str
    work: Callable[[], Any]
    items: int = 1
    is_long: bool = False  # it is timed once


def time_interfaces(repeats: int, is_tiny: bool) -> Iterator[tuple[str, float]]:
    """Seconds for each job, or for each of its images."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for name, work, items, is_long in _jobs(Path(folder), is_tiny):
            warm_ups = 0 if is_tiny or (is_long and not ON_GPU) else 1 if is_long else WARM_UPS
            yield name, measure(work, 1 if is_long else repeats, items, warm_ups).seconds


def _jobs(folder: Path, is_tiny: bool) -> Iterator[Job]:
    sides = (64, 96, 128) if is_tiny else (256, 800, 12_000 if ON_GPU else 4000)
    (small, usual, large), many = sides, 2 if is_tiny else 512 if ON_GPU else 16
    photos, twenty = {side: inputs.write_photo(folder, side) for side in sides}, inputs.labels(20)
    detector, grounder = skyground.pipeline(DETECTION), skyground.pipeline(GROUNDING, "fr-chagavlf-nano")

    for side, count in ((usual, 1), (usual, 20), (usual, 200), (small, 20)):
        yield Job(
            f"detection pipeline, {side} px, labels: {count}", partial(detector, photos[side], inputs.labels(count))
        )
    photo_list = [photos[usual]] * many
    yield Job(f"detection pipeline, each of {many} such photos", partial(detector, photo_list, twenty), many, True)
    for side in (usual, large):
        search = partial(_search_to_layer, inputs.write_scene(folder, side), twenty, detector)
        yield Job(f"`detect`, {side} px GeoTIFF to GeoPackage", search, is_long=side == large)

    for count in (1, 9):
        ask = partial(grounder, photos[usual], [inputs.SENTENCE] * count)
        yield Job(f"grounding pipeline, {usual} px, expressions: {count}", ask)
    for side in (small, large):
        yield Job(f"`ground`, {side} px photo", partial(skyground.ground, photos[side], inputs.SENTENCE, grounder))

    for count in (1, many):
        root = inputs.write_dataset(folder, count)
        yield Job(f"`eval`, each of {count} images", partial(_evaluate, root, detector), count, count > 1)
    for crop in (64,) if is_tiny else (256, 800):
        yield Job(f"training loader, each {crop} px crop, one worker", _loader(root, crop, detector.processor), 32)

    for command, text in (("detect", ["--labels", "airplane"]), ("ground", ["--text", inputs.SENTENCE]))[is_tiny:]:
        arguments = [sys.executable, "-m", "skyground", command, str(photos[usual]), *text]
        run = partial(subprocess.run, arguments, check=True, capture_output=True)
        yield Job(f"`skyground {command}` in a new process, to its result", run)


def _search_to_layer(scene: Path, labels: list[str], detector: Any) -> None:
    skyground.detect(scene, labels, detector).save(scene.with_suffix(".gpkg"))


def _evaluate(root: Path, detector: Any) -> None:
    data = load_labelled("dota", root, "all")
    scoring.score_boxes(scoring.predict_boxes(detector, data), scoring.references_of(data), detector.model.config)


def _loader(root: Path, crop: int, processor: Any) -> Callable[[], Any]:
    """Four batches of eight. Nothing is cached, as in a dataset that is larger than memory."""
    settings = {"sources": {"drawn": {"dataset": "dota"}}, "augmentation": {"crop_size": crop}, "cache_megabytes": 0}
    recipe = Recipe.model_validate({"output_dir": str(root), **settings})
    batches = PromptBatches(recipe, [load_labelled("dota", root, "all")], processor, RSDinoConfig())
    return lambda: [batches[step] for step in range(4)]
