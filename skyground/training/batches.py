"""Training batches, each a function of (seed, step, rank): any run can resume without replaying its data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torchvision.ops import box_convert

from skyground.data.builder import DetectionSet
from skyground.data.vocabulary import TEMPLATES, other_things, plural, wordings
from skyground.processing import RSDinoProcessor
from skyground.training.crops import Crop, Cropper, SceneCache
from skyground.training.recipe import Recipe

MAX_PROMPT_CLASSES = 24


def class_wordings(classes: Sequence[str]) -> dict[str, list[str]]:
    """Each class's wordings, without any that could mean another of these classes."""
    options = {name: wordings(name) for name in classes}
    return {
        name: [
            wording
            for wording in own
            if wording in (name, plural(name)) or not any(wording in options[other] for other in classes if other != name)
        ]
        for name, own in options.items()
    }


class TrainingBatches(torch.utils.data.Dataset[dict[str, Any]]):
    def __init__(self, recipe: Recipe, sets: Sequence[DetectionSet], processor: RSDinoProcessor, rank: int) -> None:
        self.recipe, self.processor, self.rank = recipe, processor, rank
        cache = SceneCache(recipe.cache_megabytes // max(recipe.workers or 1, 1))
        self.croppers = [Cropper(data, recipe.augmentation, cache) for data in sets]
        weights = np.array([source.weight for source in recipe.sources.values()])
        self.shares = weights / weights.sum()
        self.wordings = class_wordings(list(dict.fromkeys(name for data in sets for name in data.classes)))
        taken = {wording for name in self.wordings for wording in wordings(name)}
        # "building" is no absent label for a model that learns "damaged building".
        heads = {name.split()[-1] for name in self.wordings}
        self.other_things = [thing for thing in other_things() if thing not in taken | heads]
        words = sorted(word for word in processor.tokenizer.get_vocab() if word.isalpha() and len(word) > 2)
        parts = {part for wording in taken for part in wording.split()}
        self.other_words = [word for word in words if word not in parts] or self.other_things

    def __getitem__(self, step: int) -> dict[str, Any]:
        rng = np.random.default_rng([self.recipe.seed, step, self.rank])
        # The batch shares its wordings, so the text encoder sees each phrase once.
        spoken = {name: self._reword(name, options, rng) for name, options in self.wordings.items()}
        absent = list(dict.fromkeys(self._absent_label(rng) for _ in range(2 * self.recipe.augmentation.absent_labels)))
        images, prompts, labels = [], [], []
        for source in rng.choice(len(self.croppers), self.recipe.optimization.batch_size, p=self.shares):
            crop = self.croppers[source].draw(rng)
            asked = _ask_classes(self.croppers[source].classes, crop.labels, rng)
            absent_count = rng.integers(self.recipe.augmentation.absent_labels + 1) * (rng.random() < 0.6)
            if absent and rng.random() < 0.03:
                asked, absent_count = [], max(absent_count, 1)
            images.append(np.asarray(crop.image))
            prompts.append([spoken[name] for name in asked] + [absent[i] for i in rng.permutation(len(absent))[:absent_count]])
            labels.append(_targets(crop, asked))
        return {**self.processor(text=prompts), "pixels": torch.from_numpy(np.stack(images)), "labels": labels}

    def _reword(self, name: str, options: Sequence[str], rng: np.random.Generator) -> str:
        if rng.random() >= self.recipe.augmentation.rewording:
            return name
        wording = options[rng.integers(len(options))]
        return TEMPLATES[rng.integers(len(TEMPLATES))].format(wording) if rng.random() < 0.2 else wording

    def _absent_label(self, rng: np.random.Generator) -> str:
        pool = self.other_things if rng.random() < 0.6 else self.other_words
        name = pool[rng.integers(len(pool))]
        return self._reword(name, [name, plural(name)], rng)


def _ask_classes(classes: Sequence[str], present: Sequence[str], rng: np.random.Generator) -> list[str]:
    """All of a source's classes, some, or one, as users ask. Classes that are in the picture are rarely left out."""
    share = rng.choice([1.0, 0.5, 0.0], p=[0.55, 0.25, 0.2])
    chances = np.array([max(share, 0.8) if name in present else share for name in classes])
    order = np.argsort(rng.random(len(classes)) - chances)
    count = np.clip((rng.random(len(classes)) < chances).sum(), 1, MAX_PROMPT_CLASSES)
    return [classes[index] for index in order[:count]]


def _targets(crop: Crop, asked: list[str]) -> dict[str, torch.Tensor]:
    kept = [index for index, label in enumerate(crop.labels) if label in asked]
    corners = torch.from_numpy(crop.boxes[kept]).float() / crop.image.width
    places = torch.tensor([asked.index(crop.labels[index]) for index in kept], dtype=torch.long)
    return {"class_labels": places, "boxes": box_convert(corners, "xyxy", "cxcywh")}
