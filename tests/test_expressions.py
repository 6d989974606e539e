"""Expressions are checked by reading their words, not the facts that made them."""

import re

import numpy as np
import pytest
from helpers import tiny_fr

from skyground.data.builder import load_labelled
from skyground.data.expressions import describe, put_in_words
from skyground.data.facts import find_facts
from skyground.training.batches import ExpressionBatches
from skyground.training.recipe import Recipe

SIDES = {
    "left": r"left|(\b|th)west",
    "right": r"right|(\b|th)east",
    "top": r"top|upper|north|highest|\bup\b|above",
    "bottom": r"bottom|lower|south|lowest|down|below|under|beneath",
}


def direction(text):
    says = {side: bool(re.search(words, text.lower())) for side, words in SIDES.items()}
    return np.array([says["right"] - says["left"], says["bottom"] - says["top"]])


def random_scene(seed):
    rng = np.random.default_rng(seed)
    low = rng.uniform(0, 0.85, (count := rng.integers(1, 12), 2))
    return rng.choice(["dam", "chimney", "stadium"], count).tolist(), np.hstack(
        [low, low + rng.uniform(0.02, 0.15, low.shape)]
    )


@pytest.mark.parametrize("held_out", [False, True])
def test_each_expression_is_true_of_exactly_one_box(held_out):
    rng, kinds = np.random.default_rng(0), set()
    for seed in range(60):
        labels, boxes = random_scene(seed)
        centres, areas = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).prod(1)
        for fact in find_facts(labels, boxes):
            text = put_in_words(fact, labels, rng, held_out).lower()
            _, name, *rest = re.split("(dam|chimney|stadium)", text)
            rows = np.flatnonzero(np.array(labels) == name)
            if fact.kind == "position":
                rows = rows[(np.floor(centres[rows] * 3) - 1 == direction(text)).all(1)]
            elif fact.kind == "extreme":
                way = direction(text)
                away = (
                    -centres[rows] @ way
                    if np.abs(way).sum() == 1
                    else np.linalg.norm(centres[rows] - 0.5 - way / 2, axis=1)
                )
                rows = rows[[away.argmin()]]
            elif fact.kind == "size":
                rows = rows[[areas[rows].argmax() if re.search("large|big|huge|great", text) else areas[rows].argmin()]]
            elif fact.kind == "relation":
                landmark, link = fact.landmark.target, rest[0].replace("higher up", "above")
                assert rest[1] == labels[landmark]
                rows = rows[rows != landmark]
                offsets = centres[rows] - centres[landmark]
                if (way := direction(link)).any():
                    rows = rows[((offsets * way)[:, way != 0] > 0).all(1)]
                elif "than" in link:
                    rows = rows[(areas[rows] > areas[landmark]) == bool(re.search("large|big|great", link))]
                else:
                    rows = rows[[np.linalg.norm(offsets, axis=1).argmin()]]
            assert rows.tolist() == [fact.target], text
            kinds.add(fact.kind)
    assert kinds == {"class", "position", "extreme", "size", "relation"}


def test_held_out_wordings_state_the_same_facts_in_words_that_training_never_uses(drawn_dataset):
    data = load_labelled("dota", drawn_dataset, "all")
    usual, held_out = (describe(data, 4, held_out=flag).rows for flag in (False, True))
    assert list(usual["boxes"]) == list(held_out["boxes"])
    labels, boxes = random_scene(0)
    rng, facts = np.random.default_rng(0), find_facts(labels, boxes)
    first, second = (
        {put_in_words(fact, labels, rng, flag).lower().strip(".") for fact in facts * 100} for flag in (False, True)
    )
    assert first and not first & second


def test_no_augmentation_leaves_an_expression_false(drawn_dataset, monkeypatch):
    """The box must lie on a tank in the augmented pixels, in the half that the words name."""
    settings = {"crop_size": 64, "whole_images": True, "coverage": 0.8, "colour": 0, "blur": 0, "absent_expressions": 0}
    recipe = Recipe(output_dir="-", sources={"a": {"dataset": "dota"}}, augmentation=settings)
    model, processor = tiny_fr()
    monkeypatch.setattr(
        type(processor),
        "__call__",
        lambda _, text: {
            "texts": [item for group in text for item in group],
            "images": [row for row, group in enumerate(text) for _ in group],
        },
    )
    batches = ExpressionBatches(recipe, [load_labelled("dota", drawn_dataset, "all")], processor, model.config)
    checked = 0
    for batch in (batches[step] for step in range(20)):
        for text, image, label in zip(batch["texts"], batch["images"], batch["labels"], strict=True):
            x, y = label["boxes"][0, :2].tolist()
            if re.search(r"(left|right|top|bottom)-?most storage tank", text):
                assert batch["pixels"][image, int(64 * y), int(64 * x)].min() > 180
                bright = np.argwhere(batch["pixels"][image].numpy().min(-1) > 225).mean(0)[::-1] / 64
                assert (np.array([x, y]) - bright) @ direction(text) > 0
                checked += 1
    assert checked >= 3
