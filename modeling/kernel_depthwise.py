"""A depth-wise convolution in Triton, on (B, H, W, C) maps. cuDNN has no fast kernel for a dilated one."""

from __future__ import annotations

import torch
from torch import Tensor

from .kernel_base import differentiate, jit, launch, operator, tl, triton

PIXELS_AT_ONCE, CHANNELS_AT_ONCE = 64, 32
BLOCKS_IN_A_SUM = 64  # of the weights' gradient


@jit
def _shifted(
    features: tl.tensor,
    pixel: tl.tensor,
    channel: tl.tensor,
    is_wanted: tl.tensor,
    down: tl.tensor,
    across: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    CHANNELS: tl.constexpr,
) -> tl.tensor:
    """What lies `down` and `across` from each pixel, and zero outside its image."""
    row, column = pixel // width % height + down, pixel % width + across
    is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    own = features + pixel.to(tl.int64) * CHANNELS + channel
    return tl.load(own + (down * width + across) * CHANNELS, is_wanted & is_inside, 0.0).to(tl.float32)


@jit
def _convolve(
    features: tl.tensor,
    taps: tl.tensor,
    bias: tl.tensor,
    output: tl.tensor,
    pixel_count: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    CHANNELS: tl.constexpr,
    SIDE: tl.constexpr,
    DILATION: tl.constexpr,
    BLOCK_PIXELS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    pixel = tl.program_id(0) * BLOCK_PIXELS + tl.arange(0, BLOCK_PIXELS)[:, None]
    channel = tl.program_id(1) * BLOCK_CHANNELS + tl.arange(0, BLOCK_CHANNELS)[None, :]
    is_wanted = (pixel < pixel_count) & (channel < CHANNELS)
    total = tl.zeros((BLOCK_PIXELS, BLOCK_CHANNELS), tl.float32)
    for row in range(SIDE):
        for column in tl.static_range(SIDE):
            down, across = (row - SIDE // 2) * DILATION, (column - SIDE // 2) * DILATION
            tap = tl.load(taps + (row * SIDE + column) * CHANNELS + channel, channel < CHANNELS, 0.0).to(tl.float32)
            total += tap * _shifted(features, pixel, channel, is_wanted, down, across, height, width, CHANNELS)
    total += tl.load(bias + channel, channel < CHANNELS, 0.0).to(tl.float32)
    tl.store(output + pixel.to(tl.int64) * CHANNELS + channel, total, is_wanted)


@jit
def _correlate(
    features: tl.tensor,
    grads: tl.tensor,
    sums: tl.tensor,
    pixel_count: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    CHANNELS: tl.constexpr,
    SIDE: tl.constexpr,
    DILATION: tl.constexpr,
    BLOCK_PIXELS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
    BLOCKS: tl.constexpr,
) -> None:
    """One program sums one tap's gradient over a run of pixels."""
    run, tap = tl.program_id(0) // (SIDE * SIDE), tl.program_id(0) % (SIDE * SIDE)
    down, across = (tap // SIDE - SIDE // 2) * DILATION, (tap % SIDE - SIDE // 2) * DILATION
    channel = tl.program_id(1) * BLOCK_CHANNELS + tl.arange(0, BLOCK_CHANNELS)[None, :]
    total = tl.zeros((BLOCK_PIXELS, BLOCK_CHANNELS), tl.float32)
    for first in range(0, tl.minimum(BLOCKS * BLOCK_PIXELS, pixel_count - run * BLOCKS * BLOCK_PIXELS), BLOCK_PIXELS):
        pixel = run * BLOCKS * BLOCK_PIXELS + first + tl.arange(0, BLOCK_PIXELS)[:, None]
        is_wanted = (pixel < pixel_count) & (channel < CHANNELS)
        grad = tl.load(grads + pixel.to(tl.int64) * CHANNELS + channel, is_wanted, 0.0).to(tl.float32)
        total += grad * _shifted(features, pixel, channel, is_wanted, down, across, height, width, CHANNELS)
    tl.store(sums + tl.program_id(0) * CHANNELS + channel, tl.sum(total, 0)[None, :], channel < CHANNELS)


def _sizes(features: Tensor, side: int, dilation: int) -> tuple[int, ...]:
    batch, height, width, channels = features.shape
    return batch * height * width, height, width, channels, side, dilation, PIXELS_AT_ONCE, CHANNELS_AT_ONCE


def _empty_output(features: Tensor, *_: object) -> Tensor:
    return features.new_empty(features.shape)


def _empty_sums(features: Tensor, grad: Tensor, side: int, dilation: int) -> Tensor:
    runs = -(-features.shape[:3].numel() // (BLOCKS_IN_A_SUM * PIXELS_AT_ONCE))
    return features.new_empty(runs, side, side, features.shape[3], dtype=torch.float32)


@operator
def fused_depthwise(features: Tensor, taps: Tensor, bias: Tensor, dilation: int) -> Tensor:
    """`taps` is (side, side, C)."""
    output, sizes = _empty_output(features), _sizes(features, len(taps), dilation)
    grid = (triton.cdiv(sizes[0], PIXELS_AT_ONCE), triton.cdiv(features.shape[3], CHANNELS_AT_ONCE))
    launch(_convolve, grid, features.contiguous(), taps.contiguous(), bias.contiguous(), output, *sizes)
    return output


@operator
def fused_tap_grads(features: Tensor, grad: Tensor, side: int, dilation: int) -> Tensor:
    sums, sizes = _empty_sums(features, grad, side, dilation), _sizes(features, side, dilation)
    grid = (len(sums) * side**2, triton.cdiv(features.shape[3], CHANNELS_AT_ONCE))
    launch(_correlate, grid, features.contiguous(), grad.contiguous(), sums, *sizes, BLOCKS_IN_A_SUM)
    return sums


def _grads(features: Tensor, taps: Tensor, bias: Tensor, dilation: int, grad: Tensor) -> tuple[Tensor, ...]:
    grad = grad.contiguous()
    return (
        fused_depthwise(grad, taps.flip(0, 1), torch.zeros_like(bias), dilation),
        fused_tap_grads(features, grad, len(taps), dilation).sum(0),
        grad.sum((0, 1, 2), dtype=torch.float32),
    )


fused_depthwise.register_fake(_empty_output)
fused_tap_grads.register_fake(_empty_sums)
differentiate(fused_depthwise, _grads)
