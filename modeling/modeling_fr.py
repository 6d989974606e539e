"""FR-RSVG, FR-AVLF and FR-CHAGAVLF (Remote Sensing 17(17) 2930, 2025), and the detector that pre-trains them."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers.utils import ModelOutput

from .common_boxes import to_centres, to_corners
from .common_constants import extent_of
from .common_layers import gather_rows
from .common_targets import Labels, Targets, pad_targets
from .configuration_fr import FRGroundingConfig
from .fr_chag import ImageToTextAttention, ObjectnessAttention
from .fr_fusion import ConcatenationFusion, MultiLevelFusion
from .fr_pyramid import PyramidEncoder
from .fr_ranking import log_ranks
from .fr_roi_heads import RoIHeads
from .fr_rpn import RegionProposalNetwork
from .fr_sentence_encoder import SentenceEncoder, Sentences
from .modeling_base import SkygroundModel
from .runtime_replay import replayed

SINGLE_STAGE_IOUS = (0.5,)


@dataclass
class FROutput(ModelOutput):
    """Boxes are centre and size, as fractions of the image. Boxes that only pad a batch have a score of 0."""

    loss: Any = None
    loss_dict: Any = None
    pred_boxes: Any = None  # E, P, 4; best first in grounding
    scores: Any = None  # E, P in grounding
    label_logits: Any = None  # B, P, classes in detection; a sigmoid gives each class's probability
    feature_maps: Any = None  # for each level (E, H, W): the strength of the fused features
    objectness_maps: Any = None  # for each level (E, H, W): the RPN's best probability


class FRModel(SkygroundModel):
    config_class = FRGroundingConfig

    def frozen_modules(self) -> list[nn.Module]:
        encoder = self.image_encoder
        return (
            super().frozen_modules()
            + {
                "nothing": [],
                "backbone": [encoder.backbone, encoder.refiners],
                "pyramid": [encoder],
                "heads": [encoder, self.rpn, self.roi_heads.stages],
            }[self.config.freeze]
        )

    @replayed
    def encode_images(self, pixel_values: Tensor) -> list[Tensor]:
        """The part of the work that does not depend on the text."""
        return self.image_encoder(pixel_values.to(self.dtype))


class FRForObjectDetection(FRModel):
    """An FPN Faster R-CNN for the classes in `config.classes`."""

    input_modalities = ("image",)  # type: ignore[assignment]
    pipeline_task, pipeline_reference = "zero-shot-object-detection", "pipeline_detection.FixedClassPipeline"

    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__(config)
        if not config.classes:
            raise ValueError("the detector needs `classes` in its config")
        self.image_encoder = PyramidEncoder(config)
        self.rpn = RegionProposalNetwork(config)
        self.roi_heads = RoIHeads(config, len(config.classes), SINGLE_STAGE_IOUS)
        self.post_init()

    def forward(self, pixel_values: Tensor, labels: Labels | None = None) -> FROutput:
        """`labels` has, for each image, `class_labels` and `boxes` like `pred_boxes`."""
        return self._detect(self.encode_images(pixel_values), tuple(pixel_values.shape[2:]), labels=labels)

    @replayed
    def _detect(self, levels: list[Tensor], size: tuple[int, ...], *, labels: Labels | None = None) -> FROutput:
        extent = extent_of(size, levels[0].device)
        targets = _pixel_targets(labels, len(self.config.classes), extent)
        objectness, steps = self.rpn(levels)
        proposals, rpn_losses = self.rpn.propose(objectness, steps, size, targets)
        regions, roi_losses = self.roi_heads(levels, proposals, size, targets)
        logits = (regions.logits.softmax(-1)[..., 1:] * regions.mask[..., None]).logit()
        return _output({**rpn_losses, **roi_losses}, pred_boxes=to_centres(regions.boxes / extent), label_logits=logits)


class FRForVisualGrounding(FRModel):
    pipeline_task, pipeline_reference = "visual-grounding", "pipeline_grounding.GroundingPipeline"

    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__(config)
        self.image_encoder = PyramidEncoder(config)
        self.text_encoder = SentenceEncoder(config)
        self.fusion = MultiLevelFusion(config) if config.fusion == "multi_level" else ConcatenationFusion(config)
        self.rpn = RegionProposalNetwork(config)
        self.text_attention = ImageToTextAttention(config) if config.chag else None
        self.objectness_attention = ObjectnessAttention(config, self.rpn.anchor_count) if config.chag else None
        ious = config.cascade_ious if config.chag else SINGLE_STAGE_IOUS
        self.roi_heads = RoIHeads(config, 1, ious, config.rank_by_sentence)
        self.post_init()

    def frozen_modules(self) -> list[nn.Module]:
        return [*super().frozen_modules(), self.text_encoder.network]

    def forward(
        self,
        pixel_values: Tensor,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        image_ids: Tensor | None = None,
        labels: Labels | None = None,
        output_heat_maps: bool = False,
    ) -> FROutput:
        """One row of output for each expression. `image_ids` says which image each is about; images are encoded once.

        `labels` has, for each expression, `boxes`: one box like `pred_boxes`, or none if nothing fits the words.
        """
        if image_ids is None:
            if len(pixel_values) not in (1, len(input_ids)):
                raise ValueError(f"{len(input_ids)} expressions on {len(pixel_values)} images need image_ids")
            image_ids = torch.arange(len(input_ids), device=input_ids.device) % len(pixel_values)
        image_ids = torch.as_tensor(image_ids, device=input_ids.device)
        levels, sentences = self.encode_images(pixel_values), self.encode_sentences(input_ids, attention_mask)
        return self.ground(levels, image_ids, sentences, tuple(pixel_values.shape[2:]), output_heat_maps, labels=labels)

    @replayed
    def encode_sentences(self, input_ids: Tensor, attention_mask: Tensor | None) -> Sentences:
        """The part of the work that does not depend on the images."""
        return self.text_encoder(input_ids, attention_mask)

    @replayed
    def ground(
        self,
        levels: list[Tensor],
        image_ids: Tensor,
        sentences: Sentences,
        size: tuple[int, ...],
        output_heat_maps: bool,
        *,
        labels: Labels | None = None,
    ) -> FROutput:
        """Find each sentence in its image of an encoded batch, whose images had (height, width) `size`."""
        levels = [level.permute(0, 2, 3, 1).index_select(0, image_ids).permute(0, 3, 1, 2) for level in levels]
        extent = extent_of(size, image_ids.device)
        classed = labels and [{**label, "class_labels": image_ids.new_zeros(len(label["boxes"]))} for label in labels]
        targets = _pixel_targets(classed, 1, extent)
        levels = self.fusion(levels, sentences.maps)
        if self.text_attention is not None:
            levels = self.text_attention(levels, sentences)
        objectness, steps = self.rpn(levels)
        if self.objectness_attention is not None:
            objectness = self.objectness_attention(objectness, sentences)
        proposals, rpn_losses = self.rpn.propose(objectness, steps, size, targets)
        regions, roi_losses = self.roi_heads(levels, proposals, size, targets, sentences)

        ranks, order = log_ranks(regions.logits, regions.preferences, regions.mask).sort(descending=True)
        # The best box keeps its own probability, and the others fall behind it as their ranks do.
        confidence = regions.logits.softmax(-1)[..., 1].gather(1, order[:, :1])
        return _output(
            {**rpn_losses, **roi_losses},
            pred_boxes=to_centres(gather_rows(regions.boxes, order) / extent),
            scores=confidence * (ranks - ranks[:, :1]).exp(),
            feature_maps=[level.float().norm(dim=1) for level in levels] if output_heat_maps else None,
            objectness_maps=[level.float().amax(1).sigmoid() for level in objectness] if output_heat_maps else None,
        )


def _pixel_targets(labels: Labels | None, class_count: int, extent: Tensor) -> Targets | None:
    if labels is None:
        return None
    targets = pad_targets(labels, torch.full((1,), class_count, device=extent.device), class_count)
    return targets._replace(boxes=to_corners(targets.boxes) * extent)


def _output(losses: dict[str, Tensor], **fields: Any) -> FROutput:
    return FROutput(loss=sum(losses.values()) if losses else None, loss_dict=losses or None, **fields)
