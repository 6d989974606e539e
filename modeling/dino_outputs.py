"""RS-DINO's output, and how a padded batch gets one: images of different sizes run apart, so none affects another."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.utils import ModelOutput

from .common_targets import total_loss


@dataclass
class RSDinoOutput(ModelOutput):
    """Queries are in the order of their proposals, best first. Padding in any logits is -inf."""

    loss: Tensor | None = None
    loss_dict: dict[str, Tensor] | None = None
    logits: Tensor | None = None  # B, Q, max_text_len: for each text token, as in Grounding DINO
    pred_boxes: Tensor | None = None  # B, Q, 4: centre and size, as fractions of the unpadded image
    label_logits: Tensor | None = None  # B, Q, L: for each label of the image's prompt
    input_ids: Tensor | None = None
    label_ids: Tensor | None = None
    decoder_hidden_states: tuple[Tensor, ...] | None = None  # B, Q, D: before the first layer and after each


def run_by_size(
    run: Callable[[Tensor, list[int]], RSDinoOutput], pixel_values: Tensor, pixel_mask: Tensor
) -> RSDinoOutput:
    """`run` gets the images of one size, without their padding, and their rows in the batch."""
    sizes = torch.stack([pixel_mask[:, :, 0].sum(1), pixel_mask[:, 0].sum(1)], 1).long().tolist()
    groups: dict[tuple[int, int], list[int]] = {}
    for row, (height, width) in enumerate(sizes):
        groups.setdefault((height, width), []).append(row)
    parts = [run(pixel_values[rows, :, :height, :width], rows) for (height, width), rows in groups.items()]
    return parts[0] if len(parts) == 1 else _join(parts, list(groups.values()))


def _join(parts: list[RSDinoOutput], groups: list[list[int]]) -> RSDinoOutput:
    order = torch.tensor([row for rows in groups for row in rows]).argsort()

    def join(batches: list[Tensor], padding: float = 0.0) -> Tensor:
        """A tiny image can have fewer queries than the others."""
        return pad_sequence([image for batch in batches for image in batch], True, padding)[order]

    def mean_loss(name: str) -> Tensor:
        weighted = [len(rows) * part["loss_dict"][name] for rows, part in zip(groups, parts, strict=True)]
        return torch.stack(weighted).sum() / len(order)

    losses = {name: mean_loss(name) for name in parts[0].loss_dict or ()}
    layers = zip(*(part.decoder_hidden_states or () for part in parts), strict=True)
    return RSDinoOutput(
        loss=total_loss(losses),
        loss_dict=losses or None,
        logits=join([part["logits"] for part in parts], -torch.inf),
        pred_boxes=join([part["pred_boxes"] for part in parts]),
        label_logits=join([part["label_logits"] for part in parts], -torch.inf),
        decoder_hidden_states=tuple(join(list(layer)) for layer in layers) or None,
    )
