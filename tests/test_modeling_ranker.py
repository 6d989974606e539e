"""The parts of the ranker that are exact, whatever its weights."""

import math

import numpy as np
import pytest
import torch
from helpers import noise, tiny_ranker
from skyground.modeling.ranker_layout import Layout

from skyground.modeling import Mention, Reading, Role


@pytest.fixture(scope="module")
def ranker():
    return tiny_ranker()


def scattered(rng, count):
    """Boxes that do not touch, in a wide picture."""
    cells = rng.permutation(np.mgrid[:30, :12].reshape(2, -1).T)[:count] * 50
    low = cells + rng.uniform(0, 20, (count, 2))
    return np.hstack([low, low + rng.uniform(8, 28, (count, 2))])


def candidates_of(boxes, named=None, **more):
    named = np.ones((len(boxes), 1), bool) if named is None else named
    arrays = {"boxes": boxes, "confidences": np.ones(len(boxes)), "named": named, "frame": [0.0, 0, 1500, 600], **more}
    return {name: torch.tensor(np.array(array)) for name, array in arrays.items()}


def fitting(model, mentions, candidates):
    return set((model.rank(Reading(mentions), candidates).scores > 0.5).nonzero()[:, 0].tolist())


@pytest.mark.parametrize("seed", range(5))
def test_every_rank_of_a_crowd_is_as_sorting_gives_it(ranker, seed):
    rng = np.random.default_rng(seed)
    boxes, turn = scattered(rng, 60), rng.uniform(0, 2 * math.pi)
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    to_ground = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]]) * [0.3, 0.9]
    keys = {"most left": centres[:, 0], "most bottom": -centres[:, 1], "smallest": sides.prod(1)}
    keys |= {"most north": centres @ to_ground[1], "most east": -centres @ to_ground[0]}
    for order, key in keys.items():
        for rank in (1, rng.integers(2, 60), 60, 61):
            mention = Mention(0, 1, slots={"order": order}, numbers={Role.RANK: rank})
            found = fitting(ranker[0], [mention], candidates_of(boxes, to_ground=to_ground))
            assert found == set(np.argsort(key)[rank - 1 : rank].tolist()), (order, rank)


def test_a_group_is_taken_before_the_order_and_weak_boxes_are_not_counted(ranker):
    boxes = scattered(np.random.default_rng(0), 40)
    by_size = np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(1))
    confidences = np.where(np.arange(40) == by_size[1], 0.3, 0.9)
    group = by_size[[0, 2, 3, 4]]
    mention = Mention(0, 1, slots={"group": "largest", "order": "most left"}, numbers={Role.COUNT: 4})
    found = fitting(ranker[0], [mention], candidates_of(boxes, confidences=confidences))
    assert found == {group[(boxes[group, 0] + boxes[group, 2]).argmin()]}


def test_a_place_in_a_grid(ranker):
    low = np.mgrid[:5, :3].reshape(2, -1).T * 40 + np.random.default_rng(0).uniform(0, 6, (15, 2))
    mention = Mention(0, 1, slots={"line": "line top", "order": "most right"}, numbers={Role.LINE: 2, Role.RANK: 2})
    assert fitting(ranker[0], [mention], candidates_of(np.hstack([low, low + 30]))) == {3 * 3 + 1}


def test_nearest_among_many_landmarks_and_none(ranker):
    boxes = scattered(np.random.default_rng(1), 80)
    boxes[:, 2:] = boxes[:, :2] + 10
    named = np.column_stack([np.arange(80) < 50, np.arange(80) >= 50])
    nearest = np.linalg.norm(boxes[:50, None, :2] - boxes[50:, :2], axis=-1).min(1).argmin()
    mentions = [Mention(0, 1), Mention(1, 2, 0, {"relation": "nearest"})]
    assert fitting(ranker[0], mentions, candidates_of(boxes, named)) == {nearest}
    assert fitting(ranker[0], mentions, candidates_of(boxes[:50], named[:50])) == set()


def test_a_turned_scene_reaches_every_compass_corner():
    turn = np.array([[1, -1], [1, 1]]) / 2**0.5
    corners = np.array([[x, y, x, y] for x in np.linspace(0, 1500, 31) for y in np.linspace(0, 600, 13)])
    places = Layout.of(candidates_of(corners, to_ground=turn), None).places("northwest")
    assert places.abs().max() <= 1.001 and places.amin(1).max() > 0.9


def test_the_tuned_layers_start_as_bert(ranker):
    model, processor = ranker
    encoder = model.text_encoder
    encoder.copy_pretrained_layers()
    inputs = processor.encode([processor.prepare(words, []) for words in (["ship"], ["the", "small", "tank"])])
    expected = encoder.network(inputs["input_ids"], inputs["attention_mask"]).last_hidden_state
    words = encoder(*(inputs[name] for name in ("input_ids", "attention_mask", "word_ids", "label_hints")))
    torch.testing.assert_close(words[0, :1], expected[0, 1:2])
    torch.testing.assert_close(words[1], expected[1, 1:4])


def test_the_processor_feeds_the_model(ranker):
    model, processor = ranker
    rows = [{"label": "ship", "box": box} for box in ([0, 0, 9, 9], [50, 20, 90, 70])]
    inputs = processor(images=noise(64, 80), text=["the ship", "a tank"], candidates=rows)
    assert inputs["pixel_values"].shape == (2, 3, 20, 20)
    assert [own["named"].sum() for own in inputs["candidates"]] == [2, 0]
    output = model(**inputs, labels=[1, 0])
    assert output.loss.isfinite() and [len(logits) for logits in output.logits] == [2, 2]
