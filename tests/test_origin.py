"""A run resumes whole, whatever has become of the model that it started from."""

import json
import shutil
from importlib.resources import files

import pytest
import torch
import transformers
from conftest import saved
from helpers import TINY_FR, tiny_rs_dino
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import skyground
from skyground.hub import loading
from skyground.training import origin
from skyground.training.loop import Trainer
from skyground.training.recipe import Recipe


@pytest.fixture
def bundled(tmp_path, monkeypatch):
    """A tiny stand-in for the bundled detector, and for the record of its released shape."""
    monkeypatch.chdir(tmp_path)
    folder = saved(tmp_path / "checkpoints" / "rs-dino-nano", *tiny_rs_dino(trained_labels={"ship": ["ship"]}))
    shutil.copyfile(folder / "config.json", folder.parent / origin.RELEASED_CONFIG)
    for module in (loading, origin):
        monkeypatch.setattr(module, "files", lambda _: folder.parent)
    return folder


def as_released(state):
    """What 0.2.0 wrote: the tensors and the progress, and nothing else about the start."""
    with safe_open(state, "pt") as file:
        progress = json.loads(file.metadata()["progress"])
    del progress["labels_digest"], progress["recipe"]["keep_classes"]
    tensors = {key: tensor.clone() for key, tensor in load_file(state).items() if not key.startswith("origin/")}
    save_file(tensors, state, {"format_version": "1", "progress": json.dumps(progress)})


@pytest.mark.parametrize(
    ("architecture", "start", "is_released"),
    [
        ("rs-dino", "rs-dino-nano", True),
        ("fr-detector", "checkpoints/rs-dino-nano", True),
        ("rs-dino", "rs-dino-nano", False),
    ],
)
def test_a_run_outlives_the_bundled_detector(bundled, encoders, drawn_dataset, architecture, start, is_released):
    def trainer(folder):
        return Trainer(
            Recipe(
                architecture=architecture,
                output_dir=folder,
                start={**encoders, "checkpoint": start},
                model={"threshold": 0.5, **({"freeze_text_encoder": True} if architecture == "rs-dino" else TINY_FR)},
                sources={"drawn": {"dataset": "dota", "root": str(drawn_dataset), "split": "all"}},
                augmentation={"crop_size": 64},
                optimization={"steps": 2, "batch_size": 2},
                save_every=1,
            )
        )

    unbroken = trainer("unbroken")
    save = unbroken._save

    def save_and_copy():
        save()
        if unbroken.progress.step == 1:
            shutil.copytree("unbroken", "broken")

    unbroken._save = save_and_copy
    expected = unbroken.run()
    if is_released:
        as_released("broken/state.safetensors")
    shutil.rmtree(bundled)
    saved(bundled, *tiny_rs_dino(d_model=64, attention_stages=2, full_prompt=True, trained_labels={"tank": ["tank"]}))

    resumed = trainer("broken").run()
    torch.testing.assert_close(*(load_file(run / "model.safetensors") for run in (resumed, expected)), atol=0, rtol=0)
    for name in ("config.json", "README.md"):
        assert (resumed / name).read_text().replace("broken", "") == (expected / name).read_text().replace("broken", "")


def test_the_record_has_the_released_detectors_shape():
    settings = json.loads(files("skyground.training").joinpath(origin.RELEASED_CONFIG).read_text())
    with torch.device("meta"):
        weights = skyground.RSDinoForObjectDetection(transformers.AutoConfig.for_model(**settings)).state_dict()
    # Counted in a state that 0.2.0 wrote.
    assert (len(weights), sum(tensor.numel() for tensor in weights.values())) == (632, 37_282_002)
