"""Bilinear reads from maps of many sizes that lie in one table, row by row."""

from collections.abc import Callable
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional

from .common_constants import constant

RowSummer = Callable[[Tensor, Tensor, Tensor], Tensor]


@constant
def level_layout(shapes: tuple[tuple[int, ...], ...], device: torch.device) -> Tensor:
    """(levels, 3): the height, the width and the first row of maps that follow each other."""
    starts = accumulate((height * width for height, width in shapes), initial=0)
    rows = [(*shape, start) for shape, start in zip(shapes, starts, strict=False)]
    return torch.tensor(rows, dtype=torch.int32, device=device)


def sum_rows(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Weighted sums of rows of `table` (R, C). `rows` and `weights` are (sums, terms), and the result is (sums, C)."""
    if torch.compiler.is_exporting():  # ONNX would get a loop over the samples
        return (weights[:, None] @ functional.embedding(rows, table))[:, 0]
    return functional.embedding_bag(rows, table, mode="sum", per_sample_weights=weights.to(table.dtype))


def read_bilinear(
    table: Tensor, x: Tensor, y: Tensor, weights: Tensor | float, layout: Tensor, points: int, add: RowSummer = sum_rows
) -> Tensor:
    """Weighted samples of `table` (R, C), summed in runs of `points`. A sample outside its map is zero.

    `x` and `y` count cells, and cell centres are whole numbers. `layout` (3, ...) holds the height, the width and the
    first row of each sample's map. All broadcast to one shape (...), and the result is (... / points, C).
    """
    heights, widths, starts = layout
    columns = _neighbours(x, widths)
    rows = [(row * widths + starts, weight * weights) for row, weight in _neighbours(y, heights)]
    corners = [(row + column, y_weight * x_weight) for row, y_weight in rows for column, x_weight in columns]
    cells = torch.cat([cell.reshape(-1, points) for cell, _ in corners], 1)  # sums, 4 * points
    corner_weights = torch.cat([weight.reshape(-1, points) for _, weight in corners], 1)
    return add(table, cells, corner_weights)


def _neighbours(coordinates: Tensor, extents: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The cell on either side of each coordinate, and its weight."""
    below = coordinates.detach().floor()
    fraction, lower = coordinates - below, below.int()
    pairs = []
    for cells, corner_weights in ((lower, 1 - fraction), (lower + 1, fraction)):
        inside = cells.clamp(min=0).minimum(extents - 1)
        pairs.append((inside, corner_weights.where(inside == cells, 0.0)))
    return pairs
