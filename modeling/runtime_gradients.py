"""Fast paths for training on a CPU, where some of PyTorch's backward passes are ten times slower than they need be."""

from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from .common_bilinear import sum_rows
from .common_layers import Attention
from .runtime_fast_paths import FastPath, autocast_dtype, fast_paths_are_on

LARGEST_NATIVE_KERNEL = 3  # oneDNN's own gradient for depth-wise weights is fast up to this side


def is_cpu_training(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.requires_grad and torch.is_grad_enabled() and not torch.compiler.is_compiling()


class _DepthwiseConvolution(torch.autograd.Function):
    """Both gradients are depth-wise convolutions too. For the weights', the images are stacked into one."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(features, weight)
        return functional.conv2d(features, weight, bias, padding=weight.shape[2] // 2, groups=len(weight))

    @staticmethod
    @once_differentiable
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, weight = context.saved_tensors
        channels = len(weight)
        reach = weight.shape[2] // 2
        width = grad.shape[3]
        grad = grad.contiguous(memory_format=torch.channels_last)
        features_grad = functional.conv2d(grad, weight.flip(2, 3), padding=reach, groups=channels)
        # `reach` empty rows keep each image from the next.
        stacked = functional.pad(features.permute(0, 2, 3, 1), (0, 0, 0, 0, 0, reach)).reshape(1, -1, width, channels)
        taps = functional.pad(grad.transpose(0, 1), (0, 0, 0, reach)).reshape(channels, 1, -1, width)
        weight_grad = functional.conv2d(stacked.permute(0, 3, 1, 2), taps, padding=reach, groups=channels)
        return features_grad, weight_grad.transpose(0, 1).contiguous(), grad.sum((0, 2, 3))


def convolve_depthwise(features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A size-keeping depth-wise convolution without dilation."""
    if not is_cpu_training(features) or weight.shape[2] <= LARGEST_NATIVE_KERNEL or bias is None:
        return functional.conv2d(features, weight, bias, padding=weight.shape[2] // 2, groups=len(weight))
    dtype = autocast_dtype(features.device) or features.dtype
    return _DepthwiseConvolution.apply(features.to(dtype), weight.to(dtype), bias.to(dtype))


class _RowSums(torch.autograd.Function):
    """The table's gradient is a sparse matrix product. PyTorch would first sort all the indices."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
        context.save_for_backward(table, rows, weights)
        return sum_rows(table, rows, weights)

    @staticmethod
    @once_differentiable
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None, Tensor]:
        table, rows, weights = context.saved_tensors
        grad = grad.contiguous()
        starts = np.arange(0, rows.numel() + 1, rows.shape[1], dtype=np.int32)
        entries = (weights.detach().to(grad.dtype).numpy().ravel(), rows.numpy().ravel(), starts)
        table_grad = sparse.csc_array(entries, shape=(len(table), len(rows))) @ grad.numpy()
        weights_grad = torch.ops.aten._embedding_bag_per_sample_weights_backward(
            grad, table, rows.flatten(), torch.from_numpy(starts[:-1]), offset2bag=rows.new_empty(0), mode=0
        )
        return torch.from_numpy(table_grad), None, weights_grad.view_as(weights)


SPARSE_GRADIENT = FastPath("deformable attention's gradient as a sparse product")


def sum_rows_sparsely(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    return SPARSE_GRADIENT.run(_RowSums.apply, sum_rows, table, rows, weights, case="any size")


WIDE_ATTENTION = FastPath("attention in float32")


def attend_by_head(attention: Attention, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """With heads as narrow as ours, the CPU's backward pass takes two to three times as long in bfloat16."""
    plain = partial(Attention.by_head, attention, mask=mask)
    if not is_cpu_training(query) or query.dtype != torch.bfloat16:
        return plain(query, key, value)

    def wide(*tensors: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return plain(*(tensor.float() for tensor in tensors)).to(query.dtype)

    return WIDE_ATTENTION.run(wide, plain, query, key, value, case=mask is None)


def batch_norm(norm: nn.BatchNorm2d, features: Tensor) -> Tensor:
    """The backward pass is vectorised only if the gradient is laid out as the input is. This changes no value."""
    normed = nn.BatchNorm2d.forward(norm, features)
    if is_cpu_training(normed) and fast_paths_are_on() and features.is_contiguous(memory_format=torch.channels_last):
        normed.register_hook(lambda grad: grad.contiguous(memory_format=torch.channels_last))
    return normed
