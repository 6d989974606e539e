"""Box arithmetic that broadcasts, so that one function serves both matched pairs and all pairs."""

import torch
from torch import Tensor

MAX_LOG_GROWTH = 4.0


def to_corners(boxes: Tensor) -> Tensor:
    centres, sizes = boxes.chunk(2, -1)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def to_centres(corners: Tensor) -> Tensor:
    low, high = corners.chunk(2, -1)
    return torch.cat([(low + high) / 2, high - low], -1)


def overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of boxes given as corners."""
    (left, top, right, bottom), (other_left, other_top, other_right, other_bottom) = first.unbind(-1), second.unbind(-1)
    shared_width = right.minimum(other_right) - left.maximum(other_left)
    shared_height = bottom.minimum(other_bottom) - top.maximum(other_top)
    width, height, other_width, other_height = (
        right - left,
        bottom - top,
        other_right - other_left,
        other_bottom - other_top,
    )
    shared = shared_width.clamp(min=0) * shared_height.clamp(min=0)
    union = (width * height + other_width * other_height - shared).clamp(min=1e-12)
    hull = ((width + other_width - shared_width) * (height + other_height - shared_height)).clamp(min=1e-12)
    iou = shared / union
    return iou, iou - 1 + union / hull


def within_tolerance(boxes: Tensor, pred_boxes: Tensor, tolerances: Tensor) -> Tensor:
    """Boxes (centre and size) whose sides are known only up to a factor, at the size that is nearest the prediction."""
    (centres, sizes), factors = boxes.chunk(2, -1), tolerances[..., None]
    sizes = pred_boxes[..., 2:].clamp(sizes / factors, sizes * factors)
    return torch.cat([centres.expand_as(sizes), sizes], -1)


def apply_steps(corners: Tensor, steps: Tensor) -> Tensor:
    """Faster R-CNN's box code: shifts in units of the box's size, then logarithms of its growth."""
    (centres, sizes), (shifts, growths) = to_centres(corners).chunk(2, -1), steps.float().chunk(2, -1)
    return to_corners(torch.cat([centres + shifts * sizes, sizes * growths.clamp(max=MAX_LOG_GROWTH).exp()], -1))


def steps_between(corners: Tensor, goals: Tensor) -> Tensor:
    (centres, sizes), (goal_centres, goal_sizes) = (to_centres(boxes).chunk(2, -1) for boxes in (corners, goals))
    sizes = sizes.clamp(min=1e-3)
    return torch.cat([(goal_centres - centres) / sizes, (goal_sizes.clamp(min=1e-3) / sizes).log()], -1)
