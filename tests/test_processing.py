"""A processor decides as the pipeline does."""

import numpy as np
import pytest
import torch
import transformers
from helpers import corners, noise, shaken, tiny_fr, tiny_rs_dino

import skyground
from skyground.hub.loading import load_model

LABELS = ["airplane", "ship", "tank"]


@pytest.mark.parametrize("class_thresholds", [None, {"ship": 0.5, "tank": 0.35}])
def test_detections_are_the_pipelines(class_thresholds, tmp_path):
    settings = {"threshold": 0.42, "nms_threshold": 0.05, "class_thresholds": class_thresholds}
    model, processor = tiny_rs_dino(**settings, trained_labels={label: [label] for label in LABELS}, geometry="pixel")
    image = noise(64, 64)
    logits = shaken(model)(**processor(image, LABELS)).label_logits
    model.decoder.class_heads[-1].bias.weight.data -= logits.amax(-1).median() + 0.3  # about half pass
    for part in (model, processor):
        part.save_pretrained(tmp_path)
    expected = skyground.pipeline(None, tmp_path)(image, LABELS, whole_size=64)

    loaded = transformers.AutoProcessor.from_pretrained(tmp_path)
    outputs = model(**loaded([image] * 2, [[*LABELS, "court"], LABELS]))
    _, found = loaded.post_process_grounded_object_detection(outputs, target_sizes=torch.tensor([[64, 64]] * 2))
    assert found["text_labels"] == [row["label"] for row in expected] == [LABELS[index] for index in found["labels"]]
    np.testing.assert_allclose(found["boxes"], corners(expected), atol=0.01)
    np.testing.assert_allclose(found["scores"], [row["score"] for row in expected], atol=1e-4)
    overlapping, every = (
        loaded.post_process_grounded_object_detection(outputs, nms_threshold=1.0, **options)[1]["scores"]
        for options in ({}, {"threshold": 0.3})
    )
    assert 0 < len(expected) < len(overlapping) == (every >= 0.42).sum() < len(every)


def test_groundings_are_the_pipelines(tmp_path):
    model, processor = tiny_fr(nms_threshold=0.1, threshold=0.0)
    for part in (shaken(model), processor):
        part.save_pretrained(tmp_path)
    image, loaded = noise(64, 64), transformers.AutoProcessor.from_pretrained(tmp_path)
    [found] = loaded.post_process_visual_grounding(model(**loaded(image, "the ship")), [(64, 64)], top_k=16)
    expected = skyground.pipeline(None, tmp_path)(image, "the ship", top_k=16)
    np.testing.assert_allclose(found["boxes"], corners(expected), atol=0.01)


def test_where_the_defaults_come_from(tmp_path, detector_folder):
    assert load_model(detector_folder, threshold=0.25)[1].model_config.threshold == 0.25
    skyground.RSDinoProcessor.from_pretrained(detector_folder).save_pretrained(tmp_path)
    alone = skyground.RSDinoProcessor.from_pretrained(tmp_path)
    assert alone.model_config.threshold == skyground.RSDinoConfig().threshold
