"""Vision-language fusion: by concatenation (Eq. 3, 5, 6), or Multi-Level AVLF (Eq. 8-17).

Both take and return a pyramid of (E, C, H, W) maps, with one row for each expression. All levels share weights.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from .common_constants import constant, floats
from .common_layers import Attention, ConstantLinear, Learned, Linear, in_pieces, is_cpu_inference, sine_encoding
from .configuration_fr import FRGroundingConfig
from .fr_pyramid import per_position, resized
from .runtime_compiling import compilable

POSITION_TEMPERATURE = 20.0
POSITION_TURNS = 4.0  # of the fastest wave, across the image


def language_level(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    """Eq. 5: the language maps at one level's size."""
    return resized(functional.max_pool2d(maps, pooling_window(maps, size[0]), ceil_mode=True), size)


def position_codes(features: Tensor, channels: int | None = None) -> Tensor:
    """(1, C, H, W) codes of where each position is. Without them "left" would mean nothing to attention."""
    return _position_codes(features.shape[2:], channels or features.shape[1], features.dtype, features.device)


@constant
def _position_codes(size: tuple[int, ...], channels: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    axes = [(torch.arange(extent, device=device) + 0.5) / extent - 0.5 for extent in size]
    places = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1) * POSITION_TURNS
    return sine_encoding(places, channels // 2, POSITION_TEMPERATURE)[None].permute(0, 3, 1, 2).to(dtype)


def as_tokens(features: Tensor) -> Tensor:
    return features.permute(0, 2, 3, 1).flatten(1, 2)  # B, H * W, C


def as_map(tokens: Tensor, like: Tensor) -> Tensor:
    return tokens.unflatten(1, like.shape[2:]).permute(0, 3, 1, 2)  # B, C, H, W


def per_token(layer: nn.Module, tokens: Tensor) -> Tensor:
    """Apply a layer that works on the channels of a map to tokens (B, N, C)."""
    return as_tokens(layer(tokens[:, None].permute(0, 3, 1, 2)))


def pooling_window(features: Tensor, grid: int | None) -> list[int]:
    """The window that leaves at most `grid` cells a side."""
    return [math.ceil(extent / (grid or extent)) for extent in features.shape[2:]]


class ConcatenationFusion(nn.Module):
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
    """Eq. 8 between two maps, with position codes, and with keys pooled to `key_grid` a side."""

    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__(config.pyramid_dim, config.attention_heads)
        self.key_grid = config.key_grid

    def reader_of(self, features: Tensor) -> Callable[[Tensor], Tensor]:
        """A function from query tokens, with their position codes added, to what they read in a map."""
        pooled = functional.avg_pool2d(features, pooling_window(features, self.key_grid), ceil_mode=True)
        keys = as_tokens(pooled + position_codes(pooled))
        return self.reader(keys, keys)


class GatedCrossAttention(nn.Module):
    """Eq. 8-11: the language asks, the image answers, and a gate weighs the answer against the image."""

    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__()
        width = config.pyramid_dim
        self.attention = MapAttention(config)
        self.gate_norm = nn.BatchNorm2d(2 * width)
        self.gate = ConstantLinear(2 * width, width, start=-3.0)  # nearly shut, to spare pre-trained heads
        self.norm = nn.LayerNorm(width)

    def forward(self, visual: Tensor, language: Tensor) -> Tensor:
        read = self.attention.reader_of(visual)

        def blend(cells: Tensor, queries: Tensor, codes: Tensor) -> Tensor:
            attended = read(queries + codes).to(cells.dtype)
            both = per_token(self.gate_norm, torch.cat([attended, cells], -1))
            return self.norm(cells.lerp(attended, self.gate(both.relu()).sigmoid().to(cells.dtype)) + cells)

        tokens = [as_tokens(maps) for maps in (visual, language, position_codes(language))]
        return as_map(blend(*tokens) if self.gate_norm.training else in_pieces(blend, *tokens), visual)


class ScaleCalibration(nn.Module):
    """Eq. 15: channel weights from the global and the local context. They start at one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(Linear(width, width // 4), nn.ReLU(), ConstantLinear(width // 4, width))

    def forward(self, features: Tensor) -> Tensor:
        # Pooling commutes with the first layer, and is four times cheaper after it.
        reduced = per_position(self.weigh[0], features)
        context = reduced.mean((2, 3), keepdim=True) + functional.avg_pool2d(reduced, 3, 1, 1)
        return as_map(in_pieces(self._scale, as_tokens(features), as_tokens(context)), features)

    def _scale(self, cells: Tensor, context: Tensor) -> Tensor:
        return cells * (2 * self.weigh[2](self.weigh[1](context)).sigmoid())


class GlobalContext(nn.Module):
    """Eq. 16-17: each sample picks a resolution, the levels are blended there, and the blend is added to each."""

    def __init__(self, level_count: int) -> None:
        super().__init__()
        self.size_logits = nn.Sequential(Linear(2 * level_count, 64), nn.ReLU(), Linear(64, level_count))
        self.level_logits = Learned(level_count)
        self.strengths = ConstantLinear(2 * level_count, level_count, start=-3.0)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        dtype = levels[0].dtype
        means = torch.stack([level.mean((1, 2, 3), dtype=torch.float32) for level in levels], 1)
        squares = torch.stack([level.square().mean((1, 2, 3), dtype=torch.float32) for level in levels], 1)
        statistics = torch.cat([means, (squares - means.square()).clamp(min=1e-6).sqrt()], 1).to(dtype)
        size_logits = self.size_logits(statistics).float()
        heights, widths = (tuple(level.shape[axis] for level in levels) for axis in (2, 3))
        shares = size_logits.detach().softmax(1)
        height, width = ((shares * floats(sides, shares.device)).sum(1).round() for sides in (heights, widths))
        # Rounding passes no gradient, so the size weights also scale the level weights.
        weights = (size_logits + self.level_logits.weight).softmax(1).to(dtype)[..., None, None]
        strengths = self.strengths(statistics).sigmoid()[..., None, None]

        # Resizing is a matrix product along each axis, so samples of different sizes still run as one batch.
        tallest, widest = heights[0], widths[0]
        if is_cpu_inference(height) and (height + width).isfinite().all():
            tallest, widest = int(height.max()), int(width.max())
        columns = [resampling(width, side, widest, side).to(dtype) for side in widths]
        narrowed = [matrix[:, None] @ level.permute(0, 2, 3, 1) for matrix, level in zip(columns, levels, strict=True)]
        rows = [weights[:, index] * resampling(height, side, tallest, side) for index, side in enumerate(heights)]
        blend = torch.cat(rows, 2).to(dtype) @ torch.cat(narrowed, 1).flatten(2)  # E, H, W * C
        fused = []
        for index, level in enumerate(levels):
            to_rows = strengths[:, index] * resampling(heights[index], height, heights[index], tallest)
            to_columns = resampling(widths[index], width, widths[index], widest)
            spread = (to_rows.to(blend.dtype) @ blend).unflatten(2, (widest, -1))
            context = to_columns.to(blend.dtype)[:, None] @ spread
            fused.append(level + context.permute(0, 3, 1, 2))
        return fused


def resampling(new: Tensor | int, old: Tensor | int, most_new: int, most_old: int) -> Tensor:
    """Bilinear resizing from `old` to `new` entries (one is per sample), as matrices (E, most_new, most_old)."""
    ratios = torch.as_tensor(old / new)[:, None]
    targets, sources = (torch.arange(count, device=ratios.device) for count in (most_new, most_old))
    lasts = (torch.zeros_like(ratios) + (old[:, None] if isinstance(old, Tensor) else old)) - 1
    places = ((targets + 0.5) * ratios - 0.5).clamp(min=0).minimum(lasts)
    return (1 - (places[..., None] - sources).abs()).clamp(min=0)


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

    @compilable
    def forward(self, levels: list[Tensor], language: Tensor) -> list[Tensor]:
        # Everything that depends on the language alone is computed once, on its own grid, and then resized.
        projected = self.text_projection(language)
        placed = projected + position_codes(projected)
        film = [per_position(branch, placed) for branch in (self.film_scale, self.film_shift)]  # Eq. 12-13
        calibrated = []
        for visual in levels:
            queries, scale, shift = (resized(maps, visual.shape[2:]) for maps in (projected, *film))
            features = self._modulate(self.cross_attention(visual, queries), scale, shift)
            calibrated.append(self.calibration(features))  # Eq. 15
        return self.global_context(calibrated)

    def _modulate(self, features: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """Self-attention, then Eq. 14."""
        read = self.self_attention.reader_of(features)

        def modulate(cells: Tensor, codes: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
            return shift.addcmul(scale, cells.addcmul(self.self_attention_gain.weight, read(cells + codes)))

        return as_map(
            in_pieces(modulate, *map(as_tokens, (features, position_codes(features), scale, shift))), features
        )
