"""FR-RSVG, FR-AVLF and FR-CHAGAVLF (Remote Sensing 17(17) 2930, 2025), and the detector that pre-trains them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers.utils import ModelOutput

from .common_boxes import to_centres, to_corners
from .common_constants import extent_of
from .common_layers import gather_rows
from .common_targets import Labels, Targets, pad_targets, total_loss
from .configuration_fr import FRGroundingConfig
from .fr_chag import ImageToTextAttention, ObjectnessAttention
from .fr_fusion import ConcatenationFusion, MultiLevelFusion
from .fr_pyramid import PyramidEncoder
from .fr_ranking import log_ranks
from .fr_roi_heads import RoIHeads
from .fr_rpn import RegionProposalNetwork
from .fr_sentence_encoder import SentenceEncoder, SentenceFeatures
from .modeling_base import SkygroundModel

SINGLE_STAGE_IOUS = (0.5,)


@dataclass
class FROutput(ModelOutput):
    """Boxes are centre and size, as fractions of the image. Boxes that only pad a batch have a score of 0."""

    loss: Tensor | None = None
    loss_dict: dict[str, Tensor] | None = None
    pred_boxes: Tensor | None = None  # E, P, 4; best first in grounding
    scores: Tensor | None = None  # E, P in grounding
    label_logits: Tensor | None = None  # B, P, classes in detection; a sigmoid gives each class's probability
    feature_maps: list[Tensor] | None = None  # for each level (E, H, W): the strength of the fused features
    objectness_maps: list[Tensor] | None = None  # for each level (E, H, W): the RPN's best probability
    hidden_states: tuple[Tensor, ...] | None = None  # for each level (E, C, H, W): what the RPN and the heads read


class FRModel(SkygroundModel):
    config: FRGroundingConfig
    config_class = FRGroundingConfig

    def frozen_modules(self) -> list[nn.Module]:
        encoder = self.image_encoder
        choices = {
            "nothing": [],
            "backbone": [encoder.backbone, encoder.refiners],
            "pyramid": [encoder],
            "heads": [encoder, self.rpn, self.roi_heads.stages],
        }
        return super().frozen_modules() + choices[self.config.freeze]

    def encode_images(self, pixel_values: Tensor) -> list[Tensor]:
        """The part of the work that does not depend on the text."""
        return self.image_encoder(pixel_values.to(self.dtype))


class FRForObjectDetection(FRModel):
    """An FPN Faster R-CNN for the classes in `config.classes`."""

    input_modalities = ("image",)  # type: ignore[assignment]
    pipeline_task, pipeline_reference = "zero-shot-object-detection", "pipeline_detection.FixedClassPipeline"
    fixed_shape_methods = ("encode_images", "detect")

    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__(config)
        if not config.classes:
            raise ValueError("the detector needs `classes` in its config")
        self.image_encoder = PyramidEncoder(config)
        self.rpn = RegionProposalNetwork(config)
        self.roi_heads = RoIHeads(config, len(config.classes), SINGLE_STAGE_IOUS)
        self.post_init()

    def forward(
        self,
        pixel_values: Tensor,
        labels: Labels | None = None,
        return_dict: bool | None = None,
        output_hidden_states: bool | None = None,
    ) -> FROutput | tuple[Tensor, ...]:
        """`labels` has, for each image, `class_labels` and `boxes` like `pred_boxes`."""
        levels = self.encode_images(pixel_values)
        output = self.detect(levels, tuple(pixel_values.shape[2:]), labels=labels)
        if output_hidden_states:
            output["hidden_states"] = tuple(levels)
        return output.to_tuple() if return_dict is False else output

    def detect(self, levels: list[Tensor], size: tuple[int, ...], *, labels: Labels | None = None) -> FROutput:
        extent = extent_of(size, levels[0].device)
        targets = _pixel_targets(labels, len(self.config.classes or ()), extent)
        objectness, deltas = self.rpn(levels)
        proposals, rpn_losses = self.rpn.propose(objectness, deltas, size, targets)
        rois, roi_losses = self.roi_heads(levels, proposals, size, targets)
        losses = {**rpn_losses, **roi_losses}
        return FROutput(
            loss=total_loss(losses),
            loss_dict=losses or None,
            pred_boxes=to_centres(rois.boxes / extent),
            label_logits=(rois.logits.softmax(-1)[..., 1:] * rois.mask[..., None]).logit(),
        )


class FRForVisualGrounding(FRModel):
    pipeline_task, pipeline_reference = "visual-grounding", "pipeline_grounding.GroundingPipeline"
    fixed_shape_methods = ("encode_images", "encode_sentences", "ground")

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
        return_dict: bool | None = None,
        output_hidden_states: bool | None = None,
        image_features: list[Tensor] | None = None,
    ) -> FROutput | tuple[Tensor, ...]:
        """One row of output for each expression. `image_ids` says which image each is about; images are encoded once.

        `labels` has, for each expression, `boxes`: one box like `pred_boxes`, or none if nothing fits the words.
        `image_features`, from `encode_images`, spares a caller who asks about the same images again.
        """
        if image_ids is None:
            if len(pixel_values) not in (1, len(input_ids)):
                raise ValueError(f"{len(input_ids)} expressions on {len(pixel_values)} images need image_ids")
            image_ids = torch.arange(len(input_ids), device=input_ids.device) % len(pixel_values)
        image_ids = torch.as_tensor(image_ids, device=input_ids.device)
        levels = image_features or self.encode_images(pixel_values)  # Eq. 1 and 4
        sentences = self.encode_sentences(input_ids, attention_mask)  # Eq. 2 and 7
        size = tuple(pixel_values.shape[2:])
        with_states = bool(output_hidden_states)
        output = self.ground(levels, image_ids, sentences, size, output_heat_maps, with_states, labels=labels)
        return output.to_tuple() if return_dict is False else output

    def encode_sentences(self, input_ids: Tensor, attention_mask: Tensor | None) -> SentenceFeatures:
        """The part of the work that does not depend on the images."""
        return self.text_encoder(input_ids, attention_mask)

    def ground(
        self,
        levels: list[Tensor],
        image_ids: Tensor,
        sentences: SentenceFeatures,
        size: tuple[int, ...],
        with_heat_maps: bool = False,
        with_states: bool = False,
        *,
        labels: Labels | None = None,
    ) -> FROutput:
        """Figure 7, from the features on. The images had (height, width) `size`."""
        levels = [level.permute(0, 2, 3, 1).index_select(0, image_ids).permute(0, 3, 1, 2) for level in levels]
        extent = extent_of(size, image_ids.device)
        classed = labels and [{**label, "class_labels": image_ids.new_zeros(len(label["boxes"]))} for label in labels]
        targets = _pixel_targets(classed, 1, extent)

        levels = self.fusion(levels, sentences.maps)  # Eq. 3, 5 and 6, or 8 to 17
        if self.text_attention is not None:
            levels = self.text_attention(levels, sentences)  # Figure 6
        objectness, deltas = self.rpn(levels)
        if self.objectness_attention is not None:
            objectness = self.objectness_attention(objectness, sentences)  # Figure 6
        proposals, rpn_losses = self.rpn.propose(objectness, deltas, size, targets)
        rois, roi_losses = self.roi_heads(levels, proposals, size, targets, sentences)  # Eq. 18
        losses = {**rpn_losses, **roi_losses}  # Eq. 19 and 20

        ranks, order = log_ranks(rois.logits, rois.geometry_logits, rois.mask).sort(descending=True)
        # The best box keeps its own probability, and the others fall behind it as their ranks do.
        confidence = rois.logits.softmax(-1)[..., 1].gather(1, order[:, :1])
        return FROutput(
            loss=total_loss(losses),
            loss_dict=losses or None,
            pred_boxes=to_centres(gather_rows(rois.boxes, order) / extent),
            scores=confidence * (ranks - ranks[:, :1]).exp(),
            feature_maps=[level.float().norm(dim=1) for level in levels] if with_heat_maps else None,
            objectness_maps=[level.float().amax(1).sigmoid() for level in objectness] if with_heat_maps else None,
            hidden_states=tuple(levels) if with_states else None,
        )


def _pixel_targets(labels: Labels | None, class_count: int, extent: Tensor) -> Targets | None:
    if labels is None:
        return None
    targets = pad_targets(labels, torch.full((1,), class_count, device=extent.device), class_count)
    return targets._replace(boxes=to_corners(targets.boxes) * extent)
