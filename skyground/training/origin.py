"""What a run needs of the model that it started from. The state holds it, so that model may change or go."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from transformers import AutoConfig

from skyground.console import notice
from skyground.hub.cards import licence_of, public_origin
from skyground.hub.loading import FAMILIES, load_model, locate_model
from skyground.modeling import RSDinoConfig, RSDinoForObjectDetection, SkygroundModel
from skyground.processing import RSDinoProcessor, SkygroundProcessor
from skyground.sharing import is_main_process
from skyground.training.lessons import finder_of, visual_weights
from skyground.training.recipe import Recipe
from skyground.training.starting import start_model

FILE_PREFIX, KEPT_PREFIX = "file/", "kept/"
DESCRIPTION = "origin.json"
# A state of format 1 holds every weight but no config, and the bundled detector has had another shape since.
RELEASED_DETECTOR, RELEASED_CONFIG = "rs-dino-nano", "rs-dino-nano-0.2.0.json"


@dataclass
class Origin:
    model: SkygroundModel  # to train
    processor: SkygroundProcessor
    kept: RSDinoForObjectDetection | None  # the untouched detector, if the trained model is to become its lesson
    name: str  # for the card
    licence: str | None
    stored: dict[str, Tensor]  # what the state holds of all this

    @classmethod
    def begin(cls, recipe: Recipe, classes: list[str], state_format: int | None = None) -> Self:
        """For a new run, or for one whose state is of a format that held no origin."""
        checkpoint = recipe.start.checkpoint
        if state_format == 1 and checkpoint and _is_released_detector(checkpoint):
            model, processor = _start_as_released(recipe, classes)
        else:
            model, processor = start_model(recipe, classes)
        kept = None
        if checkpoint and isinstance(model, RSDinoForObjectDetection):
            if recipe.keep_classes and state_format is None:
                kept = _keep_classes(model, checkpoint, classes)
            _drop_lessons(model, is_lost=kept is None)
        encoder = recipe.start.text_encoder if recipe.architecture == "box-ranker" else recipe.start.backbone
        name, licence = public_origin(checkpoint or encoder), checkpoint and licence_of(checkpoint)
        description = {
            "architecture": type(model).__name__,
            "config": model.config.to_dict(),
            "kept": kept and kept.config.to_dict(),
            "name": name,
            "licence": licence,
        }
        stored = _stored_files(processor, description)
        if kept:  # the state already has what is frozen in both
            frozen = {key for key, weight in model.named_parameters() if not weight.requires_grad}
            own = model.state_dict()
            for key, tensor in kept.state_dict().items():
                if not (key in frozen and tensor.equal(own[key])):
                    stored[KEPT_PREFIX + key] = tensor
        return cls(model, processor, kept, name, licence, stored)

    @classmethod
    def restore(cls, recipe: Recipe, stored: dict[str, Tensor], weights: Mapping[str, Tensor]) -> Self:
        """`weights` are the trained model's."""
        with tempfile.TemporaryDirectory() as folder:
            for name, content in _part(stored, FILE_PREFIX).items():
                (Path(folder) / Path(name).name).write_bytes(content.numpy().tobytes())
            description = json.loads((Path(folder) / DESCRIPTION).read_text(encoding="utf-8"))
            model_class, processor_class, _ = FAMILIES[description["architecture"]]
            processor = processor_class.from_pretrained(folder, trust_remote_code=False)
        model = model_class(model_class.config_class.from_dict({**description["config"], **recipe.model})).float()
        kept = None
        if description["kept"]:
            kept = RSDinoForObjectDetection(RSDinoConfig.from_dict(description["kept"])).float().eval()
            held = {**weights, **_part(stored, KEPT_PREFIX)}
            kept.load_state_dict({key: held[key] for key in kept.state_dict()})
        return cls(model, processor, kept, description["name"], description["licence"], stored)


def _keep_classes(
    model: RSDinoForObjectDetection, checkpoint: str, classes: list[str]
) -> RSDinoForObjectDetection | None:
    """Returns the checkpoint as it is, and leaves `model` a copy that knows only the new data's classes."""
    kept, _ = load_model(checkpoint, dtype=torch.float32)
    if not isinstance(kept, RSDinoForObjectDetection):  # it gives only its backbone
        return None
    model.load_state_dict(visual_weights(finder_of(kept, classes)), strict=False)
    model.config.update({"trained_labels": None, "taught_labels": None, "full_prompt": True})
    if model.config.class_thresholds == kept.config.class_thresholds:
        model.config.class_thresholds = None
    return kept


def _drop_lessons(model: RSDinoForObjectDetection, is_lost: bool) -> None:
    config = model.config
    if model.lessons and is_lost and is_main_process():
        notice("this run trains one network, which will not know what the checkpoint's lessons taught")
    if (taught := config.taught_labels) and (known := config.trained_labels):
        config.trained_labels = {name: own for name, own in known.items() if name not in taught}
    config.lessons = config.taught_labels = None
    del model.lessons[:]


def _is_released_detector(checkpoint: str) -> bool:
    """By its name, or by its folder in a checkout."""
    return checkpoint == RELEASED_DETECTOR or Path(checkpoint).resolve() == Path(locate_model(RELEASED_DETECTOR))


def _start_as_released(recipe: Recipe, classes: list[str]) -> tuple[SkygroundModel, SkygroundProcessor]:
    """The weights are random, and the state replaces them all."""
    settings = json.loads(files(__package__).joinpath(RELEASED_CONFIG).read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as folder:
        RSDinoForObjectDetection(AutoConfig.for_model(**settings)).save_pretrained(folder)
        RSDinoProcessor.from_pretrained(locate_model(RELEASED_DETECTOR)).save_pretrained(folder)
        start = recipe.start.model_copy(update={"checkpoint": folder})
        return start_model(recipe.model_copy(update={"start": start}), classes)


def _stored_files(processor: SkygroundProcessor, description: dict[str, Any]) -> dict[str, Tensor]:
    with tempfile.TemporaryDirectory() as folder:
        processor.save_pretrained(folder)
        (Path(folder) / DESCRIPTION).write_text(json.dumps(description), encoding="utf-8")
        contents = {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.suffix != ".py"}
    return {FILE_PREFIX + name: torch.frombuffer(bytearray(own), dtype=torch.uint8) for name, own in contents.items()}


def _part(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}
