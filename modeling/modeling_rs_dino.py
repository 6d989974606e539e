"""RS-DINO: open-vocabulary detection in remote sensing images (Remote Sensing, 2026)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers.utils import ModelOutput

from .common_layers import gather_rows
from .common_targets import Labels, pad_targets
from .configuration_rs_dino import RSDinoConfig
from .dino_decoder import Decoder
from .dino_denoising import make_denoising
from .dino_enhancer import Enhancer
from .dino_geometry import make_geometry
from .dino_image_encoder import ImageEncoder, ImageFeatures
from .dino_losses import detection_losses
from .dino_neck import TopDownNeck
from .dino_query_selection import QuerySelection
from .dino_text_encoder import TextEncoder, TextFeatures
from .modeling_base import SkygroundModel
from .runtime_replay import replayed


@dataclass
class RSDinoOutput(ModelOutput):
    """Queries are in the order of their proposals, best first. Padding in any logits is -inf."""

    loss: Any = None
    loss_dict: Any = None
    logits: Any = None  # B, Q, max_text_len: for each text token, as in Grounding DINO
    pred_boxes: Any = None  # B, Q, 4: centre and size, as fractions of the unpadded image
    label_logits: Any = None  # B, Q, L: for each label of the image's prompt
    input_ids: Any = None
    label_ids: Any = None


class RSDinoForObjectDetection(SkygroundModel):
    config_class = RSDinoConfig
    pipeline_task, pipeline_reference = "zero-shot-object-detection", "pipeline_detection.DetectionPipeline"

    def __init__(self, config: RSDinoConfig) -> None:
        super().__init__(config)
        self.image_encoder = ImageEncoder(config)
        self.text_encoder = TextEncoder(config)
        self.enhancer = Enhancer(config)
        self.neck = TopDownNeck(config)
        self.query_selection = QuerySelection(config)
        self.decoder = Decoder(config)
        self.post_init()

    def frozen_modules(self) -> list[nn.Module]:
        return super().frozen_modules() + ([self.text_encoder.network] if self.config.freeze_text_encoder else [])

    def forward(
        self,
        pixel_values: Tensor,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        pixel_mask: Tensor | None = None,
        label_ids: Tensor | None = None,
        labels: Labels | None = None,
        token_type_ids: Tensor | None = None,
        return_dict: bool = True,
    ) -> Any:
        """`labels` has, for each image, `boxes` like `pred_boxes` and `class_labels`: places in its own prompt.

        Images of different sizes run apart, without their padding, so that none affects another.
        `token_type_ids` is accepted because Grounding DINO's processor returns it; a prompt is one segment.
        """
        if len(input_ids) not in (1, len(pixel_values)):
            raise ValueError(f"there are {len(input_ids)} prompts for {len(pixel_values)} images")
        text = self.text_encoder(input_ids, attention_mask, label_ids)
        groups, parts = _group_by_size(pixel_values, pixel_mask), []
        for (height, width), rows in groups.items():
            pixels, prompts = (pixel_values, text) if len(groups) == 1 else (pixel_values[rows], text.select(rows))
            image = self.encode_images(pixels[:, :, :height, :width])
            parts.append((rows, self.detect(image, prompts, labels=labels and [labels[row] for row in rows])))
        output = parts[0][1] if len(parts) == 1 else _reassemble(parts)
        logits = functional.pad(output.logits, (0, self.config.max_text_len - text.mask.shape[1]), value=-torch.inf)
        label_ids = text.label_ids[:, : input_ids.shape[1]].clone()
        output = RSDinoOutput(**{**output, "logits": logits, "input_ids": input_ids, "label_ids": label_ids})
        return output if return_dict else output.to_tuple()

    @replayed
    def encode_images(self, pixel_values: Tensor) -> ImageFeatures:
        """The part of the work that does not depend on the labels."""
        return self.image_encoder(pixel_values.to(self.dtype))

    @replayed
    def detect(self, image: ImageFeatures, text: TextFeatures, *, labels: Labels | None = None) -> RSDinoOutput:
        """Find one prompt in each encoded image: its own, or the same in all."""
        text = text.expand(len(image.tokens))
        is_label = text.label_weights.any(-1)
        targets = None if labels is None else pad_targets(labels, is_label.sum(1), is_label.shape[1])
        geometry, coarse = make_geometry(self.config, image, self.training), image.from_level(self.config.neck_levels)
        coarse, text = self.enhancer(coarse, text, make_geometry(self.config, coarse, training=False))
        image = self.neck(image, coarse)
        (content, boxes, ranks), proposals = self.query_selection(image.tokens, text, geometry, labels is not None)

        denoising, mask, slots = None, None, 0
        if targets is not None and self.training and self.config.denoising_pairs:
            denoising = make_denoising(targets, text, self.config.denoising_pairs, boxes.shape[1])
            content, boxes = torch.cat([denoising.content, content], 1), torch.cat([denoising.boxes, boxes], 1)
            mask, slots = denoising.mask, denoising.boxes.shape[1]
        layers, token_logits = self.decoder(content, boxes, image, text, geometry, mask, slots, labels is not None)

        losses = targets and detection_losses(proposals, layers, denoising, targets, geometry, self.config)
        best_first = ranks.argsort(1) + slots
        return RSDinoOutput(
            loss=losses and sum(losses.values()),
            loss_dict=losses,
            logits=gather_rows(token_logits, best_first),
            pred_boxes=gather_rows(layers[-1].boxes, best_first),
            label_logits=gather_rows(layers[-1].logits, best_first),
        )


def _group_by_size(pixel_values: Tensor, pixel_mask: Tensor | None) -> dict[tuple[int, ...], list[int]]:
    if pixel_mask is None:
        return {tuple(pixel_values.shape[2:]): list(range(len(pixel_values)))}
    groups: dict[tuple[int, ...], list[int]] = {}
    for row, size in enumerate(torch.stack([pixel_mask[:, :, 0].sum(1), pixel_mask[:, 0].sum(1)], 1).long().tolist()):
        groups.setdefault(tuple(size), []).append(row)
    return groups


def _reassemble(parts: list[tuple[list[int], RSDinoOutput]]) -> RSDinoOutput:
    """One output in the batch's order. A tiny image can have fewer queries than the others."""
    order = torch.tensor([row for rows, _ in parts for row in rows]).argsort()
    fields: dict[str, Any] = {
        name: pad_sequence([image for _, part in parts for image in part[name]], True, padding)[order]
        for name, padding in (("logits", -torch.inf), ("label_logits", -torch.inf), ("pred_boxes", 0.0))
    }
    if names := parts[0][1].loss_dict:
        losses = {name: sum(len(rows) * part.loss_dict[name] for rows, part in parts) / len(order) for name in names}
        fields.update(loss=sum(losses.values()), loss_dict=losses)
    return RSDinoOutput(**fields)
