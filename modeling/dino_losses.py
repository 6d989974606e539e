"""RS-DINO's losses: classification against the text, L1 and GIoU, on every layer."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from .common_boxes import overlaps, to_corners, within_tolerance
from .common_constants import extent_of, floats
from .common_targets import Targets
from .configuration_rs_dino import RSDinoConfig
from .dino_denoising import Denoising
from .dino_dense_proposals import assign_densely
from .dino_geometry import Geometry
from .dino_heads import Prediction
from .dino_matching import Assignment, match

QUALITY_POWER = 1.5


def detection_losses(
    proposals: Prediction,
    layers: Sequence[Prediction],
    denoising: Denoising | None,
    targets: Targets,
    geometry: Geometry,
    config: RSDinoConfig,
) -> dict[str, Tensor]:
    """Named losses, each summed over the layers. The total is their sum."""
    slots = 0 if denoising is None else denoising.boxes.shape[1]
    decoded = [Prediction(logits[:, slots:], boxes[:, slots:]) for logits, boxes in layers]
    if config.dense_proposals:
        assignments = [assign_densely(proposals, targets, geometry.grid), *match(decoded, targets, config)]
    else:
        assignments = match([proposals, *decoded], targets, config)

    # One marina would otherwise outweigh the rest of its batch.
    label_weights = ((config.crowd_size or torch.inf) / (targets.class_targets > 0).sum(1)).clamp(max=1)  # B, L
    parts = {
        "proposal": ([proposals], assignments[:1], label_weights),
        "decoder": (decoded, assignments[1:], label_weights),
    }
    if denoising is not None:
        denoised = [Prediction(logits[:, :slots], boxes[:, :slots]) for logits, boxes in layers]
        has_boxes = targets.mask.any(1, keepdim=True).expand_as(label_weights).float()
        parts["denoising"] = (denoised, [Assignment(denoising.matches, denoising.matches)] * len(layers), has_boxes)

    device = label_weights.device
    margin = floats((-config.score_margin,) * 2 + (config.score_margin,) * 2, device) / extent_of(geometry.size, device)
    losses = {}
    for part, (predictions, assigned, weights) in parts.items():
        stacked = Prediction(*map(torch.stack, zip(*predictions, strict=True)))
        assignment = Assignment(*map(torch.stack, zip(*assigned, strict=True)))
        class_loss, l1, giou = layer_losses(stacked, assignment, targets, weights, margin)
        losses[f"{part}_class"] = class_loss
        losses[f"{part}_l1"] = config.bbox_loss_coefficient * l1
        losses[f"{part}_giou"] = config.giou_loss_coefficient * giou
    return losses


def layer_losses(
    layers: Prediction, assignment: Assignment, targets: Targets, label_weights: Tensor, margin: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The class, L1 and GIoU losses per matched query, summed over layers that are stacked as (layers, B, Q, ...).

    A match learns its IoU as its score; easy background counts for little. For the score, both boxes first grow by
    `margin`, so that a pixel's error on a tiny object does not pass for doubt.
    """
    is_match = assignment.matches >= 0
    images = torch.arange(len(label_weights), device=margin.device)[:, None]
    gt_indices = assignment.matches.where(is_match, assignment.neighbours)
    rows = (images, gt_indices.clamp(min=0))
    pred_boxes = layers.boxes.where(is_match[..., None], targets.boxes[rows])  # picking rows would wait for the GPU
    gt_boxes = within_tolerance(targets.boxes[rows], pred_boxes.detach(), targets.size_tolerances[rows])
    pred_corners, gt_corners = to_corners(pred_boxes), to_corners(gt_boxes)
    _, giou = overlaps(pred_corners, gt_corners)
    quality, _ = overlaps(pred_corners.detach() + margin, gt_corners + margin)

    logits = layers.logits.clamp(min=-1e4)  # labels that only pad the batch are -inf
    class_targets = targets.class_targets[rows]  # layers, B, Q, L
    is_positive = is_match[..., None] & (class_targets > 0)
    # On a labelled box its own labels say what is known. Elsewhere the regions do.
    known = torch.where(
        gt_indices[..., None] >= 0, class_targets >= 0, _background_weights(layers.boxes.detach(), targets)
    )
    weights = torch.where(is_positive, 1.0, known * logits.detach().sigmoid() ** QUALITY_POWER) * label_weights[:, None]
    box_weights = is_match * label_weights[images, targets.labels[rows]]
    counts = box_weights.sum((1, 2), keepdim=True).clamp(min=1)
    weights, box_weights = weights / counts[..., None], box_weights / counts
    soft_targets = is_positive * quality[..., None] ** QUALITY_POWER
    return (
        functional.binary_cross_entropy_with_logits(logits, soft_targets, weights, reduction="sum"),
        (box_weights * (pred_boxes - gt_boxes).abs().sum(-1)).sum(),
        (box_weights * (1 - giou)).sum(),
    )


def _background_weights(boxes: Tensor, targets: Targets) -> Tensor:
    """(layers, B, Q, L): the product of the weights of the regions that hold each box's centre."""
    left, top, right, bottom, largest_side = targets.ignore_regions[:, None].unbind(-1)  # B, 1, K
    x, y = boxes[..., :2, None].clamp(0, 1 - 1e-6).unbind(-2)  # layers, B, Q, 1
    sides = boxes[..., 2:].prod(-1, keepdim=True).sqrt()
    applies = (x >= left) & (x < right) & (y >= top) & (y < bottom) & (sides < largest_side)
    with torch.autocast(boxes.device.type, enabled=False):
        logarithms = applies.float() @ targets.ignore_weights.clamp(min=1e-30).log()
    return logarithms.exp().masked_fill(logarithms < -60, 0)
