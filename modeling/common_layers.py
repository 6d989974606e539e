"""Small building blocks.

transformers initialises a model after its constructor has run, through each leaf's `reset_parameters`. So every
special starting value lives in a leaf class here, and is set with `nn.init`, which spares loaded weights.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import GELUActivation
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

TOKENS_AT_ONCE = 2048


class Learned(nn.Module):
    """A free parameter that starts as `mean` plus normal noise."""

    def __init__(self, *shape: int, mean: float = 0.0, std: float = 0.0) -> None:
        super().__init__()
        self.mean, self.std = mean, std
        self.weight = nn.Parameter(torch.empty(shape))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, self.mean, self.std)


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)


class ConstantLinear(nn.Linear):
    """A linear layer whose output starts as a constant."""

    def __init__(self, in_features: int, out_features: int, start: float = 0.0) -> None:
        self.start = start
        super().__init__(in_features, out_features)

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.constant_(self.bias, self.start)


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, activation: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.fc1 = Linear(width, hidden)
        self.fc2 = Linear(hidden, width)
        self.activation = activation

    def forward(self, hidden: Tensor) -> Tensor:
        return self.fc2(activated(self.fc1, self.activation, hidden))


class Attention(nn.Module):
    """Multi-head attention. Masks are boolean, and true where attention is allowed.

    The model's `attn_implementation` serves where there is no mask. Flash attention cannot take ours, so SDPA does.
    """

    config: Any = None  # the model sets it
    is_causal = False

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = Linear(width, width)
        self.key = Linear(width, width)
        self.value = Linear(width, width)
        self.out_proj = Linear(width, width)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (query, key, value))
        name = self.config._attn_implementation if self.config and mask is None else "sdpa"
        attend = ALL_ATTENTION_FUNCTIONS.get_interface(name, sdpa_attention_forward)
        return attend(self, query, key, value, mask, scaling=query.shape[-1] ** -0.5)[0]  # B, Q, heads, C

    def forward(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.reader(key, value, mask)(query)

    def reader(self, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Callable[[Tensor], Tensor]:
        """A function from queries to their answers, for which the keys and values are projected once."""
        key, value = self.key(key), self.value(value)
        return lambda query: self.out_proj(self.attend(self.query(query), key, value, mask).flatten(2))


def is_bare_inference(layer: nn.Module, inputs: Tensor) -> bool:
    """Whether using a layer's weights directly skips nothing: no gradient, autocast, export, adapter or hook."""
    if torch.is_grad_enabled() or torch.is_autocast_enabled(inputs.device.type) or torch.compiler.is_exporting():
        return False
    is_wrapped = type(layer) not in (nn.Linear, Linear) or "forward" in vars(layer)
    return not (is_wrapped or layer._forward_hooks or layer._forward_pre_hooks)


def activated(layer: nn.Linear, activation: Callable[[Tensor], Tensor], hidden: Tensor) -> Tensor:
    """`activation(layer(hidden))`. In inference the matrix product applies the activation as it writes its result."""
    # That GELU is the tanh form, which is within half precision's rounding of the exact one.
    is_gelu = isinstance(activation, GELUActivation) and hidden.is_cuda and hidden.element_size() == 2
    if not (is_gelu or isinstance(activation, nn.ReLU)) or not is_bare_inference(layer, hidden):
        return activation(layer(hidden))
    rows = torch._addmm_activation(layer.bias, hidden.flatten(0, -2), layer.weight.T, use_gelu=is_gelu)
    return rows.unflatten(0, hidden.shape[:-1])


def is_cpu_inference(tensor: Tensor) -> bool:
    """There a shape may follow the data, and large temporaries are what costs."""
    return tensor.is_cpu and not torch.is_grad_enabled() and not torch.compiler.is_compiling()


def in_pieces(function: Callable[..., Tensor], *tensors: Tensor, weight: int = 1) -> Tensor:
    """Apply a function that treats each token of (B, N, ...) by itself. Each counts as `weight` tokens.

    CPU inference takes a few tokens at a time. The temporaries then stay in the cache, and their memory is reused
    instead of being fetched from the system page by page.
    """
    if not is_cpu_inference(tensors[0]):
        return function(*tensors)
    batch, length = tensors[0].shape[:2]
    step = max(TOKENS_AT_ONCE // (batch * weight), 1)
    if length <= step:
        return function(*tensors)
    for first in range(0, length, step):
        piece = function(*(tensor[:, first : first + step] for tensor in tensors))
        if not first:
            result = piece.new_empty(batch, length, *piece.shape[2:])
        result[:, first : first + step] = piece
    return result


def gather_rows(values: Tensor, rows: Tensor) -> Tensor:
    return values.gather(1, rows[..., None].expand(-1, -1, values.shape[-1]))


def sine_encoding(values: Tensor, channels: int, temperature: float = 10000.0) -> Tensor:
    """Interleaved sines and cosines of each value in the last axis, in turns: (..., K) to (..., K * channels)."""
    exponents = torch.arange(0, channels, 2, device=values.device, dtype=torch.float32) / channels
    angles = values.float()[..., None] * (2 * torch.pi) / temperature**exponents
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-3)


def initialize(module: nn.Module) -> None:
    """Give one leaf its starting values, without touching those that a checkpoint has filled."""
    if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
        # Its own `reset_parameters` would wipe loaded statistics.
        for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
            nn.init.constant_(tensor, int(name in ("weight", "running_var")))
        return
    for method in ("reset_parameters", "init_non_persistent_buffers"):
        if hasattr(module, method):
            getattr(module, method)()
