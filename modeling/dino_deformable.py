"""Multi-scale deformable attention (Zhu et al., 2021)."""

import torch
from torch import Tensor, nn
from transformers import initialization as transformers_init

from .common_bilinear import read_bilinear
from .common_layers import ConstantLinear, Linear, in_pieces
from .kernel_base import use_kernels
from .kernel_deformable import fused_sampling


def sample_levels(values: Tensor, offsets: Tensor, weights: Tensor, frames: Tensor, layout: Tensor) -> Tensor:
    """The weighted sum of bilinear samples, zero outside the map. Returns B, Q, heads * C.

    values: B, N, heads, C. offsets: B, Q, heads, levels, points, 2, as (x, y). weights: B, Q, heads, levels, points.
    frames: B or 1, Q, levels, 4: the (x, y) in cells that offsets start from, then the cells in one unit of offset.
    layout: levels, 3: each level's height, width and first token.
    """
    (batch, count, heads, channels), (levels, points) = values.shape, weights.shape[3:]
    table = values.transpose(1, 2).reshape(-1, channels).float()  # a head's neighbouring cells lie side by side
    maps = layout.T[:, None, None, :, None].repeat(1, batch, heads, 1, points)
    maps[2] += count * torch.arange(batch * heads, dtype=maps.dtype, device=maps.device).view(batch, heads, 1, 1)
    maps = maps.view(3, batch, 1, -1)

    def sample(offsets: Tensor, weights: Tensor, frames: Tensor) -> Tensor:
        frames = frames.permute(3, 0, 1, 2).repeat_interleave(points, 3)[:, :, :, None]  # 4, B, Q, 1, levels * points
        x, y = (frames[axis].addcmul(offsets[..., axis].flatten(3), frames[2 + axis]).flatten(2) for axis in (0, 1))
        return read_bilinear(table, x, y, weights.flatten(2), maps, levels * points).view(batch, -1, heads * channels)

    return in_pieces(sample, offsets, weights, frames).to(values.dtype)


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

    def forward(self, queries: Tensor, tokens: Tensor, frames: Tensor, layout: Tensor) -> Tensor:
        """`frames` and `layout` are as in `sample_levels`. Frames get no gradient."""
        offsets = self.sampling_offsets(queries).unflatten(-1, self.sampling_offsets.layout)
        weights = self.attention_weights(queries).unflatten(-1, (self.heads, -1)).softmax(-1)
        values = self.value_proj(tokens).unflatten(-1, (self.heads, -1))  # B, N, heads, C
        sample = fused_sampling if use_kernels(values) else sample_levels
        return self.output_proj(sample(values, offsets, weights.unflatten(-1, (-1, self.points)), frames, layout))
