import numpy as np
import pytest
import torch
import transformers
from helpers import VOCABULARY, corners, noise, shaken, tiny_fr, two_object_scene
from skyground.modeling.fr_global_context import resize_matrices
from torchvision.ops import box_convert, roi_align

import skyground
from skyground.modeling import fr_roi_heads
from skyground.processing import iou
from skyground.training.starting import transfer

CONVOLUTIONAL = {"backbone_config": None, "timm_backbone": "test_resnet"}
VARIANTS = {
    "rsvg": {"fusion": "concatenation", "chag": False, "feature_strides": (32,)},
    "avlf": {"fusion": "concatenation", "chag": False},
    "avlf with chag": {"fusion": "concatenation"},
    "multi-level": {"chag": False},
    "chagavlf": {},
    "nano": {"rank_by_sentence": True},
}
ONE_BOX = {"boxes": torch.tensor([[0.4, 0.5, 0.4, 0.3]])}
SMALL = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 16,
    "num_hidden_layers": 5,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
TEXT_ENCODERS = {
    "bert": transformers.BertConfig(**SMALL),
    "roberta": transformers.RobertaConfig(**SMALL, pad_token_id=0),
    "qwen2": transformers.Qwen2Config(**SMALL, num_key_value_heads=1),
}


def fractions(boxes):
    return box_convert(torch.tensor(boxes).float() / 64, "xyxy", "cxcywh")


def fit(model, inputs, labels, steps):
    optimizer = torch.optim.AdamW(
        [value for value in model.train().parameters() if value.requires_grad], 5e-3, fused=True
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        model(**inputs, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
        schedule.step()


@pytest.fixture(scope="module")
def twins():
    return [two_object_scene(["storage tank"] * 2, seed) for seed in range(3)]


@pytest.fixture(scope="module")
def pretrained_detector(twins):
    model, processor = tiny_fr(skyground.FRForObjectDetection, **CONVOLUTIONAL, classes=["ship", "storage tank"])
    labels = [{"class_labels": torch.tensor([1, 1]), "boxes": fractions(scene.boxes)} for scene in twins]
    fit(model, processor([scene.image for scene in twins]), labels, 80)
    return model, processor


def test_the_detector_finds_both_objects(pretrained_detector, twins):
    model, processor = pretrained_detector
    found = skyground.pipeline(model=model, processor=processor)(twins[0].image, ["Storage-Tank", "ship"], top_k=2)
    assert [item["label"] for item in found] == ["Storage-Tank"] * 2
    assert iou(corners(found)[:, None], twins[0].boxes[None]).max(0).min() > 0.5


@pytest.mark.parametrize(
    ("variant", "pre"), [("rsvg", False), ("avlf", False), ("avlf", True), ("chagavlf", True), ("nano", True)]
)
def test_each_variant_tells_two_like_objects_apart_by_the_words(variant, pre, twins, pretrained_detector):
    model, processor = tiny_fr(
        **CONVOLUTIONAL, **VARIANTS[variant], freeze="pyramid" if pre else "nothing", threshold=0.0
    )
    if pre:
        transfer(pretrained_detector[0], model)
    texts, answers = ["the tank on the left", "the tank on the right"], np.concatenate([scene.boxes for scene in twins])
    inputs = processor([scene.image for scene in twins], [texts] * len(twins))
    fit(model, inputs, [{"boxes": box[None]} for box in fractions(answers)], 100)
    ground = skyground.pipeline(model=model, processor=processor)
    found = np.concatenate([corners(ground(scene.image, texts)) for scene in twins])
    assert iou(found, answers).min() > 0.5


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_parameter_but_the_text_encoders_gets_a_gradient(variant):
    model, processor = tiny_fr(**VARIANTS[variant])
    inputs = processor([noise(64, 64), noise(64, 64, 1)], [["the ship", "a tank on the left"], ["the airplane"]])
    shaken(model).train()(**inputs, labels=[ONE_BOX, {"boxes": torch.zeros(0, 4)}, ONE_BOX]).loss.backward()
    missing = {name for name, value in model.named_parameters() if value.grad is None}
    assert missing == {name for name, _ in model.named_parameters() if name.startswith("text_encoder.network.")}
    assert all(value.grad.isfinite().all() for value in model.parameters() if value.grad is not None)


@pytest.mark.parametrize("freeze", ["pyramid", "heads"])
def test_frozen_parts_stay_bit_identical(freeze, pretrained_detector):
    model, processor = tiny_fr(**CONVOLUTIONAL, freeze=freeze)
    transfer(pretrained_detector[0], model)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    fit(model, processor(noise(64, 64), ["the ship", "a tank"]), [ONE_BOX] * 2, 2)
    moved = {name.split(".")[0] for name, value in model.state_dict().items() if not value.equal(before[name])}
    trained = {"fusion", "text_attention", "objectness_attention", "text_encoder"}
    assert moved == trained | ({"rpn", "roi_heads"} if freeze == "pyramid" else set())
    assert all(
        value.equal(before[f"text_encoder.network.{name}"])
        for name, value in model.text_encoder.network.state_dict().items()
    )
    torch.testing.assert_close(
        model.image_encoder.state_dict(), pretrained_detector[0].image_encoder.state_dict(), atol=0, rtol=0
    )


def assert_independent_of_batch_and_padding(model, processor):
    text, long_text = "the ship on the left", "the small vehicle on the right , a tank " * 4
    with torch.no_grad():
        alone = model(**processor(noise(50, 80), text))
        for side in ("left", "right"):
            processor.tokenizer.padding_side = side
            batched = model(**processor([noise(64, 64, 1), noise(50, 80)], [["a tank"], [long_text, text]]))
            torch.testing.assert_close(batched.pred_boxes[2, :3], alone.pred_boxes[0, :3], atol=1e-4, rtol=0)
            torch.testing.assert_close(batched.scores[2, :3], alone.scores[0, :3], atol=1e-4, rtol=0)
    assert not torch.allclose(batched.scores[1, :3], batched.scores[2, :3], atol=1e-4)


@pytest.mark.parametrize("encoder", TEXT_ENCODERS)
def test_a_result_depends_on_neither_batch_mates_nor_padding(encoder):
    model, processor = tiny_fr(text_config=TEXT_ENCODERS[encoder], rank_by_sentence=True)
    assert model.text_encoder.is_causal == (encoder == "qwen2")
    assert_independent_of_batch_and_padding(shaken(model), processor)


def test_a_real_causal_model_works_with_padding_on_either_side():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    config, tokenizer = transformers.AutoConfig.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
    model, processor = tiny_fr(text_config=config, tokenizer=tokenizer)
    shaken(model.float().fusion)
    model.load_text_encoder(name)
    assert_independent_of_batch_and_padding(model, processor)


def test_a_sentence_longer_than_the_rows_is_still_read_to_its_end():
    model, processor = tiny_fr(text_config=TEXT_ENCODERS["qwen2"])
    tokens = processor(text=["the ship , " * 20 + side for side in ("left", "right")])
    rows = model.text_encoder(tokens["input_ids"], tokens["attention_mask"]).rows
    assert not torch.allclose(rows[0, 0], rows[1, 0], atol=1e-4)


def test_saving_and_loading_keeps_the_outputs(tmp_path):
    model, processor = tiny_fr(**CONVOLUTIONAL, rank_by_sentence=True)
    inputs = processor(noise(64, 64), ["the ship", "a tank"])
    shaken(model).train()(**inputs)  # moves the normalisation statistics too
    model.eval().save_pretrained(tmp_path)
    torch.testing.assert_close(dict(transformers.AutoModel.from_pretrained(tmp_path)(**inputs)), dict(model(**inputs)))


def test_resize_matrices_equal_bilinear_resizing():
    signal, sizes = torch.randn(1, 1, 13), torch.tensor([4.0, 13.0, 20.0])
    there, back = resize_matrices(sizes, 13, 20, 13), resize_matrices(13, sizes, 13, 20)
    for row, size in enumerate(sizes.long().tolist()):
        resized = torch.nn.functional.interpolate(signal, size, mode="linear")
        restored = torch.nn.functional.interpolate(resized, 13, mode="linear")
        torch.testing.assert_close(back[row] @ there[row] @ signal[0, 0], restored[0, 0])


def test_half_precision_keeps_boxes_in_float32():
    model, processor = tiny_fr(rank_by_sentence=True)
    inputs = processor(noise(64, 64), ["the ship"])
    with torch.autocast("cpu", torch.bfloat16):
        output = model.train()(**inputs, labels=[ONE_BOX])
    output.loss.backward()
    assert output.loss.isfinite() and output.pred_boxes.dtype == torch.float32
    assert model.eval().bfloat16()(**inputs).pred_boxes.dtype == torch.float32


@pytest.mark.parametrize("seed", range(5))
def test_region_pooling_equals_roi_align(seed):
    torch.manual_seed(seed)
    height, width = torch.randint(90, 300, (2,)).tolist()
    levels = [torch.randn(2, 3, -(-height // stride), -(-width // stride)) for stride in (4, 8, 16)]
    boxes = (1.2 * torch.rand(2, 40, 2, 2) - 0.1).clamp(0, 1).sort(2).values.flatten(2) * torch.tensor(
        [width, height] * 2
    )
    tokens = torch.cat([level.flatten(2).transpose(1, 2) for level in levels], 1)
    found = fr_roi_heads.multiscale_roi_align(tokens, tuple(level.shape[2:] for level in levels), 4, boxes)
    everywhere = [roi_align(level, list(boxes), 7, 0.25 / 2**number, 1, True) for number, level in enumerate(levels)]
    homes = torch.bucketize((boxes[..., 2:] - boxes[..., :2]).prod(-1).sqrt().flatten(), torch.tensor([56, 112]))
    expected = torch.stack(everywhere)[homes, torch.arange(80)]
    torch.testing.assert_close(found, expected.view(2, 40, -1), rtol=1e-4, atol=1e-4)
