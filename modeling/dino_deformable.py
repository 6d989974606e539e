"""Multi-scale deformable attention (Zhu et al., 2021)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from transformers import initialization as transformers_init

from .common_bilinear import RowSummer, read_bilinear, sum_rows
from .common_layers import ConstantLinear, Linear


def sample_levels(
    values: Tensor, offsets: Tensor, weights: Tensor, references: Tensor, layout: Tensor, add: RowSummer = sum_rows
) -> Tensor:
    """The weighted sum of bilinear samples, zero outside the map. Returns B, Q, heads * C.

    values: B, N, heads, C. offsets: B, Q, heads, levels, points, 2, as (x, y). weights: B, Q, heads, levels, points.
    references: B or 1, Q, levels, 4: the reference point (x, y), then the length of one unit of offset, in cells.
    layout: levels, 3: each level's height, width and first token.
    """
    (batch, count, heads, channels), (levels, points) = values.shape, weights.shape[3:]
    table = values.transpose(1, 2).reshape(-1, channels).float()  # B * heads * N, C
    maps = layout.T[:, None, None, :, None].repeat(1, batch, heads, 1, points)  # 3, B, heads, levels, points
    maps[2] += count * torch.arange(batch * heads, dtype=maps.dtype, device=maps.device).view(batch, heads, 1, 1)
    references = references.permute(3, 0, 1, 2).repeat_interleave(points, 3)[:, :, :, None]  # 4, B, Q, 1, samples
    point_x, point_y, unit_x, unit_y = references
    x = point_x.addcmul(offsets[..., 0].flatten(3), unit_x).flatten(2)  # B, Q, heads * levels * points
    y = point_y.addcmul(offsets[..., 1].flatten(3), unit_y).flatten(2)
    sums = read_bilinear(table, x, y, weights.flatten(2), maps.view(3, batch, 1, -1), levels * points, add)
    return sums.view(batch, -1, heads * channels).to(values.dtype)


class SamplingOffsets(nn.Linear):
    """Starts with each head looking its own way, and its points at growing distances."""

    def __init__(self, width: int, heads: int, levels: int, points: int) -> None:
        self.layout = (heads, levels, points, 2)
        super().__init__(width, heads * levels * points * 2)

    def reset_parameters(self) -> None:
        heads, _, points, _ = self.layout
        angles = torch.arange(heads) * (2 * torch.pi / heads)
        directions = torch.stack([angles.cos(), angles.sin()], -1)
        directions = directions / directions.abs().amax(-1, keepdim=True)
        offsets = directions[:, None, None] * torch.arange(1, points + 1)[:, None]
        nn.init.zeros_(self.weight)
        transformers_init.copy_(self.bias, offsets.expand(self.layout).flatten())


class DeformableAttention(nn.Module):
    sample: Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor] = staticmethod(sample_levels)

    def __init__(self, width: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        self.heads, self.points = heads, points
        self.sampling_offsets = SamplingOffsets(width, heads, levels, points)
        self.attention_weights = ConstantLinear(width, heads * levels * points)
        self.value_proj = Linear(width, width)
        self.output_proj = Linear(width, width)

    def forward(self, queries: Tensor, tokens: Tensor, references: Tensor, layout: Tensor) -> Tensor:
        """`references` and `layout` are as in `sample_levels`. References get no gradient."""
        offsets = self.sampling_offsets(queries).unflatten(-1, self.sampling_offsets.layout)
        weights = self.attention_weights(queries).unflatten(-1, (self.heads, -1)).softmax(-1)
        weights = weights.unflatten(-1, (-1, self.points))  # B, Q, heads, levels, points
        values = self.value_proj(tokens).unflatten(-1, (self.heads, -1))  # B, N, heads, C
        return self.output_proj(self.sample(values, offsets, weights, references, layout))
