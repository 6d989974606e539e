"""Each Triton kernel against its plain version. test_kernels.py runs this file on a GPU, or in Triton's interpreter."""

import pytest
import torch
from helpers import Operations, random_labels, shaken, tiny_fr, tiny_rs_dino
from skyground.modeling.common_bilinear import level_layout
from skyground.modeling.dino_deformable import sample_levels
from skyground.modeling.kernel_deformable import fused_sampling
from skyground.modeling.kernel_depthwise import fused_depthwise
from skyground.modeling.kernel_suppression import fused_suppression
from skyground.modeling.kernel_windows import fused_windows

from skyground.modeling import common_swin, fr_rpn, kernel_base

DEVICE = torch.device("cpu" if kernel_base.IS_INTERPRETED else "cuda")
TOLERANCES = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}  # of the largest value
DTYPES = list(TOLERANCES)[: 2 if kernel_base.IS_INTERPRETED else 3]  # the interpreter cannot compute in bfloat16


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)


def assert_near(found, expected, tolerance):
    scale = max(float(expected.detach().abs().max()), 1e-3)
    torch.testing.assert_close(found.float(), expected.float(), rtol=0, atol=tolerance * scale)


def assert_same_with_gradients(fused, plain, inputs, dtype):
    """The plain version works in float32, on the same rounded inputs."""
    rounded = [tensor.to(DEVICE, dtype).requires_grad_() for tensor in inputs]
    exact = [tensor.detach().float().requires_grad_() for tensor in rounded]
    found, expected = fused(*rounded), plain(*exact)
    assert found.dtype == dtype
    assert_near(found, expected, TOLERANCES[dtype])
    grad = torch.randn_like(found.transpose(1, 2).contiguous()).transpose(1, 2)
    pairs = zip(
        torch.autograd.grad(found, rounded, grad), torch.autograd.grad(expected, exact, grad.float()), strict=True
    )
    for found_grad, expected_grad in pairs:
        assert_near(found_grad, expected_grad, TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shapes", "queries", "heads", "channels", "points", "frame_rows"),
    [(((5, 7), (3, 4), (1, 2)), 37, 2, 5, 3, 2), (((4, 1),), 1, 1, 32, 1, 1), (((9, 6), (1, 1)), 32, 3, 8, 2, 1)],
)
def test_deformable_sampling(shapes, queries, heads, channels, points, frame_rows, dtype):
    values = torch.randn(2, sum(height * width for height, width in shapes), heads, channels)
    offsets = 2 * torch.randn(2, queries, heads, len(shapes), points, 2)
    offsets[0, 0] = 0
    offsets[1, ::3, 0, 0, 0] = torch.tensor([-6e4, 6e4])
    frames = 3 * torch.rand(frame_rows, queries, len(shapes), 4, device=DEVICE)
    frames[0, 0, :, :2] = 0  # exactly on a cell, where a new model's samples lie
    geometry = (frames, level_layout(shapes, DEVICE))
    assert_same_with_gradients(
        lambda *inputs: fused_sampling(*inputs, *geometry),
        lambda *inputs: sample_levels(*inputs, *geometry),
        (values, offsets, torch.rand(offsets.shape[:-1])),
        dtype,
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("size", "side", "shift", "batch", "heads", "channels"),
    [((9, 15), 7, 3, 2, 2, 32), ((7, 7), 7, 0, 1, 1, 32), ((1, 5), 4, 2, 3, 3, 5), ((8, 9), 8, 4, 1, 1, 16)],
)
def test_window_attention(size, side, shift, batch, heads, channels, dtype):
    windows = common_swin.plan_windows(size, side, shift, DEVICE)
    assert_same_with_gradients(
        lambda *inputs: fused_windows(*inputs, windows.places, windows.regions, size[0] * size[1]),
        lambda *inputs: common_swin.attend_in_windows(*inputs, windows),
        (*torch.randn(3, batch, windows.places.numel(), heads * channels), torch.randn(heads, side**2, side**2)),
        dtype,
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "side", "spacing"), [((2, 11, 13, 5), 5, 2), ((1, 3, 1, 33), 9, 4), ((1, 67, 63, 2), 3, 1)]
)
def test_depthwise_convolution(shape, side, spacing, dtype):
    def convolve(features, taps, bias):
        settings = {"padding": "same", "dilation": spacing, "groups": shape[3]}
        weight = taps.permute(2, 0, 1)[:, None]
        return torch.conv2d(features.permute(0, 3, 1, 2), weight, bias, **settings).permute(0, 2, 3, 1)

    inputs = (torch.randn(shape), torch.randn(side, side, shape[3]), torch.randn(shape[3]))
    assert_same_with_gradients(lambda *inputs: fused_depthwise(*inputs, spacing), convolve, inputs, dtype)


@pytest.mark.parametrize(("candidates", "count"), [(1, 3), (70, 9), (129, 140)])
def test_suppression(candidates, count):
    corners = 20 * torch.rand(2, candidates, 2)
    boxes = torch.cat([corners, corners + 30 * torch.rand(2, candidates, 2)], -1).to(DEVICE)
    boxes[0, ::7] = 4.0  # clipped to nothing
    boxes[1, -1] = boxes[1, 0]
    assert torch.equal(fused_suppression(boxes, count, 0.4), fr_rpn.suppress(boxes, count, 0.4))


@pytest.mark.parametrize("family", ["detection", "grounding"])
def test_a_model_learns_the_same_with_and_without_kernels(family, monkeypatch):
    if family == "detection":
        (model, processor), text = tiny_rs_dino(attention_stages=1, decoder_layers=1), ["ship", "tank"]
    else:
        (model, processor), text = tiny_fr(), "the ship"
    model, inputs = shaken(model).to(DEVICE), processor(text=text).to(DEVICE)
    pixels, labels = torch.randn(1, 3, 48, 40, device=DEVICE), {k: v.to(DEVICE) for k, v in random_labels(1, 2).items()}

    def learn():
        torch.manual_seed(1)
        with Operations() as operations:
            output = model(pixels, **inputs, labels=[labels])
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        grads = torch.autograd.grad(output.loss, weights, materialize_grads=True)
        used = {name for name in operations.names if name.startswith("fused_")}
        return output.pred_boxes, torch.cat([grad.flatten() for grad in grads]), used

    boxes, grads, used = learn()
    monkeypatch.setattr(kernel_base, "_can_launch", lambda _: False)
    plain_boxes, plain_grads, plain_used = learn()
    own = {"fused_sampling", "fused_depthwise"} if family == "detection" else {"fused_suppression"}
    assert (used, plain_used) == ({"fused_windows", *own}, set())
    assert_near(boxes, plain_boxes, 1e-4)
    assert_near(grads, plain_grads, 1e-3)
