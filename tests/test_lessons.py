"""A fine-tune becomes a lesson beside the untouched detector, and every way of asking gets both."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from conftest import saved
from helpers import corners, noise, shaken, tiny_rs_dino
from safetensors.torch import load_file

import skyground
from skyground.hub.onnx import PROMPT_TOKENS, export_onnx
from skyground.processing import ADDS, DROPS, FINDS, Detections, Revision
from skyground.training.lessons import add_lesson, make_lesson
from skyground.training.loop import Trainer
from skyground.training.recipe import load_recipe

OLD = {"ship": ["ship", "ships", "boat"], "tennis court": ["tennis court"]}
NANO = {"full_prompt": True, "geometry": "pixel", "content_queries": "selected", "standalone_phrases": True}
SMALLEST = {"backbone_config": None, "timm_backbone": "test_resnet", "attention_stages": 0, "decoder_layers": 1}


def fine_tune(start, dataset, folder, *changes):
    source = json.dumps({"dataset": "dota", "root": str(dataset), "split": "all"})
    overrides = [f"start.checkpoint={start}", f"sources.own={source}", f"output_dir={folder}", "save_every=1"]
    sizes = ["augmentation.crop_size=64", "optimization={steps: 2, batch_size: 2, learning_rate: 0.01}"]
    return Trainer(load_recipe("finetune", [*overrides, *sizes, "model.threshold=0.9", *changes]))


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("start"), *tiny_rs_dino(**NANO, trained_labels=OLD, threshold=0.9))


@pytest.fixture(scope="module")
def tuned(start, drawn_dataset, tmp_path_factory):
    """The run, and a copy of it after its first step."""
    folder = tmp_path_factory.mktemp("tuned")
    trainer = fine_tune(shutil.copytree(start, folder / "start"), drawn_dataset, folder / "run")
    save = trainer._save

    def save_and_copy():
        save()
        if trainer.progress.step == 1:
            shutil.copytree(folder / "run", folder / "broken")

    trainer._save = save_and_copy
    trainer.run()
    return trainer


def test_a_fine_tune_leaves_the_old_classes_exactly_as_they_were(start, tuned):
    before, after, image = skyground.pipeline(model=start), skyground.pipeline(model=tuned.folder), noise(150, 200)
    expected = before(image, ["boat", "tennis court"], threshold=0)
    together = after(image, ["boat", "airplane", "tennis court", "storage tank"], threshold=0)
    assert expected and [row for row in together if row["label"] in ("boat", "tennis court")] == expected


def test_the_new_classes_get_the_tuned_networks_boxes_whatever_else_is_asked(tuned):
    image, new = noise(96, 96), ["airplane", "storage tank"]
    network = tuned.accelerator.unwrap_model(tuned.model, keep_fp32_wrapper=False)  # without its mixed precision
    with tuned.average.applied():
        expected = skyground.pipeline(model=network, processor=tuned.processor)(image, new, threshold=0)
    found = skyground.pipeline(model=tuned.folder)(image, [*OLD, *new], threshold=0)
    found = [row for row in found if row["label"] in new]
    assert expected and [row["label"] for row in found] == [row["label"] for row in expected]
    np.testing.assert_allclose(corners(found), corners(expected), atol=0.01)
    np.testing.assert_allclose(*([row["score"] for row in rows] for rows in (found, expected)), atol=1e-4)


def test_such_a_run_resumes_without_its_start(tuned, drawn_dataset):
    folder = tuned.folder.parent
    shutil.rmtree(folder / "start")
    resumed = fine_tune(folder / "start", drawn_dataset, folder / "broken").run()
    weights = (load_file(model / "model.safetensors") for model in (resumed, tuned.folder / "model"))
    torch.testing.assert_close(*weights, atol=0, rtol=0)


@pytest.mark.parametrize(("keeps", "lesson_count"), [(True, 1), (False, 0)])
def test_a_second_fine_tune_replaces_the_first_ones_lesson(tuned, drawn_dataset, tmp_path, keeps, lesson_count):
    folder = fine_tune(tuned.folder, drawn_dataset, tmp_path, f"keep_classes={keeps}", "optimization.steps=1").run()
    model = skyground.pipeline(model=folder).model
    assert len(model.lessons) == lesson_count and set(model.config.trained_labels) == {*OLD, "airplane", "storage tank"}


def with_a_lesson(**changes):
    model, processor = tiny_rs_dino(**NANO, **SMALLEST, trained_labels=OLD, threshold=0.9)
    wordings = {"small vehicle": ["small vehicle", "van"], "tank": ["tank"]}
    changes |= {"trained_labels": wordings, "lesson_roles": dict.fromkeys(wordings, FINDS)}
    lesson = make_lesson(
        shaken(model), processor, sorted(wordings), {"class_thresholds": {"small vehicle": 0.8}, **changes}
    )
    add_lesson(model, processor, shaken(lesson))
    processor.model_config = model.config
    return model, processor


@pytest.mark.parametrize("label", ["van", "small vehicle"])
def test_a_forward_pass_gives_the_pipelines_boxes_for_a_lessons_class(label):
    model, processor = with_a_lesson()
    image, labels = noise(64, 96), ["small", label]
    expected = skyground.pipeline(model=model, processor=processor)(image, [label], threshold=0)
    with torch.no_grad():
        output, plain = (model(**processor(image, labels), with_lessons=asks) for asks in (True, False))
    count = plain.pred_boxes.shape[1]
    assert output.label_logits[0, :count, 0].equal(plain.label_logits[0, :, 0])
    assert output.label_logits[0, count:, 0].isinf().all() and output.label_logits[0, :count, 1].isinf().all()
    assert output.logits[0, :, 3].equal(output.label_logits[0, :, 1])  # the second label's first token
    scores, boxes = output.label_logits[0, count:, 1].sigmoid(), output.pred_boxes[0, count:]
    assert expected
    for row, box in zip(expected, corners(expected), strict=True):
        centre, half = boxes[(scores - row["score"]).abs().argmin()].view(2, 2) * torch.tensor([[96, 64], [48, 32]])
        np.testing.assert_allclose(np.r_[centre - half, centre + half].clip(0, [96, 64] * 2), box, atol=0.01)


def test_an_exported_graph_holds_the_lesson(tmp_path):
    model, processor = with_a_lesson(lesson_scale=0.5)
    export_onnx(model, processor, tmp_path / "model.onnx")
    inputs = processor(noise(128, 128), ["ship", "van", "tank"])
    feeds = {"pixel_values": inputs["pixel_values"].numpy()}
    for name in ("input_ids", "attention_mask", "label_ids"):
        spare = PROMPT_TOKENS - inputs[name].shape[1]
        feeds[name] = np.pad(inputs[name], ((0, 0), (0, spare)), constant_values=-(name == "label_ids"))
    logits, _ = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feeds)
    with torch.no_grad():
        expected = model(**inputs).label_logits.numpy()
    assert np.isfinite(expected[0, :, 1:]).any()
    np.testing.assert_allclose(logits[0, :, :3].max(0), expected[0].max(0), atol=1e-3)


def test_a_resumed_search_keeps_each_networks_tiles_apart():
    model, processor = with_a_lesson()
    roles = {"trained_labels": {"ship": ["ship"]}, "lesson_roles": {"ship": ADDS}, "class_thresholds": {"ship": 0.01}}
    add_lesson(model, processor, shaken(make_lesson(model, processor, ["ship"], roles)))
    finder, image, tiles, steps = skyground.pipeline(model=model, processor=processor), noise(64, 96), {}, []
    store = type("Store", (), {"get": tiles.get, "put": tiles.__setitem__})
    expected = finder(image, ["ship"], threshold=0)
    for _ in range(2):
        options = {"tile_store": store, "on_progress": lambda *step: steps.append(step)}
        assert finder(image, ["ship"], threshold=0, **options) == expected
    assert len(tiles) == 2 and steps[:2] == [(1, 2), (2, 2)]


def test_a_correction_drops_and_adds_only_sure_boxes_of_its_class():
    def at(places, scores, labels):
        boxes = np.array([[20.0 * place, 0, 20 * place + 10, 10] for place in places])
        return Detections(boxes, np.array(scores), np.array(labels))

    lesson = {"trained_labels": {"ship": ["boat"], "wrong: ship": []}, "drops_below": 0.8}
    revision = Revision({**lesson, "lesson_roles": {"ship": ADDS, "wrong: ship": DROPS}}, ["boat", "harbor"])
    assert list(revision.asked) == ["boat", "wrong: ship"]
    earlier = at([0, 1, 2, 3, 4, 5], [0.6, 0.6, 0.9, 0.6, 0.6, 0.2], [0, 0, 0, 1, 0, 0])
    own = at([0, 1, 2, 3, 4, 5, 6, 7], [0.7, 0.3, 0.7, 0.7, 0.7, 0.7, 0.7, 0.3], [1, 1, 1, 1, 0, 0, 0, 0])
    found = revision.revise(earlier, own, sure=0.5)
    expected = {1: 0.6, 2: 0.9, 3: 0.6, 4: 0.6, 5: 0.7, 6: 0.7}
    assert sorted(zip(found.boxes[:, 0] / 20, found.scores, strict=True)) == list(expected.items())
