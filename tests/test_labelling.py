"""A checkpoint that is always asked for its whole vocabulary, with a scripted network."""

import numpy as np
import pytest
import torch
from helpers import corners, noise, shaken, tiny_rs_dino
from skyground.processing.scene_tile_reader import Answer

import skyground
from skyground.processing import Vocabulary

WORDINGS = {
    "ship": ["ship", "ships", "boat"],
    "vehicle": ["vehicle", "vehicles"],
    "car": ["car"],
    "bus": ["bus", "buses"],
    "object": ["object"],
}
SETTINGS = {"full_prompt": True, "trained_labels": WORDINGS, "kinds": {"vehicle": ["car", "bus"]}, "threshold": 0.5}
SCORES = [  # ship, vehicle, car, bus, object; one object a row, from the left
    [0.9, 0.6, 0.1, 0.1, 0.9],
    [0.1, 0.8, 0.7, 0.5, 0.8],
    [0.1, 0.7, 0.1, 0.6, 0.7],
    [0.1, 0.6, 0.1, 0.1, 0.6],
    [0.4, 0.1, 0.1, 0.1, 0.95],
]


def scripted(monkeypatch, **changes):
    model, processor = tiny_rs_dino(**SETTINGS, **changes)
    detector = skyground.pipeline(model=model, processor=processor)
    boxes = torch.tensor([[[0.1 + 0.2 * row, 0.5, 0.1, 0.1] for row in range(5)]])
    answer = Answer(torch.tensor([SCORES]).logit(), boxes, torch.arange(5))
    monkeypatch.setattr(detector, "_predictor", lambda _: lambda _: [answer])

    def find(labels, **options):
        found = detector(noise(64, 64), labels, **options)
        return {round((row["box"]["xmin"] / 64 - 0.05) / 0.2): (row["label"], round(row["score"], 3)) for row in found}

    return find


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Vehicles"], {1: "Vehicles", 2: "Vehicles", 3: "Vehicles"}),
        (["the buses"], {2: "the buses"}),
        (["bus", "vehicle"], {1: "vehicle", 2: "bus", 3: "vehicle"}),
        (["boat", "ship"], {0: "ship"}),
        (["object"], dict.fromkeys(range(5), "object")),
        (["object", "car"], {**dict.fromkeys(range(5), "object"), 1: "car"}),
    ],
)
def test_a_box_goes_to_the_narrowest_label_that_fits(monkeypatch, labels, expected):
    assert {row: label for row, (label, _) in scripted(monkeypatch)(labels).items()} == expected


def test_a_fitted_threshold_is_moved_to_the_common_one(monkeypatch):
    find = scripted(monkeypatch, class_thresholds={"ship": 0.25, "vehicle": 0.75, "bus": 0.6})
    assert find(["ship"]) == {0: ("ship", 0.964), 4: ("ship", 0.667)}
    assert find(["vehicle"]) == {1: ("vehicle", 0.571), 2: ("vehicle", 0.609)}
    assert find(["bus"]) == {2: ("bus", 0.609)}
    assert set(find(["ship"], threshold=0.7)) == {0}


def test_a_labels_boxes_do_not_depend_on_the_others_or_on_its_wording():
    model, processor = tiny_rs_dino(**{**SETTINGS, "threshold": 0.99})
    detector, image = skyground.pipeline(model=shaken(model), processor=processor), noise(200, 300)
    together = detector(image, ["ship", "vehicle", "object"], threshold=0)
    for label, wording in (("ship", "Boat"), ("vehicle", "vehicles")):
        alone = detector(image, [wording], threshold=0)
        np.testing.assert_array_equal(corners(alone), corners([row for row in together if row["label"] == label]))
    assert {row["label"] for row in together} - {"object"}


def test_a_class_keeps_its_name_in_any_spelling():
    vocabulary = Vocabulary({"cargo ship": ["cargo ship", "cargo ships"]}, {})
    assert {vocabulary.class_of(label) for label in ("CargoShip", "cargo_ships", "The cargo ship")} == {"cargo ship"}
    assert vocabulary.class_of("ship") is None
    with pytest.raises(ValueError, match="kind of itself"):
        Vocabulary({"a": [], "b": []}, {"a": ["b"], "b": ["a"]})


def test_nms_of_zero_is_honoured_and_a_negative_top_k_refused(detector):
    image = noise(64, 64)
    assert len(detector(image, "ship", threshold=0, nms_threshold=0)) < len(detector(image, "ship", threshold=0))
    with pytest.raises(ValueError, match="top_k"):
        detector(image, "ship", top_k=-1)


def test_a_class_may_suppress_its_neighbours_sooner(monkeypatch):
    model, processor = tiny_rs_dino(**SETTINGS, class_nms_thresholds={"ship": 0.3})
    detector = skyground.pipeline(model=model, processor=processor)
    boxes = torch.tensor([[[x, y, 0.3, 0.2] for y in (0.2, 0.7) for x in (0.4, 0.5)]])  # each pair's IoU is 0.5
    answer = Answer(torch.tensor([[SCORES[0]] * 2 + [SCORES[1]] * 2]).logit(), boxes, torch.arange(5))
    monkeypatch.setattr(detector, "_predictor", lambda _: lambda _: [answer])
    assert [row["label"] for row in detector(noise(64, 64), ["ship", "car"])] == ["ship", "car", "car"]


def test_a_small_box_ranks_lower_and_still_counts(monkeypatch):
    fitted = {"class_thresholds": {"ship": 0.5}}
    find = scripted(monkeypatch, **fitted, full_score_size=12.8)  # twice the boxes' side
    assert find(["ship"], threshold=0.3) == {0: ("ship", 0.6), 4: ("ship", 0.4)}
    assert scripted(monkeypatch, **fitted, full_score_size=6)(["ship"]) == {0: ("ship", 0.9)}
