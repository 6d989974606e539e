"""Tensors that depend on sizes alone. They are made once, so that a pass copies nothing from the host."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import ParamSpec, TypeVar, cast

import torch
from torch import Tensor

Sizes = ParamSpec("Sizes")
Made = TypeVar("Made")
MOST_CACHED = 32  # for each function

_held: ContextVar[dict[Hashable, object] | None] = ContextVar("held", default=None)


def constant(make: Callable[Sizes, Made]) -> Callable[Sizes, Made]:
    """Cache a function of hashable arguments. Callers must not write to what it returns."""
    # A cached tensor may serve training next.
    cached: Callable[..., Made] = lru_cache(MOST_CACHED)(torch.inference_mode(False)(make))

    @wraps(make)
    def look_up(*arguments: Sizes.args, **keywords: Sizes.kwargs) -> Made:
        if torch.compiler.is_compiling():
            return make(*arguments, **keywords)
        if (held := _held.get()) is None:
            return cached(*arguments, **keywords)
        key = (make, arguments, *keywords.items())
        if key not in held:
            held[key] = cached(*arguments, **keywords)
        return cast(Made, held[key])

    return look_up


@contextmanager
def holding_constants() -> Iterator[dict[Hashable, object]]:
    """Collect every constant that the block uses. A CUDA graph needs them for longer than the cache keeps them."""
    held: dict[Hashable, object] = {}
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
