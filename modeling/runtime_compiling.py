"""`torch.compile` for the layers that are bound by memory traffic, and the rule for when that pays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch
from torch.utils._pytree import tree_leaves

from .kernel_base import use_kernels

Method = TypeVar("Method", bound=Callable[..., Any])

# Cautious allowances, not measurements: a compile must earn its time back even on a slow host.
COMPILE_SECONDS, SAVED_SHARE = 120.0, 0.2
MOST_TRAINED_SHAPES = 4  # of one method: the backbone's stages, or the first lengths of text. Others run plain
MOST_VARIANTS = 64  # of one method, in the life of a process

_requests: list[None] = []  # not thread-local: gradient checkpointing repeats layers on autograd's thread


def is_worth_compiling(seconds: float, tensor: torch.Tensor) -> bool:
    """Whether this much work, still to come on the tensor's device, would pay for a compile. That needs Triton too."""
    return seconds * SAVED_SHARE > COMPILE_SECONDS and use_kernels(tensor)


def compilable(method: Method) -> Method:
    """Inside `compiled_layers` the method runs compiled. Layers of one shape share the code, so it is made once.

    Sizes are fixed in the code, because Inductor can get the strides of variable ones wrong in a backward pass.
    """
    compiled = cache(lambda: torch.compile(method, dynamic=False))
    trained: set[tuple[torch.Size, ...]] = set()

    @wraps(method)
    def call(*arguments: Any) -> Any:
        if torch.compiler.is_compiling() or not _requests:
            return method(*arguments)
        if torch.is_grad_enabled():
            shapes = tuple(leaf.shape for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor))
            if shapes not in trained and len(trained) >= MOST_TRAINED_SHAPES:
                return method(*arguments)
            trained.add(shapes)
        return compiled()(*arguments)

    return cast(Method, call)


@contextmanager
def compiled_layers() -> Iterator[None]:
    """A layer that cannot be compiled runs as it is."""
    _requests.append(None)
    try:
        with torch._dynamo.config.patch(recompile_limit=MOST_VARIANTS, suppress_errors=True, optimize_ddp=False):
            yield
    finally:
        _requests.pop()
