"""A batch's labelled boxes, padded to one length."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Labels = Sequence[Mapping[str, Tensor]]


class Targets(NamedTuple):
    labels: Tensor  # B, M: places in each image's own prompt
    boxes: Tensor  # B, M, 4
    counts: list[int]


def pad_targets(labels: Labels, label_counts: Sequence[int], device: torch.device) -> Targets:
    counts = [len(image["class_labels"]) for image in labels]
    classes = torch.zeros(len(labels), max(*counts, 1), dtype=torch.long, device=device)
    boxes = torch.full((*classes.shape, 4), 0.5, device=device)
    for row, (image, count, label_count) in enumerate(zip(labels, counts, label_counts, strict=True)):
        if count:
            if not 0 <= image["class_labels"].min() <= image["class_labels"].max() < label_count:
                raise ValueError(f"class_labels must be places in the image's own prompt, from 0 to {label_count - 1}")
            classes[row, :count], boxes[row, :count] = image["class_labels"], image["boxes"]
    return Targets(classes, boxes, counts)
