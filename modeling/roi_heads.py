"""The second stage: one RoI head, or CHAG's cascade of them (Eq. 18), and their losses (Eq. 19-20)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import roi_align

from .boxes import apply_steps, overlaps, steps_between
from .configuration_fr import FRGroundingConfig
from .layers import ConstantLinear, gather_rows
from .ranking import SentenceRanking, ranking_loss
from .rpn import Proposals, clip_to
from .sampling import nearest_targets, sample, target_mask
from .sentence_encoder import Sentences
from .targets import Targets

POOLED_SIDE = 7
POOLED_LEVELS = 4
POSITIVE_SHARE = 0.25
STEP_UNITS = (0.1, 0.1, 0.2, 0.2)


class Regions(NamedTuple):
    boxes: Tensor  # B, P, 4: corners in pixels
    mask: Tensor  # B, P
    logits: Tensor  # B, P, 1 + classes: background first; the mean over the stages
    preferences: Tensor | None  # B, P: how well each box's place and size suit the sentence


def pool_regions(levels: Sequence[Tensor], strides: Sequence[int], boxes: Tensor) -> Tensor:
    """(B * P, C * 49) features, each box from the level on which it is 7 to 14 cells wide."""
    images = torch.arange(len(boxes), device=boxes.device).repeat_interleave(boxes.shape[1])
    rois = torch.cat([images[:, None], boxes.flatten(0, 1)], 1)
    cells = (rois[:, 3:] - rois[:, 1:3]).prod(1).clamp(min=1).sqrt() / strides[0]
    homes = (cells / POOLED_SIDE).log2().floor().clamp(0, min(len(levels), POOLED_LEVELS) - 1)
    pooled = rois.new_zeros(len(rois), levels[0].shape[1] * POOLED_SIDE**2)
    for home, (level, stride) in enumerate(zip(levels[:POOLED_LEVELS], strides, strict=False)):
        rows = (homes == home).nonzero()[:, 0]
        pooled[rows] = roi_align(level, rois[rows], POOLED_SIDE, 1 / stride, sampling_ratio=1, aligned=True).flatten(1)
    return pooled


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

    def forward(self, pooled: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each region's features, class logits and box steps."""
        hidden = self.trunk(pooled.flatten(0, 1).to(self.classifier.weight)).unflatten(0, pooled.shape[:2])
        return hidden, self.classifier(hidden).float(), self.regressor(hidden).float()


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
        sentences: Sentences | None = None,
    ) -> tuple[Regions, dict[str, Tensor]]:
        boxes, mask = self._sample(proposals, targets) if targets is not None and self.training else proposals
        levels = [level.float().contiguous() for level in levels[:POOLED_LEVELS]]
        wishes = self.ranking(sentences) if self.ranking else None
        stage_logits, losses = [], {}
        for number, (stage, least_iou) in enumerate(zip(self.stages, self.ious, strict=True), 1):
            pooled = pool_regions(levels, self.config.feature_strides, boxes)
            hidden, logits, steps = stage(pooled.unflatten(0, mask.shape))
            if wishes is not None:
                logits = logits + functional.pad(wishes.appearance_logits(hidden)[..., None], (1, 0))
            # Later stages correct less, so they count in finer steps.
            units = boxes.new_tensor(STEP_UNITS) / number
            moved = apply_steps(boxes, steps * units)
            refined = clip_to(moved.detach().nan_to_num(), size)
            preferences = None if wishes is None else wishes.preferences(refined, size)
            if targets is not None:
                iou, owners, _ = nearest_targets(boxes, targets)
                positive, gt_boxes = mask & (iou >= least_iou), gather_rows(targets.boxes, owners)
                gt_classes = (targets.labels.gather(1, owners) + 1) * positive
                errors = (steps - steps_between(boxes, gt_boxes) / units)[positive].abs().mean(-1)
                giou, count = overlaps(moved[positive], gt_boxes[positive])[1], positive.sum().clamp(min=1)
                losses[f"stage{number}_class"] = functional.cross_entropy(logits[mask], gt_classes[mask])
                losses[f"stage{number}_box"] = errors.sum() / count
                losses[f"stage{number}_giou"] = self.config.giou_weight * (1 - giou).sum() / count
                if preferences is not None:
                    losses[f"stage{number}_rank"] = ranking_loss(logits, preferences, positive, mask)
            stage_logits.append(logits)
            boxes = refined
        return Regions(boxes, mask, torch.stack(stage_logits).mean(0), preferences), losses

    def _sample(self, proposals: Proposals, targets: Targets) -> Proposals:
        boxes, mask = (
            torch.cat([proposals.boxes, targets.boxes], 1),
            torch.cat([proposals.mask, target_mask(targets)], 1),
        )
        positive = nearest_targets(boxes, targets)[0] >= self.ious[0]
        rows, used = sample(mask & positive, mask & ~positive, self.config.roi_samples, POSITIVE_SHARE)
        return Proposals(gather_rows(boxes, rows), used)
