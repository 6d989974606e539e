"""What released versions stored still opens, gives the rows that it gave, and resumes."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from helpers import REPOSITORY, corners
from safetensors.torch import load_file

from skyground.training.state import read_progress

RELEASES = sorted((REPOSITORY.parent / "shared" / "released").glob("*/"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path, monkeypatch):
    """A writable copy, as the working folder. With no release beside this checkout, the tests are skipped."""
    folder = shutil.copytree(request.param, tmp_path / "release")
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o700)
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("detect", ["--model", "run-rs-dino", "--labels", "airplane, storage tank", "--threshold", "0"]),
        ("ground", ["--model", "run-fr-grounding", "--text", "the airplane on the left"]),
    ],
)
def test_a_model_gives_its_rows(release, run, command, options):
    status, out, err = run(command, "data/images/1.png", *options)
    assert status == 0, err
    found, expected = json.loads(out), json.loads((release / f"expected-{command}.json").read_text())
    assert [row["label"] for row in found] == [row["label"] for row in expected]
    np.testing.assert_allclose([row["score"] for row in found], [row["score"] for row in expected], atol=0.001)
    np.testing.assert_allclose(corners(found), corners(expected), atol=0.1)


@pytest.mark.parametrize("name", ["rs-dino", "fr-grounding"])
def test_a_run_resumes(release, run, name):
    state = release / f"run-{name}" / "state.safetensors"
    before = {key: tensor.clone() for key, tensor in load_file(state).items()}
    status, _, err = run("train", f"{name}.yaml", "optimization.steps=6")
    assert status == 0 and "resuming from step 4" in err, err
    after = load_file(state)
    assert read_progress(state).step == 6
    assert {key: after[key].shape for key in before} == {key: tensor.shape for key, tensor in before.items()}
    weights = [key for key in before if key.startswith("model/") and key.endswith("weight")]
    largest_change = max(float((after[key] - before[key]).abs().max()) for key in weights)
    assert 0 < largest_change < 0.01  # two steps of Adam, from the stored weights
    assert all(torch.equal(after[key], before[key] + 2) for key in before if key.endswith("/step"))


def test_a_processor_takes_its_models_thresholds(release):
    stored = json.loads((release / "run-rs-dino/model/config.json").read_text())
    config = transformers.AutoProcessor.from_pretrained(release / "run-rs-dino/model").model_config
    assert (config.threshold, config.nms_threshold) == (stored["threshold"], stored["nms_threshold"])
    assert config.trained_labels == stored["trained_labels"]
