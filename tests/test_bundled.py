"""The shipped weights, and every snippet that the README and the cards show."""

import json
import re
import shlex

import numpy as np
import pytest
from helpers import REAL_DATA, REPOSITORY, corners, needs_real_data, write_raster
from PIL import Image

import skyground
from skyground.data.builder import load_labelled
from skyground.data.label_files import parse_dota
from skyground.data.synthetic import demo_scene
from skyground.processing import iou

PAGES = ["README.md", "docs/detecting.md", "model_cards/rs-dino-nano.md", "model_cards/fr-chagavlf-nano.md"]
PAGES += ["docs/grounding.md", "model_cards/box-ranker-nano.md"]


@pytest.fixture(scope="module")
def nano():
    """Without the image-text model, which is too large a download for the tests."""
    return skyground.pipeline("zero-shot-object-detection", model_kwargs={"naming_model": None})


@pytest.fixture(scope="module")
def scene():
    return demo_scene()


def finds_exactly(found, boxes):
    return len(found) == len(boxes) and (iou(corners(found)[:, None], np.array(boxes)[None]).max(0) > 0.5).all()


@pytest.mark.parametrize("label", ["airplane", "plane", "Airplanes", "aircraft"])
def test_synonyms_find_the_airplanes(nano, scene, label):
    assert finds_exactly(nano(scene.image.crop((0, 0, 490, 300)), [label]), scene.boxes[:3])


def test_the_detector_alone_finds_nothing_for_an_unknown_label(nano, scene):
    assert nano(scene.image, ["giraffe"]) == []


@needs_real_data
def test_real_airplanes_from_the_validation_images(nano):
    rows = load_labelled("nwpu", REAL_DATA / "nwpu", "train:holdout").rows
    row = next(row for row in rows if set(row["labels"]) == {"airplane"})
    found = nano(row["image"], "aircraft, giraffe")
    # NWPU leaves a light aircraft in this image unlabelled.
    assert finds_exactly([own for own in found if own["box"]["xmax"] - own["box"]["xmin"] > 20], row["boxes"])


@needs_real_data
def test_a_crowded_marina_is_split_rather_than_capped(nano):
    """A training image, so no evidence of accuracy. Without splitting, under a fifth of these ships are found."""
    objects = parse_dota(REAL_DATA / "dota/v1.0/labelTxt/P0706.txt")
    ships = sum(item.label == "ship" and min(item.box) > 300 and max(item.box) < 750 for item in objects)
    found = nano(Image.open(REAL_DATA / "dota/v1.0/images/P0706.png").crop((300, 300, 750, 750)), "ship")
    assert len(found) > ships / 3


def test_the_demo_answers_its_own_questions(run, tmp_path, scene):
    assert run("demo", "--out", tmp_path)[0] == 0
    detections, answers = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("detections", "grounding"))
    assert {row["label"] for row in detections} == set(scene.labels)
    assert (iou(corners(answers), scene.boxes[[0, -1]]) > 0.5).all()
    assert (tmp_path / "detections.png").is_file() and (tmp_path / "grounding.png").is_file()


def test_checkpoints_are_small_and_describe_themselves():
    folders = sorted(path.parent for path in REPOSITORY.glob("checkpoints/*/config.json"))
    assert [folder.name for folder in folders] == ["box-ranker-nano", "fr-chagavlf-nano", "rs-dino-nano"]
    for folder in folders:
        assert (folder / "model.safetensors").stat().st_size <= 40e6
    for folder in folders[1:]:  # the ranker has no classes of its own
        assert len(json.loads((folder / "config.json").read_text())["trained_labels"]) >= 10


@pytest.mark.parametrize("page", PAGES)
def test_snippets_run(page, run, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene.image.crop((0, 0, 490, 300)).save("photo.jpg")
    write_raster("port.tif", np.asarray(scene.image)[:, 510:])
    text = (REPOSITORY / page).read_text()
    commands = re.findall(r"^skyground ((?:detect|ground) .*)$", text, re.MULTILINE)
    programs = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert programs
    for command in commands:
        assert run(*shlex.split(command, comments=True))[0] == 0, command
    for program in programs:
        exec(program, {})
