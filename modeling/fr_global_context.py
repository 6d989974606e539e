"""The last step of Multi-Level AVLF (Eq. 16-17): a blend of all levels is added to each.

For one sample, that is

    context = sum(weight * resize(level, target_size) for weight, level in zip(weights, levels))
    level += alpha * resize(context, level.size)

Each sample has its own target size. So that they still run as one batch, a resize is a matrix product along each axis.
"""

import torch
from torch import Tensor, nn

from .common_constants import floats
from .common_layers import ConstantLinear, Learned, Linear


class GlobalContext(nn.Module):
    def __init__(self, level_count: int) -> None:
        super().__init__()
        self.size_logits = nn.Sequential(Linear(2 * level_count, 64), nn.ReLU(), Linear(64, level_count))
        self.level_logits = Learned(level_count)
        self.strengths = ConstantLinear(2 * level_count, level_count, start=-3.0)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        dtype, device = levels[0].dtype, levels[0].device
        heights = tuple(level.shape[2] for level in levels)
        widths = tuple(level.shape[3] for level in levels)
        means = torch.stack([level.mean((1, 2, 3), dtype=torch.float32) for level in levels], 1)
        squares = torch.stack([level.square().mean((1, 2, 3), dtype=torch.float32) for level in levels], 1)
        deviations = (squares - means.square()).clamp(min=1e-6).sqrt()
        statistics = torch.cat([means, deviations], 1).to(dtype)  # E, 2 * levels

        size_logits = self.size_logits(statistics).float()
        size_weights = size_logits.detach().softmax(1)
        height = (size_weights * floats(heights, device)).sum(1).round()  # Eq. 16
        width = (size_weights * floats(widths, device)).sum(1).round()
        # Rounding passes no gradient, so the size weights also scale the level weights.
        weights = (size_logits + self.level_logits.weight).softmax(1).to(dtype)[..., None, None]
        alphas = self.strengths(statistics).sigmoid()[..., None, None]

        tallest, widest = self.padded_size(height, width, (heights[0], widths[0]))
        columns = [resize_matrices(width, side, widest, side).to(dtype) for side in widths]
        narrowed = [matrix[:, None] @ level.permute(0, 2, 3, 1) for matrix, level in zip(columns, levels, strict=True)]
        rows = [weights[:, index] * resize_matrices(height, side, tallest, side) for index, side in enumerate(heights)]
        context = torch.cat(rows, 2).to(dtype) @ torch.cat(narrowed, 1).flatten(2)  # E, tallest, widest * C

        fused = []
        for index, level in enumerate(levels):
            to_rows = alphas[:, index] * resize_matrices(heights[index], height, heights[index], tallest)
            to_columns = resize_matrices(widths[index], width, widths[index], widest)
            update = (to_rows.to(context.dtype) @ context).unflatten(2, (widest, -1))  # E, H, widest, C
            update = to_columns.to(context.dtype)[:, None] @ update  # E, H, W, C
            fused.append(level + update.permute(0, 3, 1, 2))  # Eq. 17
        return fused

    def padded_size(self, heights: Tensor, widths: Tensor, finest: tuple[int, int]) -> tuple[int, int]:
        """A size that holds every sample's target size."""
        return finest


def resize_matrices(new: Tensor | int, old: Tensor | int, most_new: int, most_old: int) -> Tensor:
    """Bilinear resizing from `old` to `new` entries (one is per sample), as matrices (E, most_new, most_old)."""
    ratios = torch.as_tensor(old / new)[:, None]
    targets, sources = (torch.arange(count, device=ratios.device) for count in (most_new, most_old))
    lasts = (torch.zeros_like(ratios) + (old[:, None] if isinstance(old, Tensor) else old)) - 1
    coordinates = ((targets + 0.5) * ratios - 0.5).clamp(min=0).minimum(lasts)  # E, most_new
    return (1 - (coordinates[..., None] - sources).abs()).clamp(min=0)
