"""A pipeline runs its model as a caller would, and a detector with a fixed prompt is a function of pixels."""

import pytest
import torch
from helpers import noise, shaken, tiny_rs_dino
from skyground.processing.pipeline_predictors import PromptedDetector

from skyground.modeling import FastPathWarning


@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize("family", ["detector", "grounder"])
def test_a_models_hooks_fire_and_take_effect(family, count, request):
    finder, texts = request.getfixturevalue(family), [f"ship {number}" for number in range(count)]

    def centre(model, inputs, output):
        output["pred_boxes"] = torch.full_like(output.pred_boxes, 0.5)

    with finder.model.register_forward_hook(centre):
        rows = finder(noise(64, 64), texts, threshold=0, batch_size=64)
    assert {tuple(row["box"].values()) for row in rows} == {(16, 16, 48, 48)}


def test_a_prompt_is_encoded_once_a_call_so_a_switched_adapter_shows(detector):
    network, images, passes = detector.model.text_encoder.network, [noise(64, 64)] * 3, []
    with network.register_forward_hook(lambda *_: passes.append(1)):
        plain = detector(images, "ship", threshold=0)
    assert len(passes) == 1
    with network.encoder.layer[0].output.register_forward_hook(lambda layer, inputs, output: -output):
        assert detector(images, "ship", threshold=0) != plain
    assert detector(images, "ship", threshold=0) == plain


@torch.no_grad()
def test_a_prompted_detector_exports_and_the_export_can_prove_itself():
    convolutional = {"backbone_config": None, "timm_backbone": "test_resnet", "attention_stages": 1}
    model, processor = tiny_rs_dino(**convolutional, decoder_layers=1, dense_proposals=True, neck_levels=1)
    detector = PromptedDetector(shaken(model), processor.tokenizer, [["ship", "storage tank"]])
    exported, pixels = torch.export.export(detector, (torch.zeros(1, 3, 64, 64),)).module(), torch.randn(1, 3, 64, 64)
    expected = model(pixels, **processor(text=["ship", "storage tank"]))
    torch.testing.assert_close(exported(pixels), [(expected.label_logits, expected.pred_boxes)], atol=1e-4, rtol=1e-4)
    with pytest.warns(FastPathWarning, match="a mirror"):
        found = model.fast_path("a mirror").run(lambda pixels: exported(pixels.flip(3)), detector, pixels)
    torch.testing.assert_close(found, detector(pixels))
