"""RS-DINO's losses: classification against the text, L1 and GIoU, on every layer."""

from collections import defaultdict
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
    prediction: Prediction, matches: Tensor, targets: Targets, config: RSDinoConfig, image_weights: Tensor
) -> dict[str, Tensor]:
    """Weighted losses per matched query. A match learns its IoU as its score; easy background counts for little."""
    images, queries = (matches >= 0).nonzero(as_tuple=True)
    gt_labels, gt_boxes = (field[images, matches[images, queries]] for field in (targets.labels, targets.boxes))
    pred_boxes = prediction.boxes[images, queries]
    iou, giou = overlaps(to_corners(pred_boxes), to_corners(gt_boxes))

    logits = prediction.logits.clamp(min=-1e4)  # labels that only pad the batch are -inf
    qualities, weights = torch.zeros_like(logits), logits.detach().sigmoid() ** QUALITY_POWER
    qualities[images, queries, gt_labels] = iou.detach() ** QUALITY_POWER
    weights[images, queries, gt_labels] = 1.0
    weights, box_weights = weights * image_weights[:, None, None], image_weights[images]
    count = box_weights.sum().clamp(min=1)
    return {
        "class": functional.binary_cross_entropy_with_logits(logits, qualities, weights, reduction="sum") / count,
        "l1": config.bbox_loss_coefficient * (box_weights * (pred_boxes - gt_boxes).abs().sum(-1)).sum() / count,
        "giou": config.giou_loss_coefficient * (box_weights * (1 - giou)).sum() / count,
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
    matched = [proposals, *(Prediction(layer.logits[:, slots:], layer.boxes[:, slots:]) for layer in layers)]
    # One marina would otherwise outweigh the rest of its batch.
    counts = proposals.boxes.new_tensor(targets.counts)
    weights = ((config.crowd_size or torch.inf) / counts).clamp(max=1)
    parts = [
        ("decoder" if depth else "proposal", layer_losses(prediction, matches, targets, config, weights))
        for depth, (prediction, matches) in enumerate(zip(matched, match(matched, targets, config), strict=True))
    ]
    if denoising is not None:
        for layer in layers:
            denoised = Prediction(layer.logits[:, :slots], layer.boxes[:, :slots])
            parts.append(("denoising", layer_losses(denoised, denoising.matches, targets, config, counts.sign())))
    totals: dict[str, Tensor] = defaultdict(lambda: proposals.boxes.new_zeros(()))
    for part, losses in parts:
        for name, loss in losses.items():
            totals[f"{part}_{name}"] = totals[f"{part}_{name}"] + loss
    return dict(totals)
