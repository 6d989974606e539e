"""Language-guided query selection (section 3.4)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .common_layers import Learned, Linear, gather_rows
from .configuration_rs_dino import RSDinoConfig
from .dino_dense_proposals import is_duplicate
from .dino_geometry import Geometry
from .dino_heads import BoxHead, ClassHead, Prediction
from .dino_text_encoder import TextFeatures

DUPLICATE_PENALTY = 100.0  # in logits: duplicates come last


class Queries(NamedTuple):
    """The decoder's input, in the order of `grid_order`."""

    content: Tensor  # B, Q, D
    boxes: Tensor  # B, Q, 4
    ranks: Tensor  # B, Q: 0 for the best proposal


def grid_columns(count: int) -> int:
    return math.isqrt(count - 1) + 1


def grid_order(cells: Tensor) -> Tensor:
    """The order that lays points (B, Q, 2) row by row on a near-square grid, with neighbours next to each other.

    The points are distinct whole numbers, so neither rounding nor their incoming order can change the result.
    """
    x, y = cells.unbind(-1)
    rows = (y * 2**20 + x).argsort(1).argsort(1) // grid_columns(cells.shape[1])
    return (rows * 2**40 + x * 2**20 + y).argsort(1)


class QuerySelection(nn.Module):
    """Eq. 3: the image tokens that best match the text become the decoder's anchors."""

    def __init__(self, config: RSDinoConfig) -> None:
        super().__init__()
        self.config = config
        self.projection = Linear(config.d_model, config.d_model)
        self.norm = nn.LayerNorm(config.d_model, config.layer_norm_eps)
        self.class_head = ClassHead(config)
        self.box_head = BoxHead(config.d_model)
        if config.content_queries == "learned":
            self.content = Learned(config.num_learned_queries or config.num_queries, config.d_model, std=1.0)

    def forward(
        self, tokens: Tensor, text: TextFeatures, geometry: Geometry, with_proposals: bool
    ) -> tuple[Queries, Prediction | None]:
        """Also returns every token's proposal if asked, for the loss."""
        anchors, is_valid = geometry.anchors()
        features = self.norm(self.projection(tokens * is_valid))
        anchors = anchors.expand(len(tokens), -1, -1)

        def propose(features: Tensor, anchors: Tensor, is_valid: Tensor) -> Tensor:
            return torch.where(is_valid, geometry.refine(anchors, self.box_head(features)), 1.0)

        proposals = None
        if with_proposals or self.config.dense_proposals:
            proposals = Prediction(self.class_head(features, text), propose(features, anchors, is_valid))
        with torch.no_grad():
            if proposals is not None and self.config.dense_proposals:
                scores = proposals.logits.amax(-1)
                scores = scores - DUPLICATE_PENALTY * is_duplicate(scores, proposals.boxes, geometry.shapes)
            else:
                scores = self.class_head.token_logits(features, text).amax(-1)  # Eq. 3: max(F_v F_lᵀ)
            count = (self.training and self.config.num_training_queries) or self.config.num_queries
            best = scores.topk(min(count, tokens.shape[1])).indices  # Eq. 3: Top N_q
            ranks = grid_order(geometry.grid.cells[best])
            chosen = best.gather(1, ranks)  # B, Q
            boxes = propose(gather_rows(features, chosen), gather_rows(anchors, chosen), is_valid[chosen])
        if self.config.content_queries == "learned":
            content = nn.functional.embedding(ranks % len(self.content.weight), self.content.weight)
        else:
            content = gather_rows(features, chosen)
        return Queries(content, boxes, ranks), proposals
