"""The box and class heads, and what they predict."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .common_layers import ConstantLinear, Learned, Linear, gather_rows
from .configuration_rs_dino import RSDinoConfig
from .dino_text_encoder import TextFeatures

PRIOR_LOGIT = -4.6  # a probability of 1%


class Prediction(NamedTuple):
    logits: Tensor  # B, Q, L: one for each label, the mean over its tokens
    boxes: Tensor  # B, Q, 4


class BoxHead(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(Linear(width, width), nn.ReLU(), Linear(width, width), nn.ReLU(), ConstantLinear(width, 4))


class ClassHead(nn.Module):
    """Scores are dot products with the text, so there is no fixed list of classes."""

    def __init__(self, config: RSDinoConfig) -> None:
        super().__init__()
        self.scale = config.d_model**-0.5 if config.scale_logits else 1.0
        self.by_phrase = config.standalone_phrases
        self.bias = Learned(1, mean=PRIOR_LOGIT)

    def _score(self, queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
        logits = (queries @ keys.transpose(1, 2)).float() * self.scale + self.bias.weight
        return logits.masked_fill(~mask[:, None], -torch.inf)

    def token_logits(self, queries: Tensor, text: TextFeatures) -> Tensor:
        if not self.by_phrase:
            return self._score(queries, text.tokens, text.mask)
        # A standalone phrase is one unit of meaning: each of its tokens gets its score, and separators get none.
        return self._score(queries, gather_rows(label_features(text), text.label_ids.clamp(min=0)), text.label_ids >= 0)

    def forward(self, queries: Tensor, text: TextFeatures) -> Tensor:
        return self._score(queries, label_features(text), text.label_mask)


def label_features(text: TextFeatures) -> Tensor:
    return text.label_weights.to(text.tokens) @ text.tokens  # B, L, D
