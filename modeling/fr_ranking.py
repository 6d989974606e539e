"""`rank_by_sentence`, our addition for short training runs: the RoI heads compare each box with the sentence.

In the paper the words reach a box's score only through the fused maps. Here "leftmost" can also be learnt as a slope
over the boxes' positions, by a loss that makes the boxes of one expression compete.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .common_boxes import to_centres
from .common_constants import extent_of
from .common_layers import ConstantLinear, Linear
from .configuration_fr import FRGroundingConfig
from .fr_sentence_encoder import SentenceFeatures

GEOMETRY_TERMS = 5
GEOMETRY_GAIN = 4.0


class RankingWeights(NamedTuple):
    """Two linear classifiers, whose weights are predicted from the sentence."""

    appearance: Tensor  # E, roi_dim
    geometry: Tensor  # E, GEOMETRY_TERMS

    def appearance_logits(self, features: Tensor) -> Tensor:
        return (features * self.appearance[:, None]).float().sum(-1) * features.shape[-1] ** -0.5

    def geometry_logits(self, boxes: Tensor, size: Sequence[int]) -> Tensor:
        centres, sides = (to_centres(boxes) / extent_of(size, boxes.device)).chunk(2, -1)
        positions = 2 * centres - 1
        terms = torch.cat([positions, positions.square(), sides.clamp(min=1e-3).log().mean(-1, keepdim=True)], -1)
        return GEOMETRY_GAIN * (terms * self.geometry.float()[:, None]).sum(-1)


class SentenceRanking(nn.Module):
    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__()
        width = config.roi_dim
        self.words = nn.Sequential(Linear(config.text_config.hidden_size, width), nn.ReLU())
        self.sentence = nn.Sequential(nn.LayerNorm(2 * width), Linear(2 * width, width), nn.ReLU())
        self.appearance = ConstantLinear(width, width)
        self.geometry = ConstantLinear(width, GEOMETRY_TERMS)

    def forward(self, sentences: SentenceFeatures) -> RankingWeights:
        words = self.words(sentences.rows) * sentences.mask[..., None]
        sentence = self.sentence(torch.cat([words.amax(1), words.sum(1) / sentences.mask.sum(1, keepdim=True)], -1))
        return RankingWeights(self.appearance(sentence), self.geometry(sentence))


def log_ranks(logits: Tensor, geometry_logits: Tensor | None, mask: Tensor) -> Tensor:
    """What the boxes of one expression are sorted by."""
    ranks = logits.log_softmax(-1)[..., 1]
    return (ranks if geometry_logits is None else ranks + geometry_logits).masked_fill(~mask, -1e4)


def ranking_loss(logits: Tensor, geometry_logits: Tensor, positive: Tensor, mask: Tensor) -> Tensor:
    ranks = log_ranks(logits, geometry_logits, mask)
    has_answer = positive.any(1)
    losses = ranks.logsumexp(1) - ranks.masked_fill(~positive, -1e4).logsumexp(1)
    return losses[has_answer].sum() / has_answer.sum().clamp(min=1)
