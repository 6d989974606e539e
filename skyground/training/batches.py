"""Training batches, each a function of (seed, step, rank): any run can resume without replaying its data."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torchvision.ops import box_convert

from skyground.data.builder import LabelledSet
from skyground.data.expressions import choose_facts, put_in_words
from skyground.data.facts import Fact
from skyground.data.vocabulary import TEMPLATES, other_things, plural, wordings
from skyground.modeling import SkygroundConfig
from skyground.processing import ANY_OBJECT, Vocabulary
from skyground.training.crops import Crop, Cropper, SceneCache
from skyground.training.mosaic import draw_crop
from skyground.training.partial_labels import PartialLabels
from skyground.training.ranker.batches import RankerBatches
from skyground.training.recipe import Recipe
from skyground.training.shapes import paste_shapes

MAX_PROMPT_CLASSES = 32
FULL_PROMPT_SHARE = 0.75  # the rest keeps the model usable with any prompt
MOST_TRIES = 10


def all_classes(sets: Sequence[LabelledSet], recipe: Recipe) -> list[str]:
    names = [name for data in sets for name in data.classes]
    names += [name for source in recipe.sources.values() for name in source.fill_in]
    return list(dict.fromkeys([*names, ANY_OBJECT] if recipe.any_object else names))


def class_wordings(classes: Sequence[str], kinds: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Each class's wordings, without any that could mean another class. A kind keeps those that its class shares."""
    options = {name: wordings(name) for name in classes}
    vocabulary = Vocabulary(options, kinds)

    def is_clear(wording: str, name: str) -> bool:
        rivals = (other for other in classes if wording in options[other] and not vocabulary.is_a(name, other))
        return wording in (name, plural(name)) or not any(rivals)

    return {name: [wording for wording in own if is_clear(wording, name)] for name, own in options.items()}


class Batches(torch.utils.data.Dataset[dict[str, Any]]):
    """Indexed by step. A batch holds the model's arguments, with 8-bit `pixels` in place of `pixel_values`."""

    def __init__(
        self,
        recipe: Recipe,
        sets: Sequence[LabelledSet],
        processor: Any,
        config: SkygroundConfig,
        rank: int = 0,
        workers: int = 0,
    ) -> None:
        self.recipe, self.processor, self.rank = recipe, processor, rank
        cache = SceneCache(recipe.cache_megabytes // max(workers, 1))
        sources = list(recipe.sources.values())
        self.croppers = [
            Cropper(data, source, recipe.augmentation, cache) for data, source in zip(sets, sources, strict=True)
        ]
        self.sample_counts = np.array([cropper.totals[-1] for cropper in self.croppers])
        weights = np.array([source.weight for source in sources]) * (self.sample_counts if recipe.weigh_by_size else 1)
        self.shares = weights / weights.sum()
        self.has_full_prompt = getattr(config, "full_prompt", False)
        # A checkpoint that is always asked for all its classes must go on meeting them all.
        inherited = list(config.trained_labels or {}) if self.has_full_prompt else []
        classes = list(dict.fromkeys([*inherited, *all_classes(sets, recipe)]))
        self.wordings = class_wordings(classes, config.kinds or {})
        self.vocabulary = Vocabulary(self.wordings, config.kinds or {})
        self.taken = {wording for name in self.wordings for wording in wordings(name)}
        # "building" is no absent label for a model that learns "damaged building".
        heads = {name.split()[-1] for name in self.wordings}
        self.other_things = [thing for thing in other_things() if thing not in self.taken | heads]

    def __getitem__(self, step: int) -> dict[str, Any]:
        crops, fields = self.draw_step(step)
        return {**fields, "pixels": torch.from_numpy(np.stack([np.asarray(crop.image) for crop in crops]))}

    def draw_step(self, step: int) -> tuple[list[Crop], dict[str, Any]]:
        return self.draw(np.random.default_rng([self.recipe.seed, step, self.rank]))

    def draw(self, rng: np.random.Generator) -> tuple[list[Crop], dict[str, Any]]:
        raise NotImplementedError

    def choose_croppers(self, rng: np.random.Generator) -> list[Cropper]:
        return [
            self.croppers[i] for i in rng.choice(len(self.croppers), self.recipe.optimization.batch_size, p=self.shares)
        ]

    def crop_from(self, cropper: Cropper, rng: np.random.Generator) -> Crop:
        return draw_crop(lambda: cropper, self.recipe.augmentation, rng)


class FixedClassBatches(Batches):
    def draw(self, rng: np.random.Generator) -> tuple[list[Crop], dict[str, Any]]:
        crops = [self.crop_from(cropper, rng) for cropper in self.choose_croppers(rng)]
        return crops, {"labels": [_targets(crop, list(self.wordings)) for crop in crops]}


class ExpressionBatches(Batches):
    def draw(self, rng: np.random.Generator) -> tuple[list[Crop], dict[str, Any]]:
        count, crops, texts, labels = self.recipe.augmentation.expressions, [], [], []
        for cropper in self.choose_croppers(rng):
            crop, pairs = (
                written_expressions(cropper, count, rng) if cropper.has_texts else self._generate(cropper, rng)
            )
            crops.append(crop)
            texts.append([text for text, _ in pairs])
            labels += [{"boxes": _fractions(crop, rows)} for _, rows in pairs]
        return crops, {**self.processor(text=texts), "labels": labels}

    def _generate(self, cropper: Cropper, rng: np.random.Generator) -> tuple[Crop, list[tuple[str, list[int]]]]:
        """Expressions are made after the augmentation, so none of it can make them false."""
        settings = self.recipe.augmentation
        for _ in range(MOST_TRIES):
            crop = self.crop_from(cropper, rng)
            if facts := choose_facts(crop.labels, crop.boxes / settings.crop_size, settings.expressions, rng):
                break
        missing = [name for name in cropper.classes if name not in crop.labels]
        pairs: list[tuple[str, list[int]]] = []
        for fact in facts or [Fact(0, "class")]:
            if facts and rng.random() >= settings.absent_expressions:
                pairs.append((put_in_words(fact, crop.labels, rng), [fact.target]))
                continue
            pool = missing if missing and rng.random() < 0.75 else self.other_things
            labels = [*crop.labels, pool[rng.integers(len(pool))]]
            pairs.append((put_in_words(fact._replace(target=len(crop.labels)), labels, rng), []))
        return crop, pairs


class PromptBatches(Batches):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.wordings:
            self.processor(text=[list(self.wordings)])  # refuses classes that the tokenizer cannot tell apart

    @cached_property
    def other_words(self) -> list[str]:
        words = sorted(word for word in self.processor.tokenizer.get_vocab() if word.isalpha() and len(word) > 2)
        parts = {part for wording in self.taken for part in wording.split()}
        return [word for word in words if word not in parts] or self.other_things

    def draw(self, rng: np.random.Generator) -> tuple[list[Crop], dict[str, Any]]:
        # The batch shares its wordings, so the text encoder sees each phrase once.
        spoken = {name: self._reword(name, options, rng) for name, options in self.wordings.items()}
        absent = list(dict.fromkeys(self._absent_label(rng) for _ in range(2 * self.recipe.augmentation.absent_labels)))
        partial_labels = PartialLabels(self.vocabulary, self.recipe.exclusive_classes)
        crops, prompts, labels = [], [], []
        for cropper in self.choose_croppers(rng):
            if cropper.has_texts:
                crop, [(text, rows)] = written_expressions(cropper, 1, rng)
                prompt, targets = [text], {"class_labels": torch.tensor([0]), "boxes": _fractions(crop, rows)}
            else:
                crop = self._mixed_crop(rng)
                asked, prompt = self._ask(crop.labels, spoken, absent, rng)
                targets = partial_labels.targets(crop, asked)
            crops.append(crop)
            prompts.append(prompt)
            labels.append(targets)
        return crops, {**self.processor(text=prompts), "labels": labels}

    def _mixed_crop(self, rng: np.random.Generator) -> Crop:
        """Each patch has its own source, so that no class is learnt from one sensor's surroundings."""
        shares = self.shares * [not cropper.has_texts for cropper in self.croppers]
        shares /= shares.sum()
        crop = draw_crop(lambda: self.croppers[rng.choice(len(shares), p=shares)], self.recipe.augmentation, rng)
        if self.recipe.any_object and rng.random() < self.recipe.augmentation.shapes:
            paste_shapes(crop, rng)
        return crop

    def _ask(
        self, present: Sequence[str], spoken: dict[str, str], absent: Sequence[str], rng: np.random.Generator
    ) -> tuple[list[str], list[str]]:
        """Classes, and the prompt that starts with them: all, some or a few, as users ask.

        Neither the source nor the picture affects the choice, unless there are too many classes to ask for at once.
        """
        classes = list(self.wordings)
        if self.has_full_prompt and len(classes) <= MAX_PROMPT_CLASSES and rng.random() < FULL_PROMPT_SHARE:
            return classes, classes
        if len(classes) > MAX_PROMPT_CLASSES:
            places = np.argsort(rng.random(len(classes)) - np.isin(classes, present))[:MAX_PROMPT_CLASSES]
            classes = [classes[place] for place in places]
        share = rng.choice([1.0, 0.6, 0.25], p=[0.55, 0.25, 0.2])
        asked = [classes[place] for place in rng.permutation(len(classes))[: math.ceil(share * len(classes))]]
        absent_count = int(rng.integers(self.recipe.augmentation.absent_labels + 1)) * (rng.random() < 0.6)
        if absent and rng.random() < 0.03:
            asked, absent_count = [], max(absent_count, 1)
        return asked, [spoken[name] for name in asked] + [
            absent[i] for i in rng.permutation(len(absent))[:absent_count]
        ]

    def _reword(self, name: str, options: Sequence[str], rng: np.random.Generator) -> str:
        if rng.random() >= self.recipe.augmentation.rewording:
            return name
        wording = options[int(rng.integers(len(options)))]
        return TEMPLATES[rng.integers(len(TEMPLATES))].format(wording) if rng.random() < 0.2 else wording

    def _absent_label(self, rng: np.random.Generator) -> str:
        pool = self.other_things if rng.random() < 0.6 else self.other_words
        name = pool[rng.integers(len(pool))]
        return self._reword(name, [name, plural(name)], rng)


def written_expressions(
    cropper: Cropper, count: int, rng: np.random.Generator
) -> tuple[Crop, list[tuple[str, list[int]]]]:
    """An image of a grounding set, and up to `count` of its expressions, each with its box's row."""
    row = cropper.rows[cropper.draw_row(rng)]
    return cropper.whole(row), [(row["texts"][index], [index]) for index in rng.permutation(len(row["texts"]))[:count]]


def _fractions(crop: Crop, rows: list[int]) -> torch.Tensor:
    return box_convert(torch.from_numpy(crop.boxes[rows]).float() / crop.image.width, "xyxy", "cxcywh")


def _targets(crop: Crop, asked: list[str]) -> dict[str, torch.Tensor]:
    kept = [index for index, label in enumerate(crop.labels) if label in asked]
    places = torch.tensor([asked.index(crop.labels[index]) for index in kept], dtype=torch.long)
    return {"class_labels": places, "boxes": _fractions(crop, kept)}


BATCHES: dict[str, type[Batches] | type[RankerBatches]] = {
    "rs-dino": PromptBatches,
    "fr-detector": FixedClassBatches,
    "fr-grounding": ExpressionBatches,
    "box-ranker": RankerBatches,
}
