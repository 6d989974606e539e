"""`torch.compile` for the layers that are bound by memory traffic, and the rule for when that pays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, wraps
from typing import Any, TypeVar, cast

import torch

from .kernels import use_kernels

Method = TypeVar("Method", bound=Callable[..., Any])

# Cautious allowances, not measurements: a compile must earn its time back even on a slow host.
COMPILE_SECONDS, SAVED_SHARE = 120.0, 0.2
MOST_VARIANTS = 64  # of one function; each backbone stage is one

_requests: list[None] = []  # not thread-local: gradient checkpointing repeats layers on autograd's thread


def is_worth_compiling(seconds: float, tensor: torch.Tensor) -> bool:
    """Whether this much work, still to come on the tensor's device, would pay for a compile. That needs Triton too."""
    return seconds * SAVED_SHARE > COMPILE_SECONDS and use_kernels(tensor)


def compilable(method: Method, dynamic: bool | None = False) -> Method:
    """Inside `compiled_layers` the method runs compiled. Layers of one shape share the code, so it is made once."""
    compiled = cache(lambda: torch.compile(method, dynamic=dynamic))

    @wraps(method)
    def call(*arguments: Any) -> Any:
        return (method if torch.compiler.is_compiling() or not _requests else compiled())(*arguments)

    return cast(Method, call)


compilable_for_any_text = partial(compilable, dynamic=None)  # a size that changes is compiled once more, as a variable


@contextmanager
def compiled_layers() -> Iterator[None]:
    """A layer that cannot be compiled runs as it is."""
    _requests.append(None)
    try:
        with torch._dynamo.config.patch(recompile_limit=MOST_VARIANTS, suppress_errors=True, optimize_ddp=False):
            yield
    finally:
        _requests.pop()
