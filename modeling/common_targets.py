"""A batch's labelled boxes, padded to one length, and the sum of its losses."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

Labels = Sequence[Mapping[str, Tensor]]


class Targets(NamedTuple):
    """The last four fields describe partial labels. An image that does not give them is labelled in full."""

    labels: Tensor  # B, M: indices into each image's own prompt
    boxes: Tensor  # B, M, 4
    mask: Tensor  # B, M: false on padding
    counts: list[int]
    class_targets: Tensor  # B, M, L: 1 for each label that a box answers to, 0 for the others, -1 where unknown
    size_tolerances: Tensor  # B, M: the factor by which a box's true sides may differ from the given ones
    ignore_regions: Tensor  # B, K, 5: corners, then the side of the largest box that the region applies to
    ignore_weights: Tensor  # B, K, L: how far a region counts as background for each label


def pad_targets(labels: Labels, label_counts: Tensor, label_capacity: int) -> Targets:
    """`label_counts` (B or 1) is the number of labels in each image's prompt, and `label_capacity` their padding."""
    counts = [len(image["class_labels"]) for image in labels]
    device = label_counts.device
    mask = (torch.arange(max(*counts, 1)) < torch.tensor(counts)[:, None]).to(device, non_blocking=True)

    def gather(name: str, padded: Tensor) -> Tensor:
        for row, image in enumerate(labels):
            if name in image and len(image[name]):
                padded[row][tuple(slice(size) for size in image[name].shape)] = image[name]
        return padded

    classes = gather("class_labels", mask.new_zeros(mask.shape, dtype=torch.long))
    if (is_wrong := ((classes < 0) | (classes >= label_counts[:, None])) & mask).any():
        last = int(label_counts.expand(len(labels))[is_wrong.any(1)][0]) - 1
        raise ValueError(f"class_labels must be places in the image's own prompt, from 0 to {last}")
    regions = (len(labels), max(1, *(len(image.get("ignore_regions", ())) for image in labels)))
    return Targets(
        classes,
        gather("boxes", torch.full((*mask.shape, 4), 0.5, device=device)),
        mask,
        counts,
        gather("class_targets", functional.one_hot(classes, label_capacity).float() * mask[..., None]),
        gather("size_tolerances", torch.ones(mask.shape, device=device)),
        gather("ignore_regions", torch.zeros(*regions, 5, device=device)),
        gather("ignore_weights", torch.ones(*regions, label_capacity, device=device)),
    )


def total_loss(losses: Mapping[str, Tensor]) -> Tensor | None:
    return reduce(torch.add, losses.values()) if losses else None
