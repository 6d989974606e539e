"""The models follow transformers' conventions: loading, freezing, outputs and Trainer."""

import os
import warnings
from unittest import mock

import pytest
import torch
import transformers
from accelerate.state import AcceleratorState
from helpers import noise, random_labels, shaken, tiny_fr, tiny_rs_dino

import skyground
from skyground.hub.loading import locate_model
from skyground.modeling import modeling_base

CONVOLUTIONAL = {"backbone_config": None, "timm_backbone": "test_resnet"}


def fr_detector():
    return tiny_fr(skyground.FRForObjectDetection, classes=["ship"])


@pytest.mark.parametrize("is_loaded", [False, True])
def test_what_a_user_unfreezes_stays_unfrozen(is_loaded, tmp_path):
    model, _ = tiny_rs_dino(**CONVOLUTIONAL, frozen_stages=2, freeze_text_encoder=True)
    if is_loaded:
        model.save_pretrained(tmp_path)
        model = transformers.AutoModel.from_pretrained(tmp_path)
    stages, text_encoder = model.image_encoder.backbone.network, model.text_encoder.network

    def learning():
        model.eval().train()
        parts = (stages.layer1, stages.layer2, text_encoder.embeddings, text_encoder.encoder)
        states = [{part.training, *(weight.requires_grad for weight in part.parameters())} for part in parts]
        return [state.pop() if len(state) == 1 else "mixed" for state in states]

    assert learning() == [False, False, False, False]
    for part in (stages.layer2, text_encoder.encoder):
        part.requires_grad_()
    assert learning() == [False, True, False, True]


@pytest.mark.parametrize("build", [tiny_rs_dino, tiny_fr, fr_detector])
def test_auto_model_gives_the_saved_class_without_hub_kernels(build, tmp_path, monkeypatch):
    (model, _), kernels = build(), []
    monkeypatch.setattr(type(model), "set_use_kernels", lambda _, is_wanted, *__, **___: kernels.append(is_wanted))
    assert type(transformers.AutoModel.from_config(model.config)) is type(model)
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModel.from_pretrained(tmp_path)
    assert type(loaded) is type(model) and kernels == [False]
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())


@pytest.mark.parametrize("build", [tiny_rs_dino, tiny_fr, fr_detector])
def test_forward_takes_transformers_usual_arguments(build):
    model, processor = build()
    inputs = processor([noise(64, 64), noise(40, 64, 1)], None if build is fr_detector else "ship")
    output = shaken(model)(**inputs, output_hidden_states=True, return_dict=True)
    torch.testing.assert_close(model(**inputs, output_hidden_states=True, return_dict=False), output.to_tuple())
    assert len(model(**inputs)) == len(output) - 1
    if build is tiny_rs_dino:
        queries = model.decoder.norm(output.decoder_hidden_states[-1])
        assert len(output.decoder_hidden_states) == 3 and queries.shape == (2, 20, 32)
    else:
        assert [level.shape for level in output.hidden_states] == [(2, 16, side, side) for side in (8, 4, 2)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [*((name, (name, commit)) for name, commit in modeling_base.PINNED_REVISIONS.items()), ("a/b@c1", ("a/b", "c1"))],
)
def test_an_external_text_encoder_is_pinned(name, expected, monkeypatch):
    (model, _), asked = tiny_rs_dino(), []

    def download(name, revision, **_):
        asked.append((name, revision))
        return model.text_encoder.network

    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", download)
    model.load_text_encoder(name)
    assert asked == [expected]


@pytest.mark.parametrize("name", ["rs-dino-nano", "fr-chagavlf-nano"])
def test_each_bundled_model_names_a_pinned_text_encoder(name):
    encoder = transformers.AutoConfig.from_pretrained(locate_model(name)).external_text_encoder
    assert encoder in modeling_base.PINNED_REVISIONS or "@" in encoder


@pytest.fixture
def private_accelerator():
    """Trainer leaves its settings in the environment and in Accelerate's global state."""
    with mock.patch.dict(os.environ):
        yield
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.parametrize("full_prompt", [False, True])
def test_a_label_that_trainer_teaches_is_answered(full_prompt, tmp_path, private_accelerator):
    model, processor = tiny_rs_dino(trained_labels={"ship": ["ship"]}, full_prompt=full_prompt)
    image, names = noise(64, 64), ["2.5 t bus", "airplane"]
    labels = {**random_labels(2, 1), "class_labels": torch.tensor([0, 0])}

    def collate(rows):
        return {**processor([image] * len(rows), names), "labels": [labels] * len(rows)}

    settings = {"max_steps": 2, "use_cpu": True, "report_to": "none", "save_strategy": "no", "disable_tqdm": True}
    arguments = transformers.TrainingArguments(tmp_path, remove_unused_columns=False, **settings)
    trainer = transformers.Trainer(model, arguments, collate, [0, 1], processing_class=processor)
    trainer.train()
    trainer.save_model(tmp_path)
    finder = skyground.pipeline(None, tmp_path)
    with warnings.catch_warnings(action="error", category=skyground.UntrainedLabelWarning):
        rows = finder(image, ["2.5 T Bus"], threshold=0)
    assert {(row["label"], row.get("doubt")) for row in rows} == {("2.5 T Bus", None)}
    with pytest.warns(skyground.UntrainedLabelWarning, match="'airplane'.*knows: ship, .*bus"):  # it had no box
        finder(image, names)


def test_a_loop_that_states_its_labels_has_none_recorded():
    model, processor = tiny_rs_dino(trained_labels={"ship": ["ship"]}, full_prompt=True)
    model.config.trained_labels = {"ship": ["ship"], "bus": ["bus"]}
    before = model.config.to_dict()
    model.train()(**processor(noise(64, 64), ["a photo of a bus"]), labels=[random_labels(1, 1)])
    assert model.config.to_dict() == before


def test_attention_goes_through_transformers_interface(detector_folder):
    masks = []

    def listening(module, query, key, value, mask, **options):
        masks.append(mask)
        return transformers.AttentionInterface()["sdpa"](module, query, key, value, mask, **options)

    transformers.AttentionInterface.register("listening", listening)
    inputs = skyground.RSDinoProcessor.from_pretrained(detector_folder)(text=[["ship", "storage tank"], ["a"]])
    pixels, outputs = torch.randn(2, 3, 64, 64), []
    for name in ("sdpa", "eager", "listening"):
        model = skyground.RSDinoForObjectDetection.from_pretrained(detector_folder, attn_implementation=name)
        outputs.append(model(pixels, **inputs).label_logits)
    assert masks == [None] * model.config.decoder_layers
    torch.testing.assert_close(outputs[1:], [outputs[0]] * 2, rtol=1e-4, atol=1e-4)
