"""Contrastive denoising (Zhang et al., 2022), in a fixed number of slots whatever the number of boxes."""

from typing import NamedTuple

import torch
from torch import Tensor

from .common_boxes import to_centres, to_corners
from .common_layers import gather_rows
from .common_targets import Targets
from .dino_heads import label_features
from .dino_text_encoder import TextFeatures

LABEL_NOISE = 0.5


class Denoising(NamedTuple):
    """The first half of the slots are boxes to recover; the second half are moved so far that they must be refused."""

    content: Tensor  # B, S, D
    boxes: Tensor  # B, S, 4
    matches: Tensor  # B, S: the target to recover, or -1
    mask: Tensor  # B, 1, S + Q, S + Q: who may attend to whom


def make_denoising(targets: Targets, text: TextFeatures, pairs: int, query_count: int) -> Denoising:
    (batch, capacity), device = targets.labels.shape, targets.labels.device
    counts = targets.mask.sum(1, keepdim=True)
    slots = torch.arange(pairs, device=device).repeat(2)
    is_negative = torch.arange(2 * pairs, device=device) >= pairs
    shuffled = (torch.rand(batch, capacity, device=device) + ~targets.mask).argsort(1)
    sources = shuffled.gather(1, slots % counts.clamp(min=1))

    boxes = gather_rows(targets.boxes, sources)
    distances = torch.rand_like(boxes) + is_negative[:, None]
    signs = torch.randint_like(boxes, 2) * 2 - 1
    corners = (to_corners(boxes) + signs * distances * boxes[..., 2:].repeat(1, 1, 2) / 2).clamp(0, 1)
    noisy = to_centres(corners)
    noisy[..., 2:] = noisy[..., 2:].abs().clamp(min=1e-3)

    random_labels = torch.multinomial(text.label_mask.float(), 2 * pairs, replacement=True)
    is_swapped = torch.rand(batch, 2 * pairs, device=device) < LABEL_NOISE
    labels = torch.where(is_swapped, random_labels, targets.labels.gather(1, sources))

    # A group holds each box once. Everyone sees the ordinary queries (group -1); only a group sees itself.
    groups = torch.cat([slots // counts.clamp(min=1), sources.new_full((batch, query_count), -1)], 1)
    mask = (groups[:, :, None] == groups[:, None, :]) | (groups[:, None, :] < 0)
    matches = sources.masked_fill(is_negative | (counts == 0), -1)
    return Denoising(gather_rows(label_features(text), labels), noisy, matches, mask[:, None])
