"""The second stage: one RoI head, or CHAG's cascade of them (Eq. 18), and their losses (Eq. 19-20)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .common_bilinear import level_layout, read_bilinear
from .common_boxes import apply_deltas, deltas_between, overlaps
from .common_constants import floats
from .common_layers import ConstantLinear, as_tokens, gather_rows
from .common_targets import Targets
from .configuration_fr import FRGroundingConfig
from .fr_ranking import SentenceRanking, ranking_loss
from .fr_rpn import Proposals, clip_to
from .fr_sampling import match_targets, sample
from .fr_sentence_encoder import SentenceFeatures

POOLED_SIDE = 7
POOLED_LEVELS = 4
POSITIVE_SHARE = 0.25
DELTA_STDS = (0.1, 0.1, 0.2, 0.2)


class RoIOutput(NamedTuple):
    boxes: Tensor  # B, P, 4: corners in pixels
    mask: Tensor  # B, P
    logits: Tensor  # B, P, 1 + classes: background first; the mean over the stages
    geometry_logits: Tensor | None  # B, P: how well each box's position and size suit the sentence


def multiscale_roi_align(
    tokens: Tensor, shapes: tuple[tuple[int, ...], ...], finest_stride: int, boxes: Tensor
) -> Tensor:
    """RoIAlign on a pyramid (B, N, C), each box from the level on which it is 7 to 14 cells wide: B, P, C * 49."""
    (batch, count, channels), device = tokens.shape, tokens.device
    low, high = (boxes / finest_stride).chunk(2, -1)
    bin_sides = ((high - low).prod(-1).sqrt() / POOLED_SIDE).nan_to_num()
    box_levels = bin_sides.clamp(1, 2 ** (len(shapes) - 1)).log2().floor()
    heights, widths, starts = level_layout(shapes, device)[box_levels.long()].unbind(-1)  # B, P
    starts = starts + count * torch.arange(batch, dtype=starts.dtype, device=device)[:, None]
    bins = (torch.arange(POOLED_SIDE, device=device) + 0.5) / POOLED_SIDE
    points = (low[..., None] + (high - low)[..., None] * bins) / 2 ** box_levels[..., None, None] - 0.5
    x, y = points.clamp(min=0).minimum(torch.stack([widths, heights], -1)[..., None] - 1).unbind(2)  # B, P, 7
    layout = torch.stack([heights, widths, starts])[..., None, None]
    pooled = read_bilinear(tokens.flatten(0, 1), x[..., None, :], y[..., None], 1.0, layout, points=1)
    return pooled.view(batch, -1, POOLED_SIDE**2, channels).transpose(2, 3).flatten(2)


class RoIHead(nn.Module):
    def __init__(self, config: FRGroundingConfig, class_count: int) -> None:
        super().__init__()
        width = config.roi_dim
        self.trunk = nn.Sequential(
            *(nn.Linear(config.pyramid_dim * POOLED_SIDE**2, width, bias=False), nn.BatchNorm1d(width), nn.ReLU()),
            *(nn.Linear(width, width, bias=False), nn.BatchNorm1d(width), nn.ReLU()),
        )
        self.classifier = nn.Linear(width, 1 + class_count)
        self.regressor = ConstantLinear(width, 4)

    def forward(self, pool: Callable[[Tensor], Tensor], boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each region's features, class logits and box deltas."""
        hidden = self.extract(boxes, pool=pool)
        return hidden, self.classifier(hidden).float(), self.regressor(hidden).float()

    def extract(self, boxes: Tensor, *, pool: Callable[[Tensor], Tensor]) -> Tensor:
        pooled = pool(boxes).flatten(0, 1).to(self.classifier.weight)  # B * P, C * 49
        return self.trunk(pooled).unflatten(0, boxes.shape[:2])  # B, P, roi_dim


class RoIHeads(nn.Module):
    def __init__(self, config: FRGroundingConfig, class_count: int, ious: Sequence[float], ranks: bool = False) -> None:
        super().__init__()
        self.config, self.ious = config, ious
        self.stages = nn.ModuleList(RoIHead(config, class_count) for _ in ious)
        self.ranking = SentenceRanking(config) if ranks else None

    def forward(
        self,
        levels: list[Tensor],
        proposals: Proposals,
        size: Sequence[int],
        targets: Targets | None = None,
        sentences: SentenceFeatures | None = None,
    ) -> tuple[RoIOutput, dict[str, Tensor]]:
        boxes, mask = self._sample(proposals, targets) if targets is not None and self.training else proposals
        tokens = torch.cat([as_tokens(level) for level in levels[:POOLED_LEVELS]], 1)
        shapes = tuple(tuple(level.shape[2:]) for level in levels[:POOLED_LEVELS])
        pool = partial(multiscale_roi_align, tokens, shapes, self.config.feature_strides[0])
        ranking = self.ranking(sentences) if self.ranking else None
        stage_logits, losses = [], {}
        for number, (stage, iou_threshold) in enumerate(zip(self.stages, self.ious, strict=True), 1):
            hidden, logits, deltas = stage(pool, boxes)
            if ranking is not None:
                logits = logits + functional.pad(ranking.appearance_logits(hidden)[..., None], (1, 0))
            # Later stages correct less, so their deltas are in finer units.
            stds = floats(DELTA_STDS, boxes.device) / number
            pred_boxes = apply_deltas(boxes, deltas * stds)  # Eq. 18
            refined = clip_to(pred_boxes.detach().nan_to_num(), size)
            geometry_logits = None if ranking is None else ranking.geometry_logits(refined, size)
            if targets is not None:  # the last two terms of Eq. 19, and the GIoU term of Eq. 20
                iou, gt_indices, _ = match_targets(boxes, targets)
                positive = mask & (iou >= iou_threshold)
                gt_boxes = gather_rows(targets.boxes, gt_indices)
                gt_classes = (targets.labels.gather(1, gt_indices) + 1) * positive
                errors = (deltas - deltas_between(boxes, gt_boxes) / stds)[positive].abs().mean(-1)
                giou = overlaps(pred_boxes[positive], gt_boxes[positive])[1]
                count = positive.sum().clamp(min=1)
                losses[f"stage{number}_class"] = functional.cross_entropy(logits[mask], gt_classes[mask])
                losses[f"stage{number}_box"] = errors.sum() / count
                losses[f"stage{number}_giou"] = self.config.giou_weight * (1 - giou).sum() / count
                if geometry_logits is not None:
                    losses[f"stage{number}_rank"] = ranking_loss(logits, geometry_logits, positive, mask)
            stage_logits.append(logits)
            boxes = refined
        return RoIOutput(boxes, mask, torch.stack(stage_logits).mean(0), geometry_logits), losses

    def _sample(self, proposals: Proposals, targets: Targets) -> Proposals:
        boxes = torch.cat([proposals.boxes, targets.boxes], 1)
        mask = torch.cat([proposals.mask, targets.mask], 1)
        positive = match_targets(boxes, targets)[0] >= self.ious[0]
        rows, is_sampled = sample(mask & positive, mask & ~positive, self.config.roi_samples, POSITIVE_SHARE)
        return Proposals(gather_rows(boxes, rows), is_sampled)
