"""RS-DINO's losses: classification against the text, L1 and GIoU, on every layer."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from .boxes import overlaps, to_corners
from .configuration_rs_dino import RSDinoConfig
from .denoising import Denoising
from .heads import Prediction
from .matching import match
from .targets import Targets

QUALITY_POWER = 1.5


def layer_losses(
    layers: Prediction, matches: Tensor, targets: Targets, config: RSDinoConfig, image_weights: Tensor
) -> dict[str, Tensor]:
    """Weighted losses per matched query, summed over layers that are stacked as (layers, B, Q, ...).

    A match learns its IoU as its score; easy background counts for little.
    """
    is_match, images = matches >= 0, torch.arange(len(image_weights), device=matches.device)[:, None]
    gt_labels, gt_boxes = (field[images, matches.clamp(min=0)] for field in (targets.labels, targets.boxes))
    pred_boxes = layers.boxes.where(is_match[..., None], gt_boxes)  # masked, as picking rows would wait for the GPU
    iou, giou = overlaps(to_corners(pred_boxes), to_corners(gt_boxes))

    logits = layers.logits.clamp(min=-1e4)  # labels that only pad the batch are -inf
    is_answer = is_match[..., None] & (gt_labels[..., None] == torch.arange(logits.shape[-1], device=logits.device))
    qualities = is_answer * iou.detach()[..., None] ** QUALITY_POWER
    weights = torch.where(is_answer, 1.0, logits.detach().sigmoid() ** QUALITY_POWER) * image_weights[:, None, None]
    box_weights = is_match * image_weights[:, None]
    counts = box_weights.sum((1, 2), keepdim=True).clamp(min=1)
    weights, box_weights = weights / counts[..., None], box_weights / counts
    return {
        "class": functional.binary_cross_entropy_with_logits(logits, qualities, weights, reduction="sum"),
        "l1": config.bbox_loss_coefficient * (box_weights * (pred_boxes - gt_boxes).abs().sum(-1)).sum(),
        "giou": config.giou_loss_coefficient * (box_weights * (1 - giou)).sum(),
    }


def detection_losses(
    proposals: Prediction,
    layers: Sequence[Prediction],
    denoising: Denoising | None,
    targets: Targets,
    config: RSDinoConfig,
) -> dict[str, Tensor]:
    """Named losses, each summed over the layers. The total is their sum."""
    slots = 0 if denoising is None else denoising.boxes.shape[1]
    stacked = [torch.stack(field) for field in zip(*layers, strict=True)]
    decoded = Prediction(*(field[:, :, slots:] for field in stacked))
    first, *others = match([proposals, *map(Prediction, *decoded)], targets, config)
    counts = targets.mask.sum(1).float()
    # One marina would otherwise outweigh the rest of its batch.
    weights = ((config.crowd_size or torch.inf) / counts).clamp(max=1)
    parts = {
        "proposal": (Prediction(*(field[None] for field in proposals)), first[None], weights),
        "decoder": (decoded, torch.stack(others), weights),
    }
    if denoising is not None:
        denoised = Prediction(*(field[:, :, :slots] for field in stacked))
        parts["denoising"] = (denoised, denoising.matches.expand(len(layers), -1, -1), counts.sign())
    return {
        f"{part}_{name}": loss
        for part, (predictions, matches, image_weights) in parts.items()
        for name, loss in layer_losses(predictions, matches, targets, config, image_weights).items()
    }
