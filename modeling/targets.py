"""A batch's labelled boxes, padded to one length."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Labels = Sequence[Mapping[str, Tensor]]


class Targets(NamedTuple):
    labels: Tensor  # B, M: places in each image's own prompt
    boxes: Tensor  # B, M, 4
    mask: Tensor  # B, M: false on padding
    counts: list[int]


def pad_targets(labels: Labels, label_counts: Tensor) -> Targets:
    """`label_counts` (B or 1) is the number of labels in each image's prompt."""
    counts, device = [len(image["class_labels"]) for image in labels], label_counts.device
    mask = (torch.arange(max(*counts, 1)) < torch.tensor(counts)[:, None]).to(device, non_blocking=True)
    classes, boxes = mask.new_zeros(mask.shape, dtype=torch.long), torch.full((*mask.shape, 4), 0.5, device=device)
    for row, (image, count) in enumerate(zip(labels, counts, strict=True)):
        if count:
            classes[row, :count], boxes[row, :count] = image["class_labels"], image["boxes"]
    if (is_wrong := ((classes < 0) | (classes >= label_counts[:, None])) & mask).any():
        last = int(label_counts.expand(len(labels))[is_wrong.any(1)][0]) - 1
        raise ValueError(f"class_labels must be places in the image's own prompt, from 0 to {last}")
    return Targets(classes, boxes, mask, counts)
