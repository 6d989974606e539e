"""Swin's block (Liu et al., 2021) on the weights of transformers' own, with windows as a table of token indices."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.models.swin.modeling_swin import SwinLayer

from .common_constants import constant

OTHER_REGION = -100.0  # Swin's score for tokens that only the shift brought together


class Windows(NamedTuple):
    """A map is padded to whole windows. Its padding is numbered after its tokens."""

    indices: Tensor  # windows, area: each window's tokens
    regions: Tensor  # windows, area: tokens of one region attend to each other
    inverse: Tensor  # tokens: where each is in the flattened `indices`
    is_shifted: bool


@constant
def partition_windows(size: tuple[int, int], side: int, shift: int, device: torch.device) -> Windows:
    def partition(grid: Tensor) -> Tensor:
        shifted = grid.roll((-shift, -shift), (0, 1))
        return shifted.view(len(grid) // side, side, -1, side).transpose(1, 2).reshape(-1, side**2)  # windows, area

    height, width = size
    rows, columns = torch.arange(height + -height % side), torch.arange(width + -width % side)
    is_padding = (rows >= height)[:, None] | (columns >= width)
    numbered_padding = height * width - 1 + is_padding.flatten().cumsum(0).view_as(is_padding)
    indices = partition(torch.where(is_padding, numbered_padding, rows[:, None] * width + columns))
    regions = partition(2 * (rows < shift)[:, None] + (columns < shift))  # what the shift wraps around
    inverse = indices.flatten().argsort()[: height * width]
    return Windows(indices.to(device, torch.int32), regions.to(device, torch.int32), inverse.to(device), shift > 0)


def window_attention(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, windows: Windows, dropout: float = 0.0
) -> Tensor:
    """From (B, padded tokens, D) and a `bias` of (heads, area, area) to (B, tokens, D)."""
    (batch, _, width), (heads, area, _) = queries.shape, bias.shape
    queries, keys, values = (
        part.index_select(1, windows.indices.flatten()).view(-1, area, heads, width // heads).transpose(1, 2)
        for part in (queries, keys, values)
    )  # B * windows, heads, area, C
    mask = bias[None].to(queries.dtype)
    if windows.is_shifted:
        regions = windows.regions.repeat(batch, 1)
        mask = mask + (regions[:, None, :, None] != regions[:, None, None]).to(mask.dtype) * OTHER_REGION
    attended = functional.scaled_dot_product_attention(queries, keys, values, mask, dropout)
    return attended.transpose(1, 2).reshape(batch, -1, width).index_select(1, windows.inverse)  # B, tokens, D


class SwinBlock(GradientCheckpointingLayer):
    attend = staticmethod(window_attention)

    def __init__(self, stock: SwinLayer) -> None:
        super().__init__()
        self.side, self.shift = stock.window_size, stock.shift_size
        for name, part in stock.named_children():
            self.add_module(name, part)

    def forward(self, tokens: Tensor, size: tuple[int, int]) -> Tensor:
        # Each block has its own drop rate and shift. As tensors, they leave one function for all of a stage's blocks.
        kept = self.drop_path(tokens.new_ones(len(tokens), 1, 1)) if self.training else None
        return self.transform(tokens, partition_windows(size, self.side, self.shift, tokens.device), kept)

    def transform(self, tokens: Tensor, windows: Windows, kept: Tensor | None) -> Tensor:
        attention = self.attention
        padded = functional.pad(self.layernorm_before(tokens), (0, 0, 0, windows.indices.numel() - tokens.shape[1]))
        queries = attention.q_proj(padded)
        keys = attention.k_proj(padded)
        values = attention.v_proj(padded)
        bias = attention.relative_position_bias()[0]
        dropout = attention.attention_dropout * self.training
        update = self.dropout(attention.o_proj(self.attend(queries, keys, values, bias, windows, dropout)))
        return self.feed_forward(tokens + (update if kept is None else update * kept))

    def feed_forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.dropout(self.mlp(self.layernorm_after(tokens)))
