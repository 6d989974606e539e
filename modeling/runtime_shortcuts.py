"""Fast paths in plain PyTorch: the same sums, in an order or a layout that suits the hardware."""

from collections.abc import Callable
from functools import partial, wraps
from typing import TypeVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import GELUActivation

from .common_layers import FeedForward, Linear
from .common_stage_attention import DepthwiseConv
from .dino_deformable import sample_levels
from .runtime_fast_paths import FastPath, autocast_dtype
from .runtime_gradients import convolve_depthwise, is_cpu_training, sum_rows_sparsely

Method = TypeVar("Method", bound=Callable[..., Tensor])

TOKENS_AT_ONCE = 2048


def is_cpu_inference(tensor: Tensor) -> bool:
    """There a shape may follow the data, and large temporaries are what costs."""
    return tensor.is_cpu and not torch.is_grad_enabled() and not torch.compiler.is_compiling()


def in_pieces(method: Method, weight: int = 1) -> Method:
    """For a method that treats each token of its positional (B, N, ...) tensors alone. Each counts as `weight`.

    CPU inference takes a few tokens at a time. The temporaries then stay in the cache, and their memory is reused
    instead of being fetched from the system page by page.
    """
    path = FastPath(f"running {method.__qualname__} in pieces")

    @wraps(method)
    def call(module: nn.Module, *tensors: Tensor, **context: object) -> Tensor:
        whole = partial(method, module, **context)
        if not _is_worth_cutting(tensors[0], weight) or any(part.training for part in module.modules()):
            return whole(*tensors)
        return path.run(partial(_by_piece, whole, weight), whole, *tensors, case="any size")

    return cast(Method, call)


def _is_worth_cutting(tokens: Tensor, weight: int = 1) -> bool:
    return is_cpu_inference(tokens) and len(tokens) * tokens.shape[1] * weight > TOKENS_AT_ONCE


def _by_piece(function: Callable[..., Tensor], weight: int, *tensors: Tensor) -> Tensor:
    batch, length = tensors[0].shape[:2]
    step = max(TOKENS_AT_ONCE // (batch * weight), 1)
    for first in range(0, length, step):
        piece = function(*(tensor[:, first : first + step] for tensor in tensors))
        if not first:
            result = piece.new_empty(batch, length, *piece.shape[2:])
        result[:, first : first + step] = piece
    return result


SAMPLING_IN_PIECES = FastPath("running deformable attention in pieces")


def sample_in_pieces(values: Tensor, offsets: Tensor, weights: Tensor, references: Tensor, layout: Tensor) -> Tensor:
    whole = partial(sample_levels, values, layout=layout)
    if is_cpu_training(values):
        return whole(offsets, weights, references, add=sum_rows_sparsely)
    if not _is_worth_cutting(offsets):
        return whole(offsets, weights, references)

    def by_piece(*tensors: Tensor) -> Tensor:
        by_head = values.transpose(1, 2).contiguous().float().transpose(1, 2)  # the copy that each piece would make
        return _by_piece(partial(sample_levels, by_head, layout=layout), 1, *tensors).to(values.dtype)

    return SAMPLING_IN_PIECES.run(by_piece, whole, offsets, weights, references, case="any size")


FUSED_ACTIVATION = FastPath("the activation inside a matrix product")


def feed_forward(network: FeedForward, hidden: Tensor) -> Tensor:
    """In inference the first matrix product applies the activation as it writes its result."""
    activation = network.activation_fn
    # That GELU is the tanh form, which is within half precision's rounding of the exact one.
    is_gelu = isinstance(activation, GELUActivation) and hidden.is_cuda and hidden.element_size() == 2
    if not (is_gelu or isinstance(activation, nn.ReLU)) or not _may_fuse(network.fc1, hidden):
        return FeedForward.forward(network, hidden)

    def fused(network: FeedForward, hidden: Tensor) -> Tensor:
        rows = torch._addmm_activation(network.fc1.bias, hidden.flatten(0, -2), network.fc1.weight.T, use_gelu=is_gelu)
        return network.fc2(rows.unflatten(0, hidden.shape[:-1]))

    return FUSED_ACTIVATION.run(fused, FeedForward.forward, network, hidden, case=is_gelu)


def _may_fuse(layer: nn.Module, inputs: Tensor) -> bool:
    """Only the CPU and CUDA have the operator, and it must skip nothing: no gradient, autocast, adapter or hook."""
    if not (inputs.is_cpu or inputs.is_cuda) or torch.is_grad_enabled() or torch.compiler.is_compiling():
        return False
    is_wrapped = type(layer) not in (nn.Linear, Linear) or "forward" in vars(layer)
    return not (autocast_dtype(inputs.device) or is_wrapped or layer._forward_hooks or layer._forward_pre_hooks)


SUB_GRIDS = FastPath("the depth-wise convolution on sub-grids")


def depthwise_convolution(conv: DepthwiseConv, features: Tensor) -> Tensor:
    fast = _convolve_near if conv.dilation[0] == 1 else _convolve_sub_grids
    return SUB_GRIDS.run(fast, DepthwiseConv.forward, conv, features, case=conv.dilation)


def _convolve_near(conv: DepthwiseConv, grids: Tensor) -> Tensor:
    """Without dilation. On a small grid the outer taps would only ever meet padding."""
    centre = conv.kernel_size[0] // 2
    reach = min(centre, max(grids.shape[2:]) - 1)
    taps = slice(centre - reach, centre + reach + 1)
    return convolve_depthwise(grids, conv.weight[..., taps, taps], conv.bias)


def _convolve_sub_grids(conv: DepthwiseConv, features: Tensor) -> Tensor:
    """A dilated convolution is a plain one on each interleaved sub-grid, for which PyTorch has far faster kernels."""
    (batch, channels, height, width), step = features.shape, conv.dilation[0]
    if height % step or width % step:
        features = functional.pad(features, (0, -width % step, 0, -height % step))
    rows, columns = features.shape[2] // step, features.shape[3] // step
    grids = features.permute(0, 2, 3, 1).reshape(batch, rows, step, columns, step, channels)
    grids = grids.permute(0, 2, 4, 1, 3, 5).reshape(-1, rows, columns, channels)  # B * step², rows, columns, C
    grids = _convolve_near(conv, grids.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    woven = grids.reshape(batch, step, step, rows, columns, channels).permute(0, 3, 1, 4, 2, 5)
    return woven.reshape(batch, rows * step, columns * step, channels)[:, :height, :width].permute(0, 3, 1, 2)
