"""`common_swin.window_attention` in Triton. Tokens are read and written where they lie, with no shifted or cut copy."""

from __future__ import annotations

import torch
from torch import Tensor

from .common_swin import OTHER_REGION
from .kernel_base import differentiate, jit, launch, operator, tl, triton

LARGEST_WINDOW = 64  # tokens; the scores of a larger one do not fit in registers
SMALLEST_PRODUCT = 16  # Triton's limit on each side of a matrix product


@jit
def _attend(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    bias: tl.tensor,
    indices: tl.tensor,
    regions: tl.tensor,
    outputs: tl.tensor,  # in the backward pass, their gradient
    query_grads: tl.tensor,  # the four gradients are None in the forward pass
    key_grads: tl.tensor,
    value_grads: tl.tensor,
    bias_grads: tl.tensor,
    batch: tl.tensor,
    padded_count: tl.tensor,
    token_count: tl.tensor,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    AREA: tl.constexpr,
    BLOCK_AREA: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
    PENALTY: tl.constexpr,
) -> None:
    """One program takes one head of one window in every image, so it builds the bias and the mask once."""
    head, window = tl.program_id(0) % HEADS, tl.program_id(0) // HEADS
    slot, channel = tl.arange(0, BLOCK_AREA), tl.arange(0, BLOCK_CHANNELS)[None, :]
    is_slot = slot < AREA
    index = tl.load(indices + window * AREA + slot, is_slot, 0)[:, None]
    region = tl.load(regions + window * AREA + slot, is_slot, 0)
    pair, is_pair = slot[:, None] * AREA + slot[None, :], is_slot[:, None] & is_slot[None, :]
    prior = tl.load(bias + head * AREA * AREA + pair, is_pair, 0.0).to(tl.float32)
    prior = tl.where(is_slot[None, :], prior + tl.where(region[:, None] == region[None, :], 0.0, PENALTY), -1e30)
    within = (index * HEADS + head) * CHANNELS + channel
    is_read = is_slot[:, None] & (channel < CHANNELS)
    is_token = is_read & (index < token_count)
    scale, bias_grad = CHANNELS**-0.5, tl.zeros_like(prior)

    for image in range(batch):
        read = tl.cast(image, tl.int64) * padded_count * (HEADS * CHANNELS) + within
        output = outputs + tl.cast(image, tl.int64) * token_count * (HEADS * CHANNELS) + within
        query, key = tl.load(queries + read, is_read, 0.0), tl.load(keys + read, is_read, 0.0)
        value = tl.load(values + read, is_read, 0.0)
        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale + prior
        weights = tl.exp(scores - tl.max(scores, 1)[:, None])
        weights *= 1 / tl.sum(weights, 1)[:, None]
        if bias_grads is None:
            tl.store(output, tl.dot(weights.to(value.dtype), value, input_precision="ieee"), is_token)
        else:
            grad = tl.load(output, is_token, 0.0)
            weight_grads = tl.dot(grad, tl.trans(value), input_precision="ieee")
            score_grads = weights * (weight_grads - tl.sum(weights * weight_grads, 1)[:, None])
            bias_grad += score_grads
            scaled, weights = (score_grads * scale).to(query.dtype), weights.to(grad.dtype)
            tl.store(query_grads + read, tl.dot(scaled, key, input_precision="ieee"), is_read)
            tl.store(key_grads + read, tl.dot(tl.trans(scaled), query, input_precision="ieee"), is_read)
            tl.store(value_grads + read, tl.dot(tl.trans(weights), grad, input_precision="ieee"), is_read)
    if bias_grads is not None:
        tl.store(bias_grads + tl.program_id(0).to(tl.int64) * AREA * AREA + pair, bias_grad, is_pair)


def _run(inputs: tuple[Tensor, ...], grads: tuple[Tensor | None, ...] = (None,) * 4) -> None:
    queries, _, _, bias, indices, _, outputs = inputs
    (batch, padded_count, width), heads, (window_count, area) = queries.shape, len(bias), indices.shape
    launch(
        _attend,
        (window_count * heads,),
        *(tensor.contiguous() for tensor in inputs),
        *(*grads, batch, padded_count, outputs.shape[1], heads, width // heads, area),
        *(max(triton.next_power_of_2(side), SMALLEST_PRODUCT) for side in (area, width // heads)),
        OTHER_REGION,
        num_stages=2,
    )


def _empty_outputs(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, indices: Tensor, regions: Tensor, token_count: int
) -> Tensor:
    return queries.new_empty(len(queries), token_count, queries.shape[2])


def _empty_grads(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, indices: Tensor, *_: object
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    by_window = bias.new_empty(len(indices), *bias.shape, dtype=torch.float32)
    return queries.new_empty(queries.shape), keys.new_empty(keys.shape), values.new_empty(values.shape), by_window


@operator
def fused_windows(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, indices: Tensor, regions: Tensor, token_count: int
) -> Tensor:
    outputs = _empty_outputs(queries, keys, values, bias, indices, regions, token_count)
    _run((queries, keys, values, bias, indices, regions, outputs))
    return outputs


@operator
def fused_window_grads(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, indices: Tensor, regions: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    grads = _empty_grads(queries, keys, values, bias, indices)
    _run((queries, keys, values, bias, indices, regions, grad), grads)
    return grads


def _grads(*inputs: Tensor | int) -> tuple[Tensor, ...]:
    *tensors, _, grad = inputs
    *grads, by_window = fused_window_grads(*tensors, grad)
    return (*grads, by_window.sum(0))


fused_windows.register_fake(_empty_outputs)
fused_window_grads.register_fake(_empty_grads)
differentiate(fused_windows, _grads)
