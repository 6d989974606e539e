import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from skyground.modeling.common_bilinear import level_layout

from skyground.modeling import (
    common_swin,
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
