"""Box arithmetic that broadcasts, so that one function serves both matched pairs and all pairs."""

import torch
from torch import Tensor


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
    width, height, other_width, other_height = right - left, bottom - top, other_right - other_left, other_bottom - other_top
    shared = shared_width.clamp(min=0) * shared_height.clamp(min=0)
    union = (width * height + other_width * other_height - shared).clamp(min=1e-12)
    hull = ((width + other_width - shared_width) * (height + other_height - shared_height)).clamp(min=1e-12)
    iou = shared / union
    return iou, iou - 1 + union / hull
