"""Small operations on (B, C, H, W) feature maps, which the grounding family's modules share."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .common_constants import constant
from .common_layers import sine_encoding

POSITION_TEMPERATURE = 20.0
POSITION_TURNS = 4.0  # of the fastest wave, across the image


def as_map(tokens: Tensor, like: Tensor) -> Tensor:
    return tokens.unflatten(1, like.shape[2:]).permute(0, 3, 1, 2)  # B, C, H, W


def per_position(layer: nn.Module, features: Tensor) -> Tensor:
    """Apply a layer that works on the last axis to a map's channels: a linear layer is then a 1×1 convolution."""
    return layer(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def resized(features: Tensor, size: tuple[int, ...]) -> Tensor:
    if features.shape[2:] == size:
        return features
    return functional.interpolate(features, size, mode="bilinear")


def pooling_window(features: Tensor, grid: int | None) -> list[int]:
    """The window that leaves at most `grid` cells a side."""
    return [math.ceil(extent / (grid or extent)) for extent in features.shape[2:]]


def position_encoding(features: Tensor, channels: int | None = None) -> Tensor:
    """(1, C, H, W) sines and cosines of each position. Without them "left" would mean nothing to attention."""
    return _position_encoding(features.shape[2:], channels or features.shape[1], features.dtype, features.device)


@constant
def _position_encoding(size: tuple[int, ...], channels: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    axes = [(torch.arange(extent, device=device) + 0.5) / extent - 0.5 for extent in size]
    turns = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1) * POSITION_TURNS  # H, W, 2
    return sine_encoding(turns, channels // 2, POSITION_TEMPERATURE)[None].permute(0, 3, 1, 2).to(dtype)
