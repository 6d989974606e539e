"""`fr_rpn.padded_nms` in Triton: a whole batch at once, with no count returned to the host."""

from __future__ import annotations

import torch
from torch import Tensor

from .kernel_base import jit, launch, operator, tl, triton

MOST_CANDIDATES = 8192  # more do not fit in one program's registers


@jit
def _nms(
    boxes: tl.tensor,
    kept: tl.tensor,
    candidate_count: tl.tensor,
    count: tl.tensor,
    iou_threshold: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """One program holds all of an image's boxes, and keeps one in each round."""
    image, row = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    boxes += image * candidate_count * 4
    is_left = row < candidate_count
    left, top = tl.load(boxes + 4 * row, is_left, 0.0), tl.load(boxes + 4 * row + 1, is_left, 0.0)
    right, bottom = tl.load(boxes + 4 * row + 2, is_left, 0.0), tl.load(boxes + 4 * row + 3, is_left, 0.0)
    areas = (right - left) * (bottom - top)
    for slot in range(count):
        best = tl.min(tl.where(is_left, row, BLOCK), 0)
        tl.store(kept + image * count + slot, tl.where(best < BLOCK, best, -1))
        box = boxes + 4 * tl.minimum(best, candidate_count - 1)
        best_left, best_top = tl.load(box), tl.load(box + 1)
        best_right, best_bottom = tl.load(box + 2), tl.load(box + 3)
        shared = tl.maximum(tl.minimum(right, best_right) - tl.maximum(left, best_left), 0.0)
        shared *= tl.maximum(tl.minimum(bottom, best_bottom) - tl.maximum(top, best_top), 0.0)
        union = areas + (best_right - best_left) * (best_bottom - best_top) - shared
        is_left = is_left & (row > best) & (shared <= iou_threshold * union)


def _empty_rows(boxes: Tensor, count: int, iou_threshold: float) -> Tensor:
    return boxes.new_empty(len(boxes), count, dtype=torch.long)


@operator
def fused_nms(boxes: Tensor, count: int, iou_threshold: float) -> Tensor:
    kept, block = _empty_rows(boxes, count, iou_threshold), triton.next_power_of_2(boxes.shape[1])
    warps = min(max(block // 256, 1), 16)
    launch(_nms, (len(boxes),), boxes.contiguous(), kept, boxes.shape[1], count, iou_threshold, block, num_warps=warps)
    return kept


fused_nms.register_fake(_empty_rows)
