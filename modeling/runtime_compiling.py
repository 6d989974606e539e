"""`torch.compile` for the layers that are bound by memory traffic, and the rule for when that pays."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import TypeVar, cast

import torch

from .kernel_base import use_kernels
from .runtime_fast_paths import FastPath, tensors_in

Method = TypeVar("Method", bound=Callable[..., object])

# Cautious allowances, not measurements: a compile must earn its time back even on a slow host.
COMPILE_SECONDS, SAVED_SHARE = 120.0, 0.2
MOST_TRAINED_SHAPES = 4  # of one method: the backbone's stages, or the first lengths of text. Others run plain
MOST_VARIANTS = 64  # of one method, in the life of a process

_requests: list[None] = []  # not thread-local: gradient checkpointing repeats layers on autograd's thread


def is_worth_compiling(seconds: float, tensor: torch.Tensor) -> bool:
    """Whether this much work, still to come on the tensor's device, would pay for a compile. That needs Triton too."""
    return seconds * SAVED_SHARE > COMPILE_SECONDS and use_kernels(tensor)


def compiled(method: Method) -> Method:
    """Inside `compiled_layers` the method runs compiled. Layers of one shape share the code, so it is made once.

    Sizes are fixed in the code, because Inductor can get the strides of variable ones wrong in a backward pass.
    """
    plain = inspect.unwrap(method)  # gradient checkpointing wraps the subclass's method, outside the compiled code
    fast = cache(lambda: torch.compile(plain, dynamic=False))
    path = FastPath(f"compiling {method.__qualname__}")
    trained: set[tuple[torch.Size, ...]] = set()

    @wraps(plain)
    def call(*arguments: object, **keywords: object) -> object:
        if torch.compiler.is_compiling() or not _requests or keywords:
            return plain(*arguments, **keywords)
        if torch.is_grad_enabled():
            shapes = tuple(tensor.shape for tensor in tensors_in(arguments))
            if shapes not in trained and len(trained) >= MOST_TRAINED_SHAPES:
                return plain(*arguments)
            trained.add(shapes)
        return path.run(lambda *arguments: fast()(*arguments), plain, *arguments)

    return cast(Method, call)


@contextmanager
def compiled_layers() -> Iterator[None]:
    """A layer that cannot be compiled, or then differs, runs as it is, with a warning."""
    _requests.append(None)
    try:
        with torch._dynamo.config.patch(recompile_limit=MOST_VARIANTS, suppress_errors=False, optimize_ddp=False):
            yield
    finally:
        _requests.pop()
