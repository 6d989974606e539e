"""Multi-scale deformable attention (Zhu et al., 2021)."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import initialization as transformers_init

from .layers import ConstantLinear, Linear

Shapes = tuple[tuple[int, int], ...]


def sample_levels(values: Tensor, shapes: Shapes, locations: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of bilinear samples, zero outside the map.

    values: B, N, heads, C. locations: B, Q, heads, levels, points, 2, as (x, y) from 0 to 1.
    weights: B, Q, heads, levels, points. Returns B, Q, heads * C.
    """
    batch, _, heads, channels = values.shape
    maps = values.float().permute(0, 2, 3, 1).split([height * width for height, width in shapes], -1)
    grids = (2 * locations - 1).permute(3, 0, 2, 4, 1, 5).flatten(1, 2)  # levels, B * heads, points, Q, 2
    shares = weights.permute(3, 0, 2, 4, 1).flatten(1, 2).contiguous()[:, :, None]  # levels, B * heads, 1, points, Q
    sums = [
        (functional.grid_sample(level.reshape(-1, channels, *shape), grid, align_corners=False) * share).sum(2)
        for level, shape, grid, share in zip(maps, shapes, grids.contiguous(), shares, strict=True)
    ]
    return sum(sums[1:], sums[0]).reshape(batch, heads * channels, -1).transpose(1, 2).to(values.dtype)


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
    def __init__(self, width: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        self.heads, self.points = heads, points
        self.sampling_offsets = SamplingOffsets(width, heads, levels, points)
        self.attention_weights = ConstantLinear(width, heads * levels * points)
        self.value_proj = Linear(width, width)
        self.output_proj = Linear(width, width)

    def forward(self, queries: Tensor, tokens: Tensor, shapes: Shapes, centres: Tensor, steps: Tensor) -> Tensor:
        """Sample around `centres` (B, Q, 2), with offsets counted in `steps` (B, Q, levels, 2); both broadcast."""
        offsets = self.sampling_offsets(queries).float().unflatten(-1, self.sampling_offsets.layout)
        locations = centres[:, :, None, None, None].addcmul(offsets, steps[:, :, None, :, None])
        weights = self.attention_weights(queries).float().unflatten(-1, (self.heads, -1)).softmax(-1)
        values = self.value_proj(tokens).unflatten(-1, (self.heads, -1))  # B, N, heads, C
        return self.output_proj(sample_levels(values, shapes, locations, weights.unflatten(-1, (-1, self.points))))
