import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from helpers import shaken
from skyground.modeling.common_bilinear import level_layout
from skyground.modeling.dino_deformable import sample_levels
from torch.nn import functional
from torchvision.ops import roi_align

from skyground.modeling import (
    common_swin,
    fr_roi_heads,
    kernel_base,
    kernel_deformable,
    kernel_depthwise,
    kernel_nms,
    kernel_windows,
)

needs_triton = pytest.mark.skipif(kernel_base.triton is None, reason="Triton is not made for this system")


@needs_triton
def test_kernels_equal_their_plain_versions():
    """In a process of its own, because Triton chooses its interpreter when it is imported."""
    environment = {**os.environ, "TRITON_INTERPRET": "0" if torch.cuda.is_available() else "1"}
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("kernel_checks.py")]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@needs_triton
@pytest.mark.parametrize(
    ("capability", "dtype", "channels"), [(90, torch.float16, 32), (80, torch.bfloat16, 21), (86, torch.float32, 32)]
)
def test_kernels_compile_for_gpus(capability, dtype, channels, monkeypatch, tmp_path):
    """The interpreter accepts much that the compiler refuses. Compiling needs no GPU."""
    from triton.backends.compiler import GPUTarget

    class Driver:
        get_current_device = get_current_stream = lambda *_: capability
        get_current_target = lambda _: GPUTarget("cuda", capability, 32)  # noqa: E731

    built = []
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernel_base.triton.runtime.driver, "_active", Driver())
    for module in (kernel_deformable, kernel_depthwise, kernel_nms, kernel_windows):
        monkeypatch.setattr(
            module,
            "launch",
            lambda kernel, grid, *rest, **options: built.append(kernel.warmup(*rest, grid=grid, **options)),
        )

    def learnt(*shape):
        return torch.zeros(shape, dtype=dtype, requires_grad=True)

    batch, cpu = 1 if capability == 80 else 2, torch.device("cpu")  # Triton turns an argument of 1 into a constant
    references, layout = torch.zeros(batch, 9, 4, 4), level_layout(((3, 3),) * 4, cpu)
    samples, windows = (batch, 9, 8, 4, 4), common_swin.partition_windows((9, 9), 7, 3, cpu)
    for output in (
        kernel_deformable.fused_sampling(
            learnt(batch, 36, 8, channels), learnt(*samples, 2), learnt(*samples), references, layout
        ),
        kernel_windows.fused_windows(*learnt(3, batch, 196, 3 * channels), learnt(3, 49, 49), *windows[:2], 81),
        kernel_depthwise.fused_depthwise(
            learnt(batch, batch, batch, channels), learnt(9, 9, channels), learnt(channels), 4
        ),
    ):
        output.sum().backward()
    kernel_nms.fused_nms(torch.zeros(batch, 2000 if batch > 1 else 1, 4), 1000, 0.7)
    assert len(built) == 8 and all(kernel.asm["cubin"] for kernel in built)
    assert max(kernel.metadata.shared for kernel in built) <= 99 << 10  # the least that a supported GPU has


def test_a_triton_that_cannot_launch_leaves_the_plain_versions(monkeypatch):
    def refuse(*_):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(kernel_base, "triton", object())
    monkeypatch.setattr(kernel_base, "launch", refuse)
    with pytest.warns(UserWarning, match="plain PyTorch.*C compiler"):
        assert not kernel_base._can_launch.__wrapped__("cpu")


def test_a_model_runs_where_triton_is_missing(detector_folder):
    script = (
        "import sys; sys.modules['triton'] = None; import numpy, skyground; from skyground.modeling import kernel_base;"
        f"find = skyground.pipeline(None, {str(detector_folder)!r});"
        "print(kernel_base.triton, len(find(numpy.ones((64, 64, 3), 'uint8'), ['ship'], threshold=0)) > 0)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "None True\n", result.stderr


@pytest.mark.parametrize("seed", range(5))
def test_plain_deformable_sampling_equals_grid_sample(seed):
    torch.manual_seed(seed)
    shapes = tuple(map(tuple, torch.randint(1, 9, (3, 2)).tolist()))
    sizes, extents = [height * width for height, width in shapes], torch.tensor(shapes).flip(-1)
    values, offsets = torch.randn(2, sum(sizes), 2, 5), 3 * torch.randn(2, 11, 2, 3, 4, 2)
    inputs = [tensor.requires_grad_() for tensor in (values, offsets, torch.rand(2, 11, 2, 3, 4))]
    references = 4 * torch.rand(2, 11, 3, 4)
    places = references[:, :, None, :, None, :2] + offsets * references[:, :, None, :, None, 2:]
    grids = (2 * (places + 0.5) / extents[:, None] - 1).permute(3, 0, 2, 1, 4, 5).flatten(1, 2)
    samples = [
        functional.grid_sample(level.permute(0, 2, 3, 1).reshape(4, 5, *shape), grid, align_corners=False)
        for level, shape, grid in zip(values.split(sizes, 1), shapes, grids, strict=True)
    ]
    expected = torch.einsum("lbhcqp,bqhlp->bqhc", torch.stack(samples).unflatten(1, (2, 2)), inputs[2]).flatten(2)
    found, grad = sample_levels(*inputs, references, level_layout(shapes, values.device)), torch.randn(2, 11, 10)
    both = [(result, torch.autograd.grad(result, inputs, grad)) for result in (found, expected)]
    torch.testing.assert_close(*both, rtol=1e-4, atol=1e-4)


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


@pytest.mark.parametrize(("size", "side"), [((14, 14), 7), ((9, 16), 7), ((3, 2), 4), ((13, 25), 12)])
@pytest.mark.parametrize("is_shifted", [False, True])
def test_swin_block_equals_transformers(size, side, is_shifted):
    torch.manual_seed(0)
    config = transformers.SwinConfig(embed_dim=12, depths=[2], num_heads=[3], window_size=side, drop_path_rate=0.5)
    stock = shaken(transformers.SwinModel(config).encoder.layers[0].blocks[is_shifted])
    tokens = torch.randn(4, size[0] * size[1], 12)
    torch.manual_seed(1)
    expected = stock(tokens, size, always_partition=True)[0]
    torch.manual_seed(1)
    torch.testing.assert_close(common_swin.SwinBlock(stock)(tokens, size), expected)
