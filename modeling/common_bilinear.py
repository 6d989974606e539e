"""Bilinear reads from maps of many sizes that lie in one table, row by row."""

from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional

from .common_constants import constant


@constant
def level_layout(shapes: tuple[tuple[int, ...], ...], device: torch.device) -> Tensor:
    """(levels, 3): the height, the width and the first row of maps that follow each other."""
    starts = accumulate((height * width for height, width in shapes), initial=0)
    rows = [(*shape, start) for shape, start in zip(shapes, starts, strict=False)]
    return torch.tensor(rows, dtype=torch.int32, device=device)


def read_bilinear(table: Tensor, x: Tensor, y: Tensor, weights: Tensor | float, layout: Tensor, points: int) -> Tensor:
    """Weighted samples of `table` (R, C), summed in runs of `points`. A sample outside its map is zero.

    `x` and `y` count cells, and cell centres are whole numbers. `layout` (3, ...) holds the height, the width and the
    first row of each sample's map. All broadcast to one shape (...), and the result is (... / points, C).
    """
    heights, widths, starts = layout
    columns = _neighbours(x, widths)
    rows = [(row * widths + starts, share * weights) for row, share in _neighbours(y, heights)]
    corners = [(row + column, y_share * x_share) for row, y_share in rows for column, x_share in columns]
    cells, shares = (torch.cat([part.reshape(-1, points) for part in field], 1) for field in zip(*corners, strict=True))
    if torch.compiler.is_exporting():  # ONNX would get a loop over the samples
        return (shares[:, None] @ functional.embedding(cells, table))[:, 0]
    return functional.embedding_bag(cells, table, mode="sum", per_sample_weights=shares.to(table.dtype))


def _neighbours(places: Tensor, extents: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The cell on either side of each place, and its share."""
    below = places.detach().floor()
    past, lower = places - below, below.int()
    pairs = []
    for cells, shares in ((lower, 1 - past), (lower + 1, past)):
        inside = cells.clamp(min=0).minimum(extents - 1)
        pairs.append((inside, shares.where(inside == cells, 0.0)))
    return pairs
