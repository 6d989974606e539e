"""Small building blocks.

transformers initialises a model after its constructor has run, through each leaf's `reset_parameters`. So every
special starting value lives in a leaf class here, and is set with `nn.init`, which spares loaded weights.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS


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
        self.activation_fn = activation

    def forward(self, hidden: Tensor) -> Tensor:
        return self.fc2(self.activation_fn(self.fc1(hidden)))


class Memory(NamedTuple):
    """What queries attend to, already projected."""

    keys: Tensor  # B, K, D
    values: Tensor  # B, K, D
    mask: Tensor | None


class Attention(nn.Module):
    """Multi-head attention. Masks are boolean, and true where attention is allowed.

    The model's `attn_implementation` serves where there is no mask. Flash attention cannot take ours, so SDPA does.
    """

    config: PreTrainedConfig | None = None  # the model sets it
    is_causal = False

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = Linear(width, width)
        self.key = Linear(width, width)
        self.value = Linear(width, width)
        self.out_proj = Linear(width, width)

    def forward(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.attend_to(query, self.memory(key, value, mask))

    def memory(self, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Memory:
        return Memory(self.key(key), self.value(value), mask)

    def attend_to(self, query: Tensor, memory: Memory) -> Tensor:
        return self.out_proj(self.by_head(self.query(query), *memory).flatten(2))

    def by_head(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        """softmax(Q Kᵀ / √C) V."""
        heads = [part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (query, key, value)]  # B, heads, N, C
        name = self.config._attn_implementation if self.config and mask is None else "sdpa"
        attention = ALL_ATTENTION_FUNCTIONS.get_interface(name, sdpa_attention_forward)
        return attention(self, *heads, mask, scaling=heads[0].shape[-1] ** -0.5)[0]  # B, Q, heads, C


def as_tokens(features: Tensor) -> Tensor:
    return features.permute(0, 2, 3, 1).flatten(1, 2)  # B, H * W, C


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
