"""CHAG's two attention layers (section 3.4, Figure 6). Its cascade is in fr_roi_heads.py."""

from torch import Tensor, cat, nn
from torch.nn import functional

from .common_layers import Attention, ConstantLinear, Learned, Linear, Memory, as_tokens
from .configuration_fr import FRGroundingConfig
from .fr_fusion import language_level
from .fr_maps import as_map, pooling_window, position_encoding
from .fr_sentence_encoder import SentenceFeatures

OBJECTNESS_HEADS = 4
POSITION_CHANNELS = 16


class ImageToTextAttention(nn.Module):
    """Before the RPN: every position attends to the sentence."""

    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__()
        self.text_projection = Linear(config.text_config.hidden_size, config.pyramid_dim)
        self.attention = Attention(config.pyramid_dim, config.attention_heads)
        self.gain = Learned(config.pyramid_dim, 1, 1, mean=0.05)

    def forward(self, levels: list[Tensor], sentences: SentenceFeatures) -> list[Tensor]:
        words = self.text_projection(sentences.rows)
        memory = self.attention.memory(words, words, sentences.mask[:, None, None])
        return [
            as_map(self.attend(as_tokens(level), as_tokens(position_encoding(level)), memory=memory), level)
            for level in levels
        ]

    def attend(self, tokens: Tensor, positions: Tensor, *, memory: Memory) -> Tensor:
        attended = self.attention.attend_to(tokens + positions, memory)
        return tokens.addcmul(self.gain.weight.flatten(), attended)  # tokens + gain * attended


class ObjectnessAttention(nn.Module):
    """Inside the RPN: four heads over each position's objectness logits and one language channel."""

    def __init__(self, config: FRGroundingConfig, anchor_count: int) -> None:
        super().__init__()
        width, self.key_grid = anchor_count + 1, config.key_grid
        self.language = nn.Conv2d(1 + config.text_rows, 1, 1)
        self.query, self.key, self.value = (Linear(width + POSITION_CHANNELS, width) for _ in range(3))
        self.out_proj = ConstantLinear(width, anchor_count)

    def forward(self, logits: list[Tensor], sentences: SentenceFeatures) -> list[Tensor]:
        language = self.language(sentences.maps)
        return [level + self._attend(cat([level, language_level(language, level.shape[2:])], 1)) for level in logits]

    def _attend(self, features: Tensor) -> Tensor:
        pooled = functional.max_pool2d(features, pooling_window(features, self.key_grid), ceil_mode=True)
        queries, keys = (
            as_tokens(cat([part, position_encoding(part, POSITION_CHANNELS).expand(len(part), -1, -1, -1)], 1))
            for part in (features, pooled)
        )
        depth = features.shape[1] // OBJECTNESS_HEADS
        heads = [
            # The fused attention kernels need a multiple of 8 channels; zeros change nothing.
            functional.pad(part.unflatten(-1, (OBJECTNESS_HEADS, depth)), (0, -depth % 8)).transpose(1, 2)
            for part in (self.query(queries), self.key(keys), self.value(keys))
        ]  # E, heads, N, 8
        attended = functional.scaled_dot_product_attention(heads[0], heads[1], heads[2], scale=depth**-0.5)
        return as_map(self.out_proj(attended[..., :depth].transpose(1, 2).flatten(2)), features)
