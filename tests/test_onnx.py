import numpy as np
import onnxruntime
import pytest
import torch
from helpers import noise, shaken, tiny_fr, tiny_rs_dino

from skyground.hub.onnx import PROMPT_TOKENS, export_onnx

CONVOLUTIONAL = {"backbone_config": None, "timm_backbone": "test_resnet"}
NANO = {"geometry": "pixel", "content_queries": "selected", "standalone_phrases": True, "attention_stages": 0}


def compare(model, processor, path, side, prompts):
    export_onnx(shaken(model), processor, path)
    session = onnxruntime.InferenceSession(path)
    for seed, prompt in enumerate(prompts):
        inputs = processor(noise(side, side, seed), prompt)
        feeds = {item.name: inputs[item.name].numpy() for item in session.get_inputs()}
        for name in feeds.keys() - {"pixel_values"}:
            spare = PROMPT_TOKENS - feeds[name].shape[1]
            feeds[name] = np.pad(feeds[name], ((0, 0), (0, spare)), constant_values=-(name == "label_ids"))
        with torch.no_grad():
            expected = model(**inputs)
        for item, found in zip(session.get_outputs(), session.run(None, feeds), strict=True):
            best = expected[item.name].numpy()[:, :5]
            np.testing.assert_allclose(found[tuple(map(slice, best.shape))], best, atol=1e-3)


@pytest.mark.parametrize("changes", [{"attention_stages": 1}, {**NANO, **CONVOLUTIONAL}])
def test_rs_dino_answers_new_prompts_as_in_pytorch(changes, tmp_path):
    prompts = [["airplane"], ["storage tank", "2.5 t truck", "tennis court"]]
    compare(*tiny_rs_dino(**changes), tmp_path / "model.onnx", 128, prompts)


def test_grounding_answers_new_sentences_as_in_pytorch(tmp_path):
    model, processor = tiny_fr(**CONVOLUTIONAL, rank_by_sentence=True, key_grid=3)
    compare(model, processor, tmp_path / "model.onnx", 64, ["the airplane", "the small vehicle on the left of a tank"])
