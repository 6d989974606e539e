"""The CPU's fast paths for training give PyTorch's own gradients."""

import pytest
import torch
from helpers import random_labels, shaken, tiny_rs_dino
from skyground.modeling.common_bilinear import sum_rows
from skyground.modeling.common_stage_attention import DepthwiseConv
from skyground.modeling.runtime_gradients import convolve_depthwise, sum_rows_sparsely
from skyground.modeling.runtime_layers import FastDepthwiseConv
from torch.nn import functional

pytestmark = pytest.mark.filterwarnings("error::skyground.modeling.FastPathWarning")

SMALL_RESNET = {"timm_backbone": "test_resnet", "backbone_config": None, "feature_strides": (8, 16, 32)}


def gradients(result, *inputs):
    direction = torch.randn(result.shape, generator=torch.Generator().manual_seed(1), dtype=result.dtype)
    return result, *torch.autograd.grad(result, inputs, direction)


@pytest.mark.parametrize("kernel", [5, 9])
@pytest.mark.parametrize("shape", [(1, 4, 1, 1), (3, 5, 2, 7), (2, 3, 11, 4)])
def test_depthwise_gradients(kernel, shape):
    torch.manual_seed(0)
    shapes = (shape, (shape[1], 1, kernel, kernel), (shape[1],))
    inputs = [torch.randn(size, dtype=torch.float64, requires_grad=True) for size in shapes]
    expected = gradients(functional.conv2d(*inputs, padding=kernel // 2, groups=shape[1]), *inputs)
    torch.testing.assert_close(gradients(convolve_depthwise(*inputs), *inputs), expected)


@pytest.mark.parametrize("layer", [DepthwiseConv, FastDepthwiseConv])
def test_dilated_gradients_in_bfloat16_are_those_of_float32(layer):
    torch.manual_seed(0)
    convolution = layer(21, 7, dilation=3)
    features = torch.randn(2, 21, 64, 64).contiguous(memory_format=torch.channels_last).requires_grad_()
    expected = functional.conv2d(features, convolution.weight, convolution.bias, padding=9, dilation=3, groups=21)
    with torch.autocast("cpu", torch.bfloat16):
        found = convolution(features)
    results = (gradients(result.float(), features, convolution.weight) for result in (found, expected))
    for own, right in zip(*results, strict=True):
        assert (own - right).norm() < 0.02 * right.norm()


def test_row_sums_gradients_with_repeated_and_unused_rows():
    torch.manual_seed(0)
    table, weights = torch.randn(9, 4, requires_grad=True), torch.randn(20, 6, requires_grad=True)
    rows = torch.randint(7, (20, 6), dtype=torch.int32)
    expected = gradients((table[rows] * weights[..., None]).sum(1), table, weights)
    for function in (sum_rows, sum_rows_sparsely):
        torch.testing.assert_close(gradients(function(table, rows, weights), table, weights), expected)


def training_step(model, processor, labels=("ship", "bridge")):
    torch.manual_seed(0)
    prompt = processor(text=[list(labels)], return_tensors="pt")
    loss = model(torch.randn(2, 3, 96, 96), **prompt, labels=[random_labels(3, 2), random_labels(1, 2)]).loss
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return loss, *torch.autograd.grad(loss, trained, materialize_grads=True)


@pytest.fixture
def learner():
    model, processor = tiny_rs_dino(
        **SMALL_RESNET, projection_norm="batch", neck_levels=1, freeze_text_encoder=True, full_prompt=True
    )
    return shaken(model).to(memory_format=torch.channels_last).train(), processor


def test_a_step_has_the_plain_gradients(learner, monkeypatch):
    training_step(*learner)
    fast = training_step(*learner)
    monkeypatch.setenv("SKYGROUND_FAST_PATHS", "0")
    torch.testing.assert_close(fast, training_step(*learner), atol=2e-3, rtol=2e-3)


def test_a_frozen_encoder_reads_a_phrase_once_until_its_weights_change(learner):
    model, processor = learner
    network, calls = model.text_encoder.network, []
    network.register_forward_hook(lambda *_: calls.append(1))
    loss, *_ = training_step(model, processor)
    first = len(calls)
    training_step(model, processor, ("bridge", "ship"))
    assert len(calls) == first

    shaken(network)
    assert training_step(model, processor)[0] != loss
    assert len(calls) == 2 * first
