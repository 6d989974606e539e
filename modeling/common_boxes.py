"""Box arithmetic that broadcasts, so that one function serves both matched pairs and all pairs."""

import torch
from torch import Tensor

MAX_LOG_SCALE = 4.0


def to_corners(boxes: Tensor) -> Tensor:
    centres, sizes = boxes.chunk(2, -1)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def to_centres(corners: Tensor) -> Tensor:
    low, high = corners.chunk(2, -1)
    return torch.cat([(low + high) / 2, high - low], -1)


def overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of boxes given as corners."""
    left, top, right, bottom = first.unbind(-1)
    other_left, other_top, other_right, other_bottom = second.unbind(-1)
    shared_width = right.minimum(other_right) - left.maximum(other_left)
    shared_height = bottom.minimum(other_bottom) - top.maximum(other_top)
    width, height = right - left, bottom - top
    other_width, other_height = other_right - other_left, other_bottom - other_top
    intersection = shared_width.clamp(min=0) * shared_height.clamp(min=0)
    union = (width * height + other_width * other_height - intersection).clamp(min=1e-12)
    hull = ((width + other_width - shared_width) * (height + other_height - shared_height)).clamp(min=1e-12)
    iou = intersection / union
    return iou, iou - 1 + union / hull


def within_tolerance(boxes: Tensor, pred_boxes: Tensor, tolerances: Tensor) -> Tensor:
    """Boxes (centre and size) whose sides are known only up to a factor, at the size that is nearest the prediction."""
    (centres, sizes), factors = boxes.chunk(2, -1), tolerances[..., None]
    sizes = pred_boxes[..., 2:].clamp(sizes / factors, sizes * factors)
    return torch.cat([centres.expand_as(sizes), sizes], -1)


def apply_deltas(corners: Tensor, deltas: Tensor) -> Tensor:
    """Faster R-CNN's box coding: shifts in units of the box's size, then logarithms of its change in scale."""
    centres, sizes = to_centres(corners).chunk(2, -1)
    shifts, log_scales = deltas.float().chunk(2, -1)
    return to_corners(torch.cat([centres + shifts * sizes, sizes * log_scales.clamp(max=MAX_LOG_SCALE).exp()], -1))


def deltas_between(corners: Tensor, gt_corners: Tensor) -> Tensor:
    centres, sizes = to_centres(corners).chunk(2, -1)
    gt_centres, gt_sizes = to_centres(gt_corners).chunk(2, -1)
    sizes = sizes.clamp(min=1e-3)
    return torch.cat([(gt_centres - centres) / sizes, (gt_sizes.clamp(min=1e-3) / sizes).log()], -1)
