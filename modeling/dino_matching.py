"""The Hungarian matcher: which prediction learns which labelled box."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from .common_boxes import overlaps, to_corners
from .common_targets import Targets
from .configuration_rs_dino import RSDinoConfig
from .dino_heads import Prediction

NEIGHBOUR_IOU = 0.3
BOXES_AT_ONCE = 128  # bounds the temporaries in crowded images


class Assignment(NamedTuple):
    """Indices of targets, or -1."""

    matches: Tensor  # B, Q: the box that a prediction learns
    neighbours: Tensor  # B, Q: the box that it lies on


@torch.no_grad()
def match(predictions: Sequence[Prediction], targets: Targets, config: RSDinoConfig) -> list[Assignment]:
    """One assignment for each layer. All layers of an image share one copy to the host."""
    sizes = [prediction.boxes.shape[1] for prediction in predictions]
    logits, boxes = (torch.cat(field, 1) for field in zip(*predictions, strict=True))
    matches, neighbours = np.full((2, *boxes.shape[:2]), -1)
    for row, count in enumerate(targets.counts):
        if not count:
            continue
        chunks = [
            _costs_and_ious(logits[row], boxes[row], gt_labels, gt_boxes, config)
            for gt_labels, gt_boxes in zip(
                targets.labels[row, :count].split(BOXES_AT_ONCE),
                targets.boxes[row, :count].split(BOXES_AT_ONCE),
                strict=True,
            )
        ]
        costs, iou = (torch.cat(field).cpu().numpy() for field in zip(*chunks, strict=True))
        neighbours[row] = np.where(iou.max(0) >= NEIGHBOUR_IOU, iou.argmax(0), -1)
        close = iou >= config.extra_match_iou
        for end, size in zip(np.cumsum(sizes), sizes, strict=True):
            layer = slice(end - size, end)
            matches[row, layer] = _hungarian(costs[:, layer], close[:, layer], config.extra_matches)
    both = torch.from_numpy(np.stack([matches, neighbours])).to(boxes.device)
    return [Assignment(*layer) for layer in both.split(sizes, 2)]


def _costs_and_ious(
    logits: Tensor, boxes: Tensor, gt_labels: Tensor, gt_boxes: Tensor, config: RSDinoConfig
) -> tuple[Tensor, Tensor]:
    """Costs and IoUs, each (targets, queries)."""
    scores = logits.sigmoid()
    focal = 0.25 * (1 - scores) ** 2 * functional.softplus(-logits) - 0.75 * scores**2 * functional.softplus(logits)
    iou, giou = overlaps(to_corners(gt_boxes)[:, None], to_corners(boxes)[None])
    costs = (
        config.class_cost * focal.T[gt_labels]
        + config.bbox_loss_coefficient * (gt_boxes.T[:, :, None] - boxes.T.contiguous()[:, None]).abs().sum(0)
        - config.giou_loss_coefficient * giou
    )
    # A diverged model should surface as a non-finite loss, not as an error inside the solver.
    return costs.nan_to_num(1e6, 1e6, -1e6), iou


def _hungarian(costs: np.ndarray, close: np.ndarray, extra_matches: int) -> np.ndarray:
    """One query for each target at the least total cost, then up to `extra_matches` spare ones that fit it well."""
    matches = np.full(costs.shape[1], -1)
    targets, queries = linear_sum_assignment(costs)
    matches[queries] = targets
    if extra_matches:
        spare = np.flatnonzero((matches < 0) & close.any(0))
        owners = np.where(close[:, spare], costs[:, spare], np.inf).argmin(0)
        order = np.lexsort((costs[owners, spare], owners))
        spare, owners = spare[order], owners[order]
        kept = np.arange(len(owners)) - np.searchsorted(owners, owners) < extra_matches
        matches[spare[kept]] = owners[kept]
    return matches
