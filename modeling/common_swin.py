"""Swin's block (Liu et al., 2021) on the weights of transformers' own, with windows as a table of token places."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from transformers.modeling_layers import GradientCheckpointingLayer

from .common_constants import constant
from .common_layers import activated, in_pieces
from .kernel_base import use_kernels
from .kernel_windows import LARGEST_WINDOW, OTHER_REGION, fused_windows
from .runtime_compiling import compilable


class Windows(NamedTuple):
    """A map is padded to whole windows. Its padding is numbered after its tokens."""

    places: Tensor  # windows, area: the token in each seat
    regions: Tensor  # windows, area: tokens of one region attend to each other
    seats: Tensor  # tokens: where each is in the flattened `places`
    is_shifted: bool


@constant
def plan_windows(size: tuple[int, int], side: int, shift: int, device: torch.device) -> Windows:
    rows, columns = (torch.arange(extent + -extent % side) for extent in size)
    is_padding = (rows >= size[0])[:, None] | (columns >= size[1])
    numbered_padding = size[0] * size[1] - 1 + is_padding.flatten().cumsum(0).view_as(is_padding)
    places = torch.where(is_padding, numbered_padding, rows[:, None] * size[1] + columns)
    regions = 2 * (rows < shift)[:, None] + (columns < shift)  # what the shift wraps around
    places, regions = (
        grid.roll((-shift, -shift), (0, 1)).view(len(rows) // side, side, -1, side).transpose(1, 2).reshape(-1, side**2)
        for grid in (places, regions)
    )
    seats = places.flatten().argsort()[: size[0] * size[1]]
    return Windows(places.to(device, torch.int32), regions.to(device, torch.int32), seats.to(device), shift > 0)


def attend_in_windows(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, windows: Windows, dropout: float = 0.0
) -> Tensor:
    """From (B, padded tokens, D) and a `bias` of (heads, area, area) to (B, tokens, D)."""
    (batch, _, width), (heads, area, _) = queries.shape, bias.shape
    seated = [
        part.index_select(1, windows.places.flatten()).view(-1, area, heads, width // heads).transpose(1, 2)
        for part in (queries, keys, values)
    ]
    mask = bias[None].to(queries.dtype)
    if windows.is_shifted:
        regions = windows.regions.repeat(batch, 1)
        mask = mask + (regions[:, None, :, None] != regions[:, None, None]).to(mask.dtype) * OTHER_REGION
    answers = functional.scaled_dot_product_attention(seated[0], seated[1], seated[2], mask, dropout)
    return answers.transpose(1, 2).reshape(batch, -1, width).index_select(1, windows.seats)


class SwinBlock(GradientCheckpointingLayer):
    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.side, self.shift = stock.window_size, stock.shift_size
        for name, part in stock.named_children():
            self.add_module(name, part)

    def forward(self, tokens: Tensor, size: tuple[int, int]) -> Tensor:
        # Each block has its own drop rate and shift. As tensors, they let a stage's blocks share compiled code.
        kept = self.drop_path(tokens.new_ones(len(tokens), 1, 1)) if self.training else None
        return self._transform(tokens, plan_windows(size, self.side, self.shift, tokens.device), kept)

    @compilable
    def _transform(self, tokens: Tensor, windows: Windows, kept: Tensor | None) -> Tensor:
        attention, count = self.attention, tokens.shape[1]
        padded = functional.pad(self.layernorm_before(tokens), (0, 0, 0, windows.places.numel() - count))
        queries, keys, values = attention.q_proj(padded), attention.k_proj(padded), attention.v_proj(padded)
        bias, dropout = attention.relative_position_bias()[0], attention.attention_dropout * self.training
        if use_kernels(queries) and self.side**2 <= LARGEST_WINDOW and not dropout:
            answers = fused_windows(queries, keys, values, bias, windows.places, windows.regions, count)
        else:
            answers = attend_in_windows(queries, keys, values, bias, windows, dropout)
        update = self.dropout(attention.o_proj(answers))
        return in_pieces(self._feed_forward, tokens + (update if kept is None else update * kept))

    def _feed_forward(self, tokens: Tensor) -> Tensor:
        hidden = activated(self.mlp.fc1, self.mlp.activation_fn, self.layernorm_after(tokens))
        return tokens + self.dropout(self.mlp.fc2(hidden))
