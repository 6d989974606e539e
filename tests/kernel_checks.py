"""Each Triton kernel against its plain version. test_kernels.py runs this file on a GPU, or in Triton's interpreter."""

import warnings

import pytest
import torch
from helpers import Operations, random_labels, shaken, tiny_fr, tiny_rs_dino
from skyground.modeling.common_bilinear import level_layout
from skyground.modeling.dino_deformable import sample_levels
from skyground.modeling.kernel_deformable import fused_sampling
from skyground.modeling.kernel_depthwise import fused_depthwise
from skyground.modeling.kernel_nms import fused_nms
from skyground.modeling.kernel_windows import fused_windows

from skyground.modeling import FastPathWarning, common_swin, fr_rpn, kernel_base, kernel_deformable, runtime_layers

DEVICE = torch.device("cpu" if kernel_base.IS_INTERPRETED else "cuda")
TOLERANCES = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}  # of the largest value
DTYPES = list(TOLERANCES)[: 2 if kernel_base.IS_INTERPRETED else 3]  # the interpreter cannot compute in bfloat16

pytestmark = pytest.mark.filterwarnings("error::skyground.modeling.FastPathWarning")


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
    ("shapes", "queries", "heads", "channels", "points", "reference_rows"),
    [(((5, 7), (3, 4), (1, 2)), 37, 2, 5, 3, 2), (((4, 1),), 1, 1, 32, 1, 1), (((9, 6), (1, 1)), 32, 3, 8, 2, 1)],
)
def test_deformable_sampling(shapes, queries, heads, channels, points, reference_rows, dtype):
    values = torch.randn(2, sum(height * width for height, width in shapes), heads, channels)
    offsets = 2 * torch.randn(2, queries, heads, len(shapes), points, 2)
    offsets[0, 0] = 0
    offsets[1, ::3, 0, 0, 0] = torch.tensor([-6e4, 6e4])
    references = 3 * torch.rand(reference_rows, queries, len(shapes), 4, device=DEVICE)
    references[0, 0, :, :2] = 0  # exactly on a cell, where a new model's samples lie
    geometry = (references, level_layout(shapes, DEVICE))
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
    windows = common_swin.partition_windows(size, side, shift, DEVICE)
    assert_same_with_gradients(
        lambda *inputs: fused_windows(*inputs, windows.indices, windows.regions, size[0] * size[1]),
        lambda *inputs: common_swin.window_attention(*inputs, windows),
        (*torch.randn(3, batch, windows.indices.numel(), heads * channels), torch.randn(heads, side**2, side**2)),
        dtype,
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "side", "dilation"), [((2, 11, 13, 5), 5, 2), ((1, 3, 1, 33), 9, 4), ((1, 67, 63, 2), 3, 1)]
)
def test_depthwise_convolution(shape, side, dilation, dtype):
    def convolve(features, taps, bias):
        settings = {"padding": "same", "dilation": dilation, "groups": shape[3]}
        weight = taps.permute(2, 0, 1)[:, None]
        return torch.conv2d(features.permute(0, 3, 1, 2), weight, bias, **settings).permute(0, 2, 3, 1)

    inputs = (torch.randn(shape), torch.randn(side, side, shape[3]), torch.randn(shape[3]))
    assert_same_with_gradients(lambda *inputs: fused_depthwise(*inputs, dilation), convolve, inputs, dtype)


@pytest.mark.parametrize(("candidates", "count"), [(1, 3), (70, 9), (129, 140)])
def test_nms(candidates, count):
    corners = 20 * torch.rand(2, candidates, 2)
    boxes = torch.cat([corners, corners + 30 * torch.rand(2, candidates, 2)], -1).to(DEVICE)
    boxes[0, ::7] = 4.0  # clipped to nothing
    boxes[1, -1] = boxes[1, 0]
    assert torch.equal(fused_nms(boxes, count, 0.4), fr_rpn.padded_nms(boxes, count, 0.4))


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

    with monkeypatch.context() as patch:  # this test is the comparison, and the interpreter is too slow for a second
        patch.setattr(runtime_layers.FastPath, "run", lambda _, fast, plain, *inputs, case=None: fast(*inputs))
        boxes, grads, used = learn()
    monkeypatch.setenv("SKYGROUND_FAST_PATHS", "0")
    plain_boxes, plain_grads, plain_used = learn()
    own = {"fused_sampling", "fused_depthwise"} if family == "detection" else {"fused_nms"}
    assert (used, plain_used) == ({"fused_windows", *own}, set())
    assert_near(boxes, plain_boxes, 1e-4)
    assert_near(grads, plain_grads, 1e-3)


@pytest.mark.parametrize("fault", [None, "forward", "backward", "launch"])
def test_only_a_faulty_kernel_drops_out_and_the_model_stays_right(fault, monkeypatch):
    attention = shaken(tiny_rs_dino()[0].decoder.layers[0].image_attention).to(DEVICE)
    tokens, layout = torch.randn(1, 12, 32, device=DEVICE), level_layout(((2, 2),) * 3, DEVICE)
    inputs, stock = (tokens[:, :5], tokens, torch.rand(1, 5, 3, 4, device=DEVICE), layout), kernel_deformable._run

    def run(tensors, grads=(None,) * 3):
        if fault == "launch":
            raise kernel_base.triton.OutOfResources(2, 1, "shared memory")
        stock(tensors, grads)
        spoilt = tensors[-1] if fault == "forward" else grads[1]
        if fault and spoilt is not None:
            spoilt[:, -1] = 0  # the last query's

    def learn():
        output = attention(*inputs)
        return output, torch.autograd.grad(output.square().sum(), list(attention.parameters()))

    monkeypatch.setattr(runtime_layers, "DEFORMABLE_KERNEL", runtime_layers.FastPath("the kernel"))
    monkeypatch.setattr(kernel_deformable, "_run", run)
    with warnings.catch_warnings(record=True, action="always", category=FastPathWarning) as caught:
        found = [learn(), learn()]
    monkeypatch.setenv("SKYGROUND_FAST_PATHS", "0")
    torch.testing.assert_close(found, [learn()] * 2, rtol=1e-4, atol=1e-4)
    assert sum("the kernel is turned off" in str(warning.message) for warning in caught) == bool(fault)
