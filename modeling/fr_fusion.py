"""Vision-language fusion: by concatenation (Eq. 3, 5, 6), or Multi-Level AVLF (Eq. 8-17).

Both take and return a pyramid of (E, C, H, W) maps, with one row for each expression. All levels share weights.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .common_layers import Attention, ConstantLinear, Learned, Linear, Memory, as_tokens
from .configuration_fr import FRGroundingConfig
from .fr_global_context import GlobalContext
from .fr_maps import as_map, per_position, pooling_window, position_encoding, resized


def language_level(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    """Eq. 5: the language maps at one level's size."""
    return resized(functional.max_pool2d(maps, pooling_window(maps, size[0]), ceil_mode=True), size)


class ConcatenationFusion(nn.Module):
    """Eq. 3 on one level, and Eq. 6 on several."""

    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__()
        width = config.pyramid_dim
        self.mix = nn.Sequential(
            nn.Conv2d(width + 1 + config.text_rows, 2 * width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(2 * width, width, 3, padding=1),
        )

    def forward(self, levels: list[Tensor], language: Tensor) -> list[Tensor]:
        return [self.mix(torch.cat([level, language_level(language, level.shape[2:])], 1)) for level in levels]


class MapAttention(Attention):
    """Eq. 8 between two maps, with position encodings, and with keys pooled to `key_grid` a side."""

    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__(config.pyramid_dim, config.attention_heads)
        self.key_grid = config.key_grid

    def memory_of(self, features: Tensor) -> Memory:
        pooled = functional.avg_pool2d(features, pooling_window(features, self.key_grid), ceil_mode=True)
        keys = as_tokens(pooled + position_encoding(pooled))
        return self.memory(keys, keys)


class GatedCrossAttention(nn.Module):
    """Eq. 8-11: the language attends to the image, and a gate weighs the result against the image."""

    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__()
        width = config.pyramid_dim
        self.attention = MapAttention(config)
        self.gate_norm = nn.BatchNorm2d(2 * width)
        self.gate = ConstantLinear(2 * width, width, start=-3.0)  # nearly shut, to spare pre-trained heads
        self.norm = nn.LayerNorm(width)

    def forward(self, visual: Tensor, language: Tensor) -> Tensor:
        memory = self.attention.memory_of(visual)
        tokens = [as_tokens(maps) for maps in (visual, language, position_encoding(language))]
        return as_map(self.fuse(*tokens, memory=memory), visual)

    def fuse(self, visual: Tensor, language: Tensor, positions: Tensor, *, memory: Memory) -> Tensor:
        attended = self.attention.attend_to(language + positions, memory).to(visual.dtype)  # Eq. 8
        both = torch.cat([attended, visual], -1)[:, None].permute(0, 3, 1, 2)  # E, 2C, 1, N
        gate = self.gate(as_tokens(self.gate_norm(both)).relu()).sigmoid().to(visual.dtype)  # Eq. 9
        gated = visual.lerp(attended, gate)  # Eq. 10: gate * attended + (1 - gate) * visual
        return self.norm(gated + visual)  # Eq. 11


class ScaleCalibration(nn.Module):
    """Eq. 15: channel weights from the global and the local context. They start at one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(Linear(width, width // 4), nn.ReLU(), ConstantLinear(width // 4, width))

    def forward(self, features: Tensor) -> Tensor:
        # The first layer comes before the pooling, which it makes four times cheaper.
        reduced = per_position(self.weigh[0], features)
        context = reduced.mean((2, 3), keepdim=True) + functional.avg_pool2d(reduced, 3, 1, 1)
        return as_map(self.scale(as_tokens(features), as_tokens(context)), features)

    def scale(self, tokens: Tensor, context: Tensor) -> Tensor:
        return tokens * (2 * self.weigh[2](self.weigh[1](context)).sigmoid())


class MultiLevelFusion(nn.Module):
    """Multi-Level AVLF. It starts close to the identity."""

    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__()
        width = config.pyramid_dim
        self.text_projection = nn.Sequential(
            nn.Conv2d(1 + config.text_rows, width // 2, 1, bias=False),
            nn.BatchNorm2d(width // 2),
            nn.ReLU(),
            nn.Conv2d(width // 2, width, 1),
        )
        self.cross_attention = GatedCrossAttention(config)
        self.self_attention = MapAttention(config)
        self.self_attention_gain = Learned(1)
        self.film_scale, self.film_shift = (
            nn.Sequential(Linear(width, width), nn.ReLU(), ConstantLinear(width, width, start)) for start in (1.0, 0.0)
        )
        self.calibration = ScaleCalibration(width)
        self.global_context = GlobalContext(len(config.feature_strides))

    def forward(self, levels: list[Tensor], language: Tensor) -> list[Tensor]:
        # Everything that depends on the language alone is computed once, on its own grid, and then resized.
        projected = self.text_projection(language)
        encoded = projected + position_encoding(projected)
        gamma = per_position(self.film_scale, encoded)  # Eq. 12
        beta = per_position(self.film_shift, encoded)  # Eq. 13
        calibrated = []
        for visual in levels:
            queries, *film = (resized(maps, visual.shape[2:]) for maps in (projected, gamma, beta))
            features = self.cross_attention(visual, queries)  # Eq. 8-11
            memory = self.self_attention.memory_of(features)
            tokens = [as_tokens(maps) for maps in (features, position_encoding(features), *film)]
            features = as_map(self.modulate(*tokens, memory=memory), features)  # Eq. 14
            calibrated.append(self.calibration(features))  # Eq. 15
        return self.global_context(calibrated)  # Eq. 16-17

    def modulate(self, tokens: Tensor, positions: Tensor, gamma: Tensor, beta: Tensor, *, memory: Memory) -> Tensor:
        attended = self.self_attention.attend_to(tokens + positions, memory)
        tokens = tokens.addcmul(self.self_attention_gain.weight, attended)  # tokens + gain * attended
        return beta.addcmul(gamma, tokens)  # Eq. 14: gamma * tokens + beta
