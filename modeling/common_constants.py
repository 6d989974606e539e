"""Tensors that depend on sizes alone. They are made once, so that a pass copies nothing from the host."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any, TypeVar

import torch
from torch import Tensor

Made = TypeVar("Made")
MOST_CACHED = 32  # for each function

_held: ContextVar[dict[Any, Any] | None] = ContextVar("held", default=None)


def constant(make: Callable[..., Made]) -> Callable[..., Made]:
    """Cache a function of hashable, positional arguments. Callers must not write to what it returns."""
    cached = lru_cache(MOST_CACHED)(torch.inference_mode(False)(make))  # a cached tensor may serve training next

    @wraps(make)
    def look_up(*arguments: Any) -> Made:
        if torch.compiler.is_compiling():
            return make(*arguments)
        if (held := _held.get()) is None:
            return cached(*arguments)
        if (make, arguments) not in held:
            held[make, arguments] = cached(*arguments)
        return held[make, arguments]

    return look_up


@contextmanager
def holding_constants() -> Iterator[dict[Any, Any]]:
    """Collect every constant that the block uses. A CUDA graph needs them for longer than the cache keeps them."""
    held: dict[Any, Any] = {}
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


@constant
def floats(values: tuple[float, ...], device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=device)


def extent_of(size: Sequence[int], device: torch.device) -> Tensor:
    """What turns a box's fractions into pixels, in an image of (height, width)."""
    return floats((size[1], size[0]) * 2, device)


def cell_indices(shape: tuple[int, ...]) -> Tensor:
    """The (x, y) of each cell of a grid, row by row."""
    rows, columns = torch.meshgrid(torch.arange(shape[0]), torch.arange(shape[1]), indexing="ij")
    return torch.stack([columns, rows], -1).flatten(0, 1)
