import numpy as np
import pytest
import torch
import transformers
from helpers import corners, noise, random_labels, shaken, tiny_rs_dino, tiny_tokenizer, two_object_scene
from skyground.modeling.common_targets import pad_targets
from skyground.modeling.dino_heads import Prediction
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.ops import box_convert, box_iou, generalized_box_iou

import skyground
from skyground.modeling import common_boxes as box_math
from skyground.modeling import dino_decoder, dino_denoising, dino_matching, dino_query_selection
from skyground.processing import iou

NANO = {"geometry": "pixel", "content_queries": "selected", "standalone_phrases": True, "extra_matches": 2}
VARIANTS = [
    {},
    NANO,
    {"attention_stages": 0, "decoder_ffn": "ffn", "feature_strides": (4, 8, 16, 32)},
    {"stage_attention": "cbam", "attention_stages": 2, "decoder_ffn": "conv_ffn", "feature_strides": (8, 16, 32, 64)},
    {"stage_attention": "ema", "decoder_ffn": "glu", "share_box_heads": True},
    {"backbone_config": None, "timm_backbone": "test_resnet"},
]


@pytest.mark.parametrize("changes", VARIANTS)
def test_every_parameter_gets_a_gradient(changes):
    model, processor = tiny_rs_dino(**changes)
    inputs = processor([noise(160, 160), noise(160, 160, 1)], [["ship", "storage tank"], ["airplane"]])
    shaken(model).train()(**inputs, labels=[random_labels(3, 2), random_labels(2, 1)]).loss.backward()
    assert [name for name, value in model.named_parameters() if value.grad is None] == []
    # A softmax ignores what is added to all its keys, and a norm what is added before it.
    idle = [name for name, value in model.named_parameters() if not value.grad.any() and not name.endswith("bias")]
    assert idle == []


@pytest.mark.parametrize("changes", [{}, NANO])
def test_batch_mates_and_label_order_change_nothing(changes):
    model, processor = tiny_rs_dino(**changes)
    shaken(model)
    image, labels = noise(70, 100), ["tennis court", "ship", "basketball court"]
    with torch.no_grad():
        alone = model(**processor(image, labels))
        mates = [noise(130, 64, 1), image, noise(70, 100, 2)]
        batched = model(**processor(mates, [["airplane"], labels[::-1], [f"thing {n}" for n in range(9)]]))
    torch.testing.assert_close(batched.pred_boxes[1], alone.pred_boxes[0], atol=1e-4, rtol=0)
    torch.testing.assert_close(batched.label_logits[1, :, :3].flip(-1), alone.label_logits[0], atol=1e-4, rtol=0)
    assert batched.label_logits[1, :, 3:].isneginf().all()


def test_features_stand_in_for_an_image_or_a_prompt():
    model, processor = tiny_rs_dino()
    inputs, padded = (processor([noise(64, 64), noise(height, 64, 1)], ["ship"]) for height in (64, 40))
    image, text = shaken(model).encode_images(inputs["pixel_values"]), model.text_encoder(inputs["input_ids"])
    blank = {"pixel_values": 0 * inputs["pixel_values"], "input_ids": 0 * inputs["input_ids"]}
    torch.testing.assert_close(model(**blank, image_features=image, text_features=text).logits, model(**inputs).logits)
    with pytest.raises(ValueError, match="one size"):
        model(**padded, image_features=image)


def test_forward_takes_what_grounding_dinos_processor_returns():
    model, processor = tiny_rs_dino(**NANO)
    theirs = transformers.GroundingDinoProcessor(processor.image_processor, tiny_tokenizer())
    with torch.no_grad():
        expected = shaken(model)(**processor(noise(64, 80), ["storage tank", "ship"]))
        found = model(**theirs(images=noise(64, 80), text="storage tank. ship.", return_tensors="pt"))
    torch.testing.assert_close(found.logits, expected.logits)
    [result] = processor.post_process_grounded_object_detection(found, threshold=0.0, target_sizes=[(64, 80)])
    assert result["text_labels"] and set(result["text_labels"]) <= {"storage tank", "ship"}
    assert (result["boxes"] <= torch.tensor([80, 64, 80, 64])).all()


def test_loss_of_a_mixed_batch_uses_each_images_own_prompt():
    model, processor = tiny_rs_dino()
    shaken(model)
    images, prompts = [noise(64, 64, seed) for seed in range(2)], [["ship"], ["tennis court", "airplane", "ship"]]
    labels = [random_labels(2, 1), {**random_labels(2, 3), "class_labels": torch.tensor([2, 1])}]
    with torch.no_grad():
        together = model(**processor(images, prompts), labels=labels).loss
        apart = [model(**processor(images[row], prompts[row]), labels=[labels[row]]).loss for row in range(2)]
    torch.testing.assert_close(together, sum(apart) / 2)
    with pytest.raises(ValueError, match="own prompt"):
        model(**processor(images, prompts), labels=labels[::-1])


def test_empty_images_teach_only_background():
    model, processor = tiny_rs_dino()
    output = model.train()(**processor(noise(64, 64), ["ship"]), labels=[random_labels(0, 1)])
    output.loss.backward()
    assert {name for name, loss in output.loss_dict.items() if loss > 0} == {"proposal_class", "decoder_class"}
    assert all(value.grad.isfinite().all() for value in model.parameters())


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


def test_two_thousand_boxes_need_no_more_than_one_cost_matrix():
    model, processor = tiny_rs_dino()
    inputs, labels = processor([noise(64, 64)] * 2, ["ship"]), [random_labels(2000, 1), random_labels(0, 1)]
    with LargestTensor() as largest:
        loss = model.train()(**inputs, labels=labels).loss
    assert loss.isfinite()
    assert largest.size <= 2000 * (64 + 16 + 4 + 2 * 20)


def test_matching_finds_each_of_two_thousand_boxes():
    torch.manual_seed(0)
    labels, order = random_labels(2000, 5), torch.randperm(2000)
    logits = 10.0 * functional.one_hot(labels["class_labels"][order]) - 5
    targets = pad_targets([labels], torch.tensor([5]), 5)
    [(matches, _)] = dino_matching.match(
        [Prediction(logits[None], labels["boxes"][order][None])], targets, skyground.RSDinoConfig()
    )
    assert matches[0].tolist() == order.tolist()


def test_denoising_queries_leak_nothing_to_the_others():
    model, processor = tiny_rs_dino()
    inputs = processor(noise(64, 64), ["ship", "airplane"])
    shaken(model).train()
    first, second = (model(**inputs, labels=[random_labels(count, 2)]) for count in (1, 3))
    torch.testing.assert_close(first.pred_boxes, second.pred_boxes)
    torch.testing.assert_close(first.pred_boxes, model(**inputs).pred_boxes)


def test_denoising_recovers_only_real_boxes():
    model, processor = tiny_rs_dino()
    text = model.text_encoder(**processor(text=[["ship"]] * 3))
    targets = pad_targets([random_labels(count, 1) for count in (0, 2, 9)], torch.ones(3), 1)
    matches = dino_denoising.make_denoising(targets, text, 4, 20).matches
    assert (matches[0] == -1).all() and (matches[:, 4:] == -1).all()
    assert sorted(matches[1, :4].tolist()) == [0, 0, 1, 1]
    assert len(set(matches[2, :4].tolist())) == 4


def test_tiny_model_overfits_and_its_boxes_follow_the_text():
    model, processor = tiny_rs_dino(**NANO, backbone_config=None, timm_backbone="test_resnet", attention_stages=1)
    names = ["airplane", "storage tank"]
    scenes = [two_object_scene(names[:: 1 if seed % 2 else -1], seed) for seed in range(4)]
    asked = [(scene, name) for scene in scenes for name in names]
    inputs = processor([scene.image for scene, _ in asked], [[name] for _, name in asked])
    answers = [scene.boxes[[scene.labels.index(name)]] for scene, name in asked]
    labels = [
        {"class_labels": torch.tensor([0]), "boxes": box_convert(torch.tensor(box).float() / 64, "xyxy", "cxcywh")}
        for box in answers
    ]
    optimizer = torch.optim.AdamW(model.train().parameters(), 3e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 150)
    for _ in range(150):
        optimizer.zero_grad()
        model(**inputs, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    detect = skyground.pipeline(model=model, processor=processor)
    found = np.concatenate([corners(detect(scene.image, [name], threshold=0, top_k=1)) for scene, name in asked])
    assert iou(found, np.concatenate(answers)).min() > 0.6


@pytest.mark.parametrize("changes", [{}, {**NANO, "backbone_config": None, "timm_backbone": "test_resnet"}])
def test_saving_and_loading_keeps_the_outputs(changes, tmp_path):
    model, processor = tiny_rs_dino(**changes)
    inputs = processor([noise(64, 96)] * 2, ["ship"])
    shaken(model).train()(**inputs)  # moves the normalisation statistics too
    model.eval().save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(tmp_path)
    assert type(loaded) is skyground.RSDinoForObjectDetection
    found = loaded(**transformers.AutoProcessor.from_pretrained(tmp_path)([noise(64, 96)] * 2, ["ship"]))
    torch.testing.assert_close(dict(found), dict(model(**inputs)))
    more = skyground.RSDinoForObjectDetection.from_pretrained(tmp_path, num_queries=50)
    assert more(**inputs).pred_boxes.shape == (2, 50, 4)


def test_special_starting_values_survive_initialisation():
    model, _ = tiny_rs_dino()
    assert model.query_selection.class_head.bias.weight.item() == pytest.approx(-4.6)
    assert not model.image_encoder.refiners[0].gain.weight.any()
    assert model.decoder.layers[0].image_attention.sampling_offsets.bias.abs().max() == 2
    queries = torch.randn(1, 7, 64)
    torch.testing.assert_close(model.decoder.layers[0].ffn.conv(queries), queries)


def test_grid_neighbours_are_image_neighbours():
    points = torch.cartesian_prod(torch.arange(5), torch.arange(5)).flip(-1)[None] * 7
    shuffled = points[:, torch.randperm(25)]
    assert shuffled[:, dino_query_selection.grid_order(shuffled)[0]].equal(points)
    convolution, impulse = dino_decoder.QueryGridConv(1), functional.one_hot(torch.tensor([12]), 25).float()[..., None]
    torch.nn.init.ones_(convolution.weight)
    assert convolution(impulse).flatten().nonzero().flatten().tolist() == [6, 7, 8, 11, 12, 13, 16, 17, 18]


def test_box_arithmetic_agrees_with_torchvision():
    torch.manual_seed(0)
    first, second = (box_math.to_corners(random_labels(40, 1)["boxes"]) for _ in range(2))
    found = box_math.overlaps(first[:, None], second[None])
    torch.testing.assert_close(found, (box_iou(first, second), generalized_box_iou(first, second)))
    torch.testing.assert_close(box_math.apply_deltas(first, box_math.deltas_between(first, second)), second)


@pytest.mark.parametrize("changes", [{"decoder_ffn": "mlp"}, {"attention_stages": 5}, {"feature_strides": (8, 32)}])
def test_bad_settings_are_named(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        skyground.RSDinoConfig(**changes)


@pytest.mark.parametrize("changes", [{}, NANO])
def test_half_precision_keeps_boxes_in_float32(changes):
    model, processor = tiny_rs_dino(**changes)
    inputs = processor(noise(64, 64), ["ship"])
    with torch.autocast("cpu", torch.bfloat16):
        output = model.train()(**inputs, labels=[random_labels(2, 1)])
    output.loss.backward()
    assert output.loss.isfinite() and output.pred_boxes.dtype == torch.float32
    assert model.eval().bfloat16()(**inputs).pred_boxes.dtype == torch.float32
