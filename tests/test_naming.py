"""Untrained labels, with a scripted detector and an image-text model that knows only colours."""

import numpy as np
import pytest
import torch
import transformers
from helpers import noise, tiny_rs_dino, tiny_tokenizer, write_raster
from skyground.processing.naming_encoder import ImageTextModel, fetch
from skyground.processing.naming_regions import BLOCK_SIDE, Framing, plan_windows
from skyground.processing.naming_words import OTHER_THINGS, question_for
from skyground.processing.scene_tile_reader import Answer

import skyground
from skyground.processing import Vocabulary, naming_encoder, pipeline_naming
from skyground.scene import search

WORDINGS = {
    "ship": ["ship", "boat"],
    "vehicle": ["vehicle"],
    "car": ["car", "cars"],
    "bus": ["bus"],
    "object": ["object"],
}
KINDS = {"vehicle": ["car", "bus"]}
RED, BLUE, GREEN = (255, 0, 0), (0, 0, 255), (0, 255, 0)
# Each object's colour, and its scores for ship, vehicle, car, bus and object. They stand in a row, from the left.
OBJECTS = [
    (RED, [0.01, 0.9, 0.9, 0.01, 0.9]),
    (BLUE, [0.01, 0.8, 0.8, 0.01, 0.8]),
    (RED, [0.01, 0.8, 0.01, 0.8, 0.8]),
    (RED, [0.01, 0.3, 0.3, 0.01, 0.3]),
    (GREEN, [0.01, 0.01, 0.01, 0.01, 0.7]),
]


class ColourModel:
    """A text's vector is the colour that it names. A tractor is green, and anything else is grey."""

    side, logit_scale = 32, 100.0

    def __init__(self, *_):
        self.texts, self.windows = [], 0

    def encode_texts(self, texts):
        self.texts += texts
        known = {"red": RED, "blue": BLUE, "tractor": GREEN}
        colours = [next((known[word] for word in known if f" {word}" in text), (1, 1, 1)) for text in texts]
        return torch.nn.functional.normalize(torch.tensor(colours).float(), dim=-1)

    def encode_regions(self, windows, boxes):
        self.windows += len(windows)
        centres = [((own[:, :2] + own[:, 2:]) / 2 * self.side).astype(int) for own in boxes]
        colours = np.concatenate([window[own[:, 1], own[:, 0]] for window, own in zip(windows, centres, strict=True)])
        return torch.nn.functional.normalize(torch.from_numpy(colours).float(), dim=-1)


SCENE = np.full((128, 128, 3), 90, np.uint8)
for place, (colour, _) in enumerate(OBJECTS):
    SCENE[56:72, 8 + 24 * place : 24 + 24 * place] = colour


@pytest.fixture
def detector(monkeypatch):
    settings = {"trained_labels": WORDINGS, "kinds": KINDS, "threshold": 0.5, "naming_model": "some/model"}
    model, processor = tiny_rs_dino(full_prompt=True, **settings)
    detector = skyground.pipeline(model=model, processor=processor)
    boxes = torch.tensor([[[16 + 24 * place, 64, 16, 16] for place in range(5)]]) / 128
    answer = Answer(torch.tensor([[scores for _, scores in OBJECTS]]).logit(), boxes, torch.arange(5))
    monkeypatch.setattr(detector, "_predictor", lambda _: lambda _: [answer])
    monkeypatch.setattr(pipeline_naming, "fetch", lambda name, _: name)
    monkeypatch.setattr(pipeline_naming, "ImageTextModel", ColourModel)
    return detector


def by_place(rows):
    return {round((row["box"]["xmin"] - 8) / 24): row["label"] for row in rows}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["red car"], {0: "red car"}),
        (["The Red Cars", "blue car"], {0: "The Red Cars", 1: "blue car"}),
        (["red vehicle"], {0: "red vehicle", 2: "red vehicle"}),
        (["red car", "vehicle"], {0: "red car", 1: "vehicle", 2: "vehicle"}),
        (["red ship"], {}),
        (["tractor"], {4: "tractor"}),
        (["tractor", "object", "bus"], {0: "object", 1: "object", 2: "bus", 4: "tractor"}),
    ],
)
def test_trained_and_untrained_labels_mix_and_the_untrained_are_marked(detector, labels, expected):
    rows = detector(SCENE, labels)
    assert by_place(rows) == expected and len(rows) == len(expected)
    assert all(("doubt" in row) == (row["label"] not in WORDINGS) for row in rows)


def test_a_labels_boxes_do_not_depend_on_the_others_and_more_labels_cost_no_windows(detector):
    alone = detector(SCENE, ["tractor"]) + detector(SCENE, ["red car"])
    model = detector.naming.namer.model
    windows, model.windows = model.windows, 0
    together = detector(SCENE, ["tractor", "red car", "blue ship", "green car", "blue kite", "red kite"])
    assert all(row in together for row in alone) and len(alone) == 2
    assert model.windows == windows and len(model.texts) == len(set(model.texts))


def unreachable(name, _):
    raise OSError(f"{name} could not be downloaded")


def test_trained_labels_load_nothing_and_work_without_the_model(detector, monkeypatch):
    tries = []
    monkeypatch.setattr(pipeline_naming, "fetch", lambda *given: tries.append(1) or unreachable(*given))
    assert by_place(detector(SCENE, ["bus"])) == {2: "bus"} and not tries
    with pytest.warns(skyground.UntrainedLabelWarning, match="did not search for 'tractor': some/model could not"):
        assert [by_place(rows) for rows in detector([SCENE] * 3, ["bus", "tractor"])] == [{2: "bus"}] * 3
    assert len(tries) == 1
    with pytest.raises(OSError, match="could not be downloaded"):
        detector(SCENE, ["tractor"])


def test_the_counts_say_that_a_label_was_not_searched(detector, monkeypatch, run, tmp_path):
    monkeypatch.setattr(search, "pipeline", lambda *_: detector)
    command = (
        "detect",
        write_raster(tmp_path / "a.tif", SCENE),
        "--labels",
        "bus, tractor",
        "--out",
        tmp_path / "a.csv",
    )
    with monkeypatch.context() as offline:
        offline.setattr(pipeline_naming, "fetch", unreachable)
        offline.setattr(pipeline_naming, "RETRY_SECONDS", 0)
        assert "0  tractor  (not searched)" in run(*command)[1]
    assert "1  tractor  (untrained label)" in run(*command)[1]


def test_a_download_that_fails_is_one_line(monkeypatch):
    monkeypatch.setattr(naming_encoder, "snapshot_download", lambda *_, **__: 1 / 0)
    with pytest.raises(OSError, match=r"^untrained labels need no/such-model, which is not cached[^\n]*$"):
        fetch("no/such-model", None)


@pytest.mark.parametrize(
    ("label", "among", "rival"),
    [
        ("container ships", "ship", "oil tanker"),
        ("Ferries", "ship", "barge"),
        ("school bus", "bus", "city bus"),
        ("a white van", "vehicle", "black van"),
        ("rusty boat", "ship", "ship"),
        ("car park", "object", OTHER_THINGS[0]),
        ("red", "object", OTHER_THINGS[0]),
        ("boat with a sail", "ship", "ship"),
    ],
)
def test_a_label_is_sought_among_the_class_that_it_narrows(label, among, rival):
    question = question_for(label, Vocabulary(WORDINGS, KINDS))
    assert question.among == among and rival in question.contrasts[0].rivals


@pytest.mark.parametrize("seed", range(10))
def test_each_box_gets_one_window_that_holds_it(seed):
    rng = np.random.default_rng(seed)
    extent = rng.integers(40, 3000, 2).astype(float)
    sides = np.minimum(np.exp(rng.uniform(1, 7, (200, 2))), extent)
    low = rng.uniform(0, 1, (200, 2)) * (extent - sides)
    boxes = np.hstack([low, low + sides])
    windows = list(plan_windows(boxes, extent, Framing(3, 6, 64)))
    assert sorted(np.concatenate([rows for _, rows in windows])) == list(range(200))
    for area, rows in windows:
        assert (area[:2] >= 0).all() and (area[2:] <= extent + 1e-6).all()
        assert (boxes[rows, :2] >= area[:2] - 1).all() and (boxes[rows, 2:] <= area[2:] + 1).all()
    rationed = list(plan_windows(boxes, extent, Framing(3, 6, 64, most_windows=2)))
    assert len(rationed) <= 2 * np.maximum(np.round(extent / BLOCK_SIDE), 1).prod()


@pytest.mark.parametrize("family", ["Siglip", "CLIP"])
def test_a_box_over_the_whole_window_gets_the_models_own_image_vector(family, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = {**sizes, "vocab_size": 128, "max_position_embeddings": 16, "bos_token_id": 2, "eos_token_id": 3}
    config = getattr(transformers, f"{family}Config")(
        text_config=text, vision_config={**sizes, "image_size": 32, "patch_size": 8}
    )
    network = getattr(transformers, f"{family}Model")(config).eval()
    image_processor = getattr(transformers, f"{family}ImageProcessor")(do_resize=False, do_center_crop=False)
    for part in (network, image_processor, tiny_tokenizer()):
        part.save_pretrained(tmp_path)
    window, model = noise(32, 32), ImageTextModel(fetch(str(tmp_path), None), torch.device("cpu"), torch.float32)
    with torch.no_grad():
        expected = network.get_image_features(**image_processor(window, return_tensors="pt")).pooler_output[0]
        whole, corner = model.encode_regions(window[None], [np.array([[0, 0, 1, 1], [0, 0, 0.3, 0.3]])])
        texts = model.encode_texts(["a ship", "the small storage tank"])
        torch.testing.assert_close(texts[0], model.encode_texts(["a ship"])[0])
    torch.testing.assert_close(whole, expected / expected.norm())
    assert not torch.allclose(whole, corner, atol=1e-3) and not torch.allclose(*texts)


def test_a_taught_class_does_not_shift_the_classes_that_are_narrowed(detector):
    """A saved config lists its classes in alphabetical order, so a taught one may come first."""
    config = detector.model.config
    config.trained_labels, config.taught_labels = {"barn": ["barn"], **WORDINGS}, ["barn"]
    assert by_place(detector(SCENE, ["red car"])) == {0: "red car"}
