"""When the Triton kernels run. Each has a plain PyTorch version, which serves everywhere else."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.library import CustomOpDef

from .runtime_fast_paths import FastPathWarning, fast_paths_are_on

try:
    import triton
    import triton.language as tl
except ImportError:
    triton = tl = None

IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"  # Triton then runs kernels on the CPU, for tests
OLDEST_GPU = (8, 0)  # the compute capability that Triton supports
NAMESPACE = re.sub(r"\W", "_", __name__)  # the installed package and a Hub repository's copy may both be loaded


def jit(function: Callable[..., object]) -> triton.JITFunction:
    return function if triton is None else triton.jit(function)


def operator(function: Callable[..., object]) -> CustomOpDef:
    """Make a kernel's launcher a PyTorch operator, which autograd and `torch.compile` treat as one step."""
    return torch.library.custom_op(f"{NAMESPACE}::{function.__name__}", function, mutates_args=())


def differentiate(forward: CustomOpDef, backward: Callable[..., tuple[Tensor, ...]]) -> None:
    """`backward` takes the inputs of `forward` and its output's gradient, and returns the first inputs' gradients."""

    def save(ctx: Any, inputs: tuple[object, ...], output: Tensor) -> None:
        ctx.save_for_backward(*(value for value in inputs if isinstance(value, Tensor)))
        ctx.settings = [value for value in inputs if not isinstance(value, Tensor)]  # these follow the tensors

    def restore(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs = [*ctx.saved_tensors, *ctx.settings]
        grads = [found.to(value.dtype) for found, value in zip(backward(*inputs, grad), inputs, strict=False)]
        return (*grads, *[None] * (len(inputs) - len(grads)))

    forward.register_autograd(restore, setup_context=save)


def launch(kernel: triton.JITFunction, grid: tuple[int, ...], *arguments: object, **settings: int) -> None:
    with torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, **settings)


def use_kernels(tensor: Tensor) -> bool:
    if not (tensor.is_cuda or IS_INTERPRETED) or tensor.dtype == torch.float64 or torch.compiler.is_exporting():
        return False
    return fast_paths_are_on() and _has_kernels(str(tensor.device))


@torch.compiler.assume_constant_result
def _has_kernels(device: str) -> bool:
    return _can_launch(device)


@cache
def _can_launch(device: str) -> bool:
    if triton is None or (device != "cpu" and torch.cuda.get_device_capability(device) < OLDEST_GPU):
        return False
    try:
        launch(_clear, (1,), torch.empty(1, device=device))
    except Exception as error:  # Triton needs a C compiler and Python's headers, and reports their lack in many ways
        warnings.warn(
            f"Triton does not work here, so slower plain PyTorch is used: {error}", FastPathWarning, stacklevel=1
        )
        return False
    return True


@jit
def _clear(value: tl.tensor) -> None:
    tl.store(value, 0.0)
