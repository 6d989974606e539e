"""Every recipe in configs/ builds its model and takes a training step, with narrow layers, on one drawn dataset."""

import math
import re

import pytest
import torch
from helpers import REPOSITORY

import skyground
from skyground.hub.loading import BUNDLED
from skyground.training import loop
from skyground.training.recipe import Recipe, load_recipe

FOLDER = REPOSITORY / "configs"
NAMES = sorted(path.relative_to(FOLDER).as_posix() for path in FOLDER.rglob("*.yaml") if path.name != "base.yaml")
FR_SIZES = {"pyramid_dim": 8, "attention_heads": 2, "roi_dim": 8, "roi_samples": 8, "text_rows": 7, "text_grid": 4}
SIZES = {
    "rs-dino": {
        **{"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16},
        **{"encoder_attention_heads": 2, "decoder_attention_heads": 2},
    },
    "fr-detector": FR_SIZES,
    "fr-grounding": FR_SIZES,
    "box-ranker": {"pointer_dim": 8, "condition_dim": 8, "patch_dim": 4},
}


@pytest.fixture(scope="module")
def loaded_sources():
    return {}


def reduced(name, encoders, dataset, folder):
    """A bundled checkpoint stays as it is. Tiny encoders stand in for every other start."""
    values = load_recipe(FOLDER / name).model_dump()
    if values["start"]["checkpoint"] in BUNDLED.values():
        values["start"]["text_encoder"] = encoders["text_encoder"]
    else:
        values["start"] = encoders
        values["model"] |= SIZES[values["architecture"]]
    values["augmentation"]["crop_size"] = 64
    values["optimization"] |= {"batch_size": 2, "accumulation": 1}
    sources = {"drawn": {"dataset": "dota", "root": str(dataset), "split": "all"}}
    return Recipe(**{**values, "output_dir": str(folder), "sources": sources, "validation": None, "workers": 0})


@pytest.mark.parametrize("name", NAMES)
def test_a_recipe_takes_a_step(name, encoders, drawn_dataset, tmp_path, loaded_sources, monkeypatch):
    def load_once(source, recipe, load=loop.load_source):
        if recipe.architecture not in loaded_sources:
            loaded_sources[recipe.architecture] = load(source, recipe)
        return loaded_sources[recipe.architecture]

    monkeypatch.setattr(loop, "load_source", load_once)
    trainer = loop.Trainer(reduced(name, encoders, drawn_dataset, tmp_path))
    weights = [weight for weight in trainer.model.parameters() if weight.requires_grad]
    before = torch.cat([weight.detach().flatten() for weight in weights])
    losses = trainer._step(trainer._load_batches())
    after = torch.cat([weight.detach().flatten() for weight in weights])
    assert 0 < losses["loss"] < math.inf and after.isfinite().all() and not after.equal(before)


@pytest.mark.parametrize("config", [skyground.RSDinoConfig, skyground.FRGroundingConfig])
def test_the_manual_explains_every_setting(config):
    settings = (REPOSITORY / "docs/architecture.md").read_text(encoding="utf-8").partition("\n## Settings")[2]
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", settings, re.MULTILINE))
    assert [name for name in config.settings() if f"`{name}`" not in first_cells] == []
