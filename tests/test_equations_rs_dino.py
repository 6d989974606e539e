"""The RS-DINO paper's equations and figures, each written once more. docs/architecture.md lists our additions."""

import math

import numpy as np
import pytest
import torch
from helpers import noise, shaken, tiny_rs_dino
from naive import assert_near, attention, attention_maps, calls_of, conv, layer_norm, linear, mix
from torch.nn import functional

from skyground.evaluation.detection_metric import DetectionMetric


@pytest.fixture
def subject():
    """A model, and a pass through it with two labels."""
    model, processor = tiny_rs_dino(num_queries=16, encoder_layers=2)
    shaken(model)
    return model, lambda: model(**processor(noise(64, 96), ["ship", "storage tank"]))


def large_kernel_attention(group, x, a, b, dilation):
    assert (group.local.weight.shape[-1], group.dilated.weight.shape[-1]) == (a, b)
    return conv(group.pointwise, conv(group.dilated, conv(group.local, x), dilation))  # Eq. 1


def test_eq_1_and_2_multi_scale_large_kernel_attention(subject):
    module, x = subject[0].image_encoder.refiners[1], torch.randn(37, 41, 16)
    attended, value = linear(module.expand, layer_norm(x, module.norm)).chunk(2, -1)
    maps = []
    for group, x_i, (a, b, dilation) in zip(
        module.scales, attended.split([5, 5, 6], -1), [(3, 5, 2), (5, 7, 3), (7, 9, 4)], strict=True
    ):
        assert group.gate.weight.shape[-1] == a
        maps.append(conv(group.gate, x_i) * large_kernel_attention(group, x_i, a, b, dilation))  # Eq. 2
    expected = x + module.gain.weight * linear(module.project, torch.cat(maps, -1) * value)
    assert_near(module(x.permute(2, 0, 1)[None])[0].permute(1, 2, 0), expected)


def test_each_stages_attention_feeds_the_next_stage(subject):
    model, run = subject
    stages = model.image_encoder.backbone.network.swin.encoder.layers
    for refiner, stage in zip(model.image_encoder.refiners[:3], stages, strict=False):
        refined, merged = calls_of(refiner, stage.downsample)
        run()
        assert_near(merged[0][0][0], refined[0][1].flatten(2).transpose(1, 2))


def test_eq_3_language_guided_query_selection(subject):
    model, run = subject
    selection = model.query_selection
    enhanced, selected = calls_of(model.enhancer, selection)
    run()
    (image, text), (queries, _) = enhanced[0][1], selected[0][1]
    f_v = layer_norm(linear(selection.projection, image.tokens[0]), selection.norm)
    f_l = text.tokens[0, text.mask[0]]
    best = (f_v @ f_l.T).max(-1).values.topk(16).indices  # Eq. 3
    anchors = [
        [(x + 0.5) / width, (y + 0.5) / height, 0.05 * 2**level, 0.05 * 2**level]
        for level, (height, width) in enumerate(image.shapes)
        for y in range(height)
        for x in range(width)
    ]
    boxes = (torch.tensor(anchors)[best].logit() + selection.box_head(f_v[best])).sigmoid()
    best_first = queries.ranks[0].argsort()
    assert_near(queries.boxes[0, best_first], boxes)
    assert_near(queries.content[0, best_first], selection.content.weight)


def test_figure_3_attention_from_image_to_text_and_back(subject):
    module = subject[0].enhancer.layers[0].fusion
    image, text, mask = torch.randn(1, 30, 32), torch.randn(1, 6, 32), torch.arange(6)[None] < 4
    v, t = layer_norm(image[0], module.image_norm), layer_norm(text[0], module.text_norm)
    queries, keys = linear(module.image_query, v), linear(module.text_key, t)
    from_text = mix(attention_maps(queries, keys, 2, mask), linear(module.text_value, t))
    from_image = mix(attention_maps(keys, queries, 2), linear(module.image_value, v))
    found_image, found_text = module(image, text, mask)
    assert_near(found_image[0], v + module.image_gain.weight * linear(module.image_out, from_text))
    assert_near(found_text[0], t + module.text_gain.weight * linear(module.text_out, from_image))


@pytest.mark.parametrize("depth", [0, 1])
def test_figure_3_differential_attention(subject, depth):
    """The paper gives no formula. This is Eq. 1 to 3 of the Differential Transformer (Ye et al., 2024)."""
    module = subject[0].enhancer.layers[depth].text_attention
    torch.nn.init.ones_(module.blend.weight)
    placed, x, phrases = torch.randn(5, 32), torch.randn(5, 32), torch.tensor([0, 1, 1, 1, 2])
    allowed = phrases[:, None] == phrases
    first = attention_maps(linear(module.query, placed), linear(module.key, placed), 2, allowed)
    second = attention_maps(linear(module.second_query, placed), linear(module.second_key, placed), 2, allowed)
    (q1, k1), (q2, k2) = module.lambda_factors.weight
    lambda_init = 0.8 - 0.6 * math.exp(-0.3 * depth)
    lambda_ = (q1 @ k1).exp() - (q2 @ k2).exp() + lambda_init
    heads = []
    for a1, a2, v in zip(first, second, linear(module.value, x).chunk(2, -1), strict=True):
        head = (a1 - lambda_ * a2) @ v
        normed = head / (head.square().mean(-1, keepdim=True) + 1e-5).sqrt() * module.head_norm.weight
        heads.append((1 - lambda_init) * normed)
    expected = linear(module.out_proj, torch.cat(heads, -1))
    assert_near(module(placed[None], placed[None], x[None], allowed[None, None])[0], expected)


def convolutional_gated_feed_forward(module, grid):
    return linear(module.fc2, conv(module.conv, linear(module.fc1, grid)).relu() * linear(module.value, grid))


def deformable_attention(module, queries, boxes, image):
    """Eq. 3 of Deformable DETR (Zhu et al., 2021), with 2 heads, 3 levels and 2 points."""
    offsets = linear(module.sampling_offsets, queries).view(-1, 2, 3, 2, 2)
    weights = linear(module.attention_weights, queries).view(-1, 2, 6).softmax(-1).view(-1, 2, 3, 2)
    levels = linear(module.value_proj, image.tokens[0]).split([height * width for height, width in image.shapes])
    heads = torch.zeros(len(queries), 2, 16)
    for head, level, point in np.ndindex(2, 3, 2):
        values = levels[level].chunk(2, -1)[head].T.reshape(1, 16, *image.shapes[level])
        places = boxes[:, :2] + offsets[:, head, level, point] / 2 * boxes[:, 2:] / 2
        samples = functional.grid_sample(values, 2 * places[None, None] - 1, align_corners=False)[0, :, 0].T
        heads[:, head] += weights[:, head, level, point, None] * samples
    return linear(module.output_proj, heads.flatten(1))


def test_section_3_5_and_figure_4_a_decoder_layer(subject):
    model, run = subject
    layer = model.decoder.layers[0]
    enhanced, decoded = calls_of(model.enhancer, layer)
    run()
    (image, text), (arguments, found) = enhanced[0][1], decoded[0]
    (x, positions, boxes), words = (argument[0] for argument in arguments[:3]), text.tokens[0, text.mask[0]]
    x = layer_norm(x + attention(layer.self_attention, x + positions, x + positions, x, 2), layer.self_attention_norm)
    x = layer_norm(x + attention(layer.text_attention, x + positions, words, words, 2), layer.text_attention_norm)
    seen = deformable_attention(layer.image_attention, x + positions, boxes, image)
    x = layer_norm(x + seen, layer.image_attention_norm)
    x = layer_norm(x + convolutional_gated_feed_forward(layer.ffn, x.view(4, 4, 32)).flatten(0, 1), layer.ffn_norm)
    assert_near(found[0], x)


def test_eq_4_to_6_mean_average_precision():
    """The integral is taken as COCO takes it: over the best precision at or above each of 101 recalls."""
    hits = {"a": [True, False, True, True, False, False, True], "b": [False, True, False]}
    counts, precisions = {"a": 7, "b": 3}, []
    for name, own in hits.items():
        tp, fp = np.cumsum(own), np.cumsum(np.logical_not(own))
        precision, recall = tp / (tp + fp), tp / counts[name]  # Eq. 5
        precisions.append(np.mean([precision[recall >= r].max(initial=0) for r in np.linspace(0, 1, 101)]))  # Eq. 4
    # A hit has an IoU of 0.54, and a miss of 0.48.
    guesses = [(name, row, 3.0 if is_hit else 3.5) for name, own in hits.items() for row, is_hit in enumerate(own)]
    objects = [(name, row, 0.0) for name, count in counts.items() for row in range(count)]

    def image(boxes, **fields):
        corners = [[20 * row + shift, 0, 20 * row + shift + 10, 10] for _, row, shift in boxes]
        return [{"boxes": corners, "labels": [name for name, _, _ in boxes], **fields}]

    found = DetectionMetric(keep_in_memory=True).compute(
        predictions=image(guesses, scores=[1 / (2 + row) for _, row, _ in guesses]),
        references=image(objects, difficult=[False] * len(objects)),
    )
    assert found["mAP50"] == pytest.approx(100 * sum(precisions) / len(hits))  # Eq. 6
