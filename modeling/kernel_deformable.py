"""`dino_deformable.sample_levels` in Triton. No sample is ever written to memory, in either direction."""

from __future__ import annotations

import torch
from torch import Tensor

from .kernel_base import differentiate, jit, launch, operator, tl, triton

QUERIES_AT_ONCE = 32


@jit
def _sample(
    values: tl.tensor,
    offsets: tl.tensor,
    weights: tl.tensor,
    references: tl.tensor,
    layout: tl.tensor,
    sums: tl.tensor,  # in the backward pass, their gradient
    value_grads: tl.tensor,  # the three gradients are None in the forward pass
    offset_grads: tl.tensor,
    weight_grads: tl.tensor,
    query_count: tl.tensor,
    cell_count: tl.tensor,
    reference_stride: tl.tensor,
    HEADS: tl.constexpr,
    LEVELS: tl.constexpr,
    POINTS: tl.constexpr,
    CHANNELS: tl.constexpr,
    BLOCK_QUERIES: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """One program takes neighbouring queries of one head, which read neighbouring cells."""
    head, image = tl.program_id(0) % HEADS, tl.program_id(1).to(tl.int64)
    query = tl.program_id(0) // HEADS * BLOCK_QUERIES + tl.arange(0, BLOCK_QUERIES)
    channel = tl.arange(0, BLOCK_CHANNELS)[None, :]
    is_query, is_channel = query < query_count, channel < CHANNELS
    slot = (image * query_count + query) * HEADS + head
    sums += slot[:, None] * CHANNELS + channel
    if value_grads is None:
        total = tl.zeros((BLOCK_QUERIES, BLOCK_CHANNELS), tl.float32)
    else:
        grad = tl.load(sums, is_query[:, None] & is_channel, 0.0).to(tl.float32)

    for level in range(LEVELS):
        height, width = tl.load(layout + 3 * level), tl.load(layout + 3 * level + 1)
        first = ((image * cell_count + tl.load(layout + 3 * level + 2)) * HEADS + head) * CHANNELS
        reference = references + image * reference_stride + (query * LEVELS + level) * 4
        centre_x, centre_y = tl.load(reference, is_query, 0.0), tl.load(reference + 1, is_query, 0.0)
        step_x, step_y = tl.load(reference + 2, is_query, 0.0), tl.load(reference + 3, is_query, 0.0)
        for point in range(POINTS):
            sample = (slot * LEVELS + level) * POINTS + point
            x = centre_x + step_x * tl.load(offsets + 2 * sample, is_query, 0.0).to(tl.float32)
            y = centre_y + step_y * tl.load(offsets + 2 * sample + 1, is_query, 0.0).to(tl.float32)
            weight = tl.load(weights + sample, is_query, 0.0).to(tl.float32)
            left, top = tl.floor(x), tl.floor(y)
            x_grad, y_grad, weight_grad = tl.zeros_like(x), tl.zeros_like(x), tl.zeros_like(x)
            for corner in tl.static_range(4):
                column, row = left + corner % 2, top + corner // 2
                x_share, y_share = 1 - tl.abs(x - column), 1 - tl.abs(y - row)
                is_inside = is_query & (column >= 0) & (column < width) & (row >= 0) & (row < height)
                cell = tl.where(is_inside, row.to(tl.int32) * width + column.to(tl.int32), -1)[:, None]
                place, is_read = first + cell.to(tl.int64) * (HEADS * CHANNELS) + channel, (cell >= 0) & is_channel
                value = tl.load(values + place, is_read, 0.0).to(tl.float32)
                share = (weight * x_share * y_share)[:, None]
                if value_grads is None:
                    total += share * value
                else:
                    tl.atomic_add(value_grads + place, share * grad, is_read, sem="relaxed")
                    agreement = tl.sum(grad * value, 1)
                    weight_grad += agreement * x_share * y_share
                    x_grad += agreement * y_share * (2 * (corner % 2) - 1)
                    y_grad += agreement * x_share * (2 * (corner // 2) - 1)
            if value_grads is not None:
                tl.store(weight_grads + sample, weight_grad, is_query)
                tl.store(offset_grads + 2 * sample, x_grad * weight * step_x, is_query)
                tl.store(offset_grads + 2 * sample + 1, y_grad * weight * step_y, is_query)
    if value_grads is None:
        tl.store(sums, total, is_query[:, None] & is_channel)


def _run(inputs: tuple[Tensor, ...], grads: tuple[Tensor | None, ...] = (None,) * 3) -> None:
    values, offsets, weights, references, layout, sums = (tensor.contiguous() for tensor in inputs)
    (batch, cell_count, heads, channels), (_, query_count, _, levels, points) = values.shape, weights.shape
    launch(
        _sample,
        (triton.cdiv(query_count, QUERIES_AT_ONCE) * heads, batch),
        *(values, offsets, weights, references, layout, sums, *grads),
        *(query_count, cell_count, references.stride(0) if len(references) > 1 else 0),
        *(heads, levels, points, channels, QUERIES_AT_ONCE, triton.next_power_of_2(channels)),
    )


def _empty_sums(values: Tensor, offsets: Tensor, *_: Tensor) -> Tensor:
    return values.new_empty(*offsets.shape[:2], values.shape[2] * values.shape[3])


def _empty_grads(values: Tensor, offsets: Tensor, weights: Tensor, *_: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    summed = values.new_zeros(values.shape, dtype=torch.float32)  # many queries add to each cell
    return summed, offsets.new_empty(offsets.shape), weights.new_empty(weights.shape)


@operator
def fused_sampling(values: Tensor, offsets: Tensor, weights: Tensor, references: Tensor, layout: Tensor) -> Tensor:
    sums = _empty_sums(values, offsets)
    _run((values, offsets, weights, references, layout, sums))
    return sums


@operator
def fused_sampling_grads(
    values: Tensor, offsets: Tensor, weights: Tensor, references: Tensor, layout: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    grads = _empty_grads(values, offsets, weights)
    _run((values, offsets, weights, references, layout, grad), grads)
    return grads


fused_sampling.register_fake(_empty_sums)
fused_sampling_grads.register_fake(_empty_grads)
differentiate(fused_sampling, fused_sampling_grads)
