"""The ranker's batches. Each is a function of (seed, step, rank), and has something for every part of the model."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from skyground.data.builder import LabelledSet
from skyground.modeling import COLOURS, FLAGS, IGNORED, SLOTS, BoxRankerConfig, ReadingTargets, Role
from skyground.processing import BoxRankerProcessor, Pool, split_words
from skyground.training.crops import Crop
from skyground.training.ranker.nouns import Nouns
from skyground.training.ranker.painting import collect_patches, paint
from skyground.training.ranker.rules import draw_conditions
from skyground.training.ranker.sentences import Composer, Sentence
from skyground.training.ranker.syntax import roughened
from skyground.training.ranker.written import BoxesOnly, Written, with_noise, written_in
from skyground.training.recipe import Recipe

# For each generated sentence of a batch.
WRITTEN_SHARE, PATCHES, RULE_CASES = 0.2, 1.0, 16
NOISY_SHARE = 0.5  # of the written sentences
MISLEADING_SHARE = 0.06  # of the generated ones, where a label happens to be spelt like a word that is no noun
MOST_WORDS = 48
SHOWN_SIDE = 160


def names_colour(text: str) -> bool:
    return not {*COLOURS, "grey"}.isdisjoint(split_words(text))


def choice_inputs(processor: BoxRankerProcessor, cases: Sequence[tuple[Written, np.ndarray]]) -> dict[str, Any]:
    """The model's arguments for written sentences, each with its boxes' confidences."""
    sentences, candidates = [], []
    for (text, _, labels, boxes, size), confidences in cases:
        pool = Pool(boxes, confidences, np.array(labels, object), np.full(len(labels), "", object))
        sentences.append(sentence := processor.prepare(split_words(text), pool.distinct_labels))
        candidates.append(processor.spelt_candidates(sentence, pool) | {"frame": torch.tensor([0.0, 0.0, *size])})
    return {**processor.encode(sentences), "candidates": candidates, "labels": [case.target for case, _ in cases]}


class RankerBatches(torch.utils.data.Dataset[dict[str, Any]]):
    def __init__(
        self,
        recipe: Recipe,
        sets: Sequence[LabelledSet],
        processor: BoxRankerProcessor,
        config: BoxRankerConfig,
        rank: int = 0,
        workers: int = 0,
    ) -> None:
        self.seed, self.rank, self.processor = recipe.seed, rank, processor
        self.size = recipe.optimization.batch_size
        self.wordings: dict[str, list[str]] = {}  # it learns no class
        self.sample_counts = np.array([len(data.rows) for data in sets])
        self.nouns = Nouns([name for data in sets for name in data.classes], processor.tokenizer.get_vocab())
        # Without its pixels, a sentence that names a colour has no right answer.
        cases = (case for data in sets if data.has_texts for case in written_in(data))
        self.written = [case for case in cases if case.has_rival and not names_colour(case.text)]
        self.objects, self.grounds = collect_patches(
            [data for data in sets if not isinstance(data, BoxesOnly)], self.seed
        )

    def __getitem__(self, step: int) -> dict[str, Any]:
        rng = np.random.default_rng([self.seed, step, self.rank])
        chance, generator = random.Random(int(rng.integers(1 << 62))), torch.Generator()
        generator.manual_seed(int(rng.integers(1 << 62)))
        sentences = [self.sentence(chance) for _ in range(self.size)]
        prepared = [self.processor.prepare([word.text for word in own.words], own.labels) for own in sentences]
        encoded = self.processor.encode(prepared)
        del encoded["numbers"]
        pixels, looks = paint(self.objects, self.grounds, max(round(PATCHES * self.size), 1), generator)
        lessons = {
            "sentences": encoded,
            "readings": reading_targets(sentences),
            "conditions": draw_conditions(RULE_CASES * self.size, generator),
            "looks": looks,
        }
        return {"pixels": pixels, "lessons": lessons, **self._choices(rng)}

    def draw_step(self, step: int) -> tuple[list[Crop], dict[str, Any]]:
        """The painted patches, enlarged to be looked at."""
        batch, no_boxes = self[step], np.zeros((0, 4))
        images = (Image.fromarray(patch).resize((SHOWN_SIDE, SHOWN_SIDE)) for patch in batch["pixels"].numpy())
        return [Crop(image, no_boxes, [], np.zeros(0)) for image in images], batch

    def sentence(self, rng: random.Random) -> Sentence:
        while len((sentence := Composer(self.nouns, rng).compose()).words) > MOST_WORDS:
            pass
        sentence.words = roughened(sentence.words, rng)
        if rng.random() < MISLEADING_SHARE:
            sentence.labels.append(rng.choice(sentence.words).text)
        return sentence

    def _choices(self, rng: np.random.Generator) -> dict[str, Any]:
        if not self.written:
            return {}
        cases = [
            self.written[row] for row in rng.integers(len(self.written), size=max(round(WRITTEN_SHARE * self.size), 1))
        ]
        return choice_inputs(
            self.processor,
            [
                with_noise(case, rng) if rng.random() < NOISY_SHARE else (case, np.ones(len(case.boxes)))
                for case in cases
            ],
        )


def reading_targets(sentences: Sequence[Sentence]) -> ReadingTargets:
    count, width = len(sentences), max(len(sentence.words) for sentence in sentences)
    most = max(len(sentence.mentions) for sentence in sentences)
    roles, owners = np.full((2, count, width), IGNORED)
    heads, parents = np.zeros((count, most), int), np.full((count, most), IGNORED)
    slots, flags = np.zeros((count, most, len(SLOTS)), int), np.zeros((count, most, len(FLAGS)), np.float32)
    for row, sentence in enumerate(sentences):
        words = sentence.words
        own_heads = {word.owner: place for place, word in enumerate(words) if word.role is Role.NOUN} | {None: width}
        roles[row, : len(words)] = [word.role for word in words]
        owners[row, : len(words)] = [own_heads[word.owner] for word in words]
        for place, mention in enumerate(sentence.mentions):
            heads[row, place], parents[row, place] = own_heads[place], own_heads[mention.parent]
            for column, (name, values) in enumerate(SLOTS.items()):
                slots[row, place, column] = values.index(mention.slots[name]) + 1 if name in mention.slots else 0
            flags[row, place, [FLAGS.index(flag) for flag in mention.flags]] = 1
    tensors = map(torch.from_numpy, (roles, owners, heads, parents, slots, flags))
    return ReadingTargets(**dict(zip(ReadingTargets.__annotations__, tensors, strict=True)))  # type: ignore[typeddict-item]
