"""Faster R-CNN's choice of training examples, for a whole batch at once. Boxes are corners in pixels."""

import torch
from torch import Tensor

from .common_boxes import overlaps
from .common_targets import Targets

PAIRS_AT_ONCE = 1 << 23  # bounds the memory in crowded images


@torch.no_grad()
def match_targets(boxes: Tensor, targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
    """For boxes (B, N, 4): the best IoU, its target's index, and whether no other box fits some target better."""
    best = boxes.new_zeros(boxes.shape[:2])
    gt_indices = torch.zeros_like(best, dtype=torch.long)
    is_closest = torch.zeros_like(best, dtype=torch.bool)
    mask, step = targets.mask, max(PAIRS_AT_ONCE // best.numel(), 1)
    for first in range(0, mask.shape[1], step):
        chunk = slice(first, first + step)
        iou = overlaps(targets.boxes[:, chunk, None], boxes[:, None])[0] * mask[:, chunk, None]  # B, M, N
        is_closest |= ((iou == iou.amax(2, keepdim=True)) & (iou > 0)).any(1)
        values, indices = iou.max(1)
        gt_indices = torch.where(values > best, indices + first, gt_indices)
        best = best.maximum(values)
    return best, gt_indices, is_closest


def sample(positive: Tensor, negative: Tensor, count: int, positive_share: float) -> tuple[Tensor, Tensor]:
    """Indices (B, count) of random examples, positives up to their share; and which indices are real examples."""
    noise = torch.rand(positive.shape, device=positive.device)
    quota = min(max(int(count * positive_share), 1), positive.shape[1])
    cutoff = (noise * positive).topk(quota).values[:, -1:]
    priority = torch.where(positive & (noise >= cutoff), 2.0, torch.where(negative, noise, -1.0))
    priority, indices = priority.topk(min(count, priority.shape[1]))
    return indices, priority >= 0
