"""RS-DINO: open-vocabulary detection in remote sensing images (Remote Sensing, 2026)."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from .common_layers import gather_rows
from .common_targets import Labels, pad_targets, total_loss
from .configuration_rs_dino import RSDinoConfig
from .dino_decoder import Decoder
from .dino_denoising import make_denoising
from .dino_enhancer import Enhancer
from .dino_geometry import make_geometry
from .dino_image_encoder import ImageEncoder, ImageFeatures
from .dino_label_record import record_labels
from .dino_lesson_queries import Lesson, asked_classes, with_lesson
from .dino_lessons import StoredPrompt, lesson_config
from .dino_losses import detection_losses
from .dino_neck import TopDownNeck
from .dino_outputs import RSDinoOutput, run_by_size
from .dino_query_selection import QuerySelection
from .dino_text_encoder import TextEncoder, TextFeatures
from .modeling_base import SkygroundModel


class RSDinoForObjectDetection(SkygroundModel):
    config: RSDinoConfig
    config_class = RSDinoConfig
    pipeline_task, pipeline_reference = "zero-shot-object-detection", "pipeline_detection.DetectionPipeline"
    fixed_shape_methods = ("encode_images", "detect")

    def __init__(self, config: RSDinoConfig) -> None:
        super().__init__(config)
        self.image_encoder = ImageEncoder(config)
        self.text_encoder = StoredPrompt(config) if config.prompt_label_ids else TextEncoder(config)
        self.enhancer = Enhancer(config)
        self.neck = TopDownNeck(config)
        self.query_selection = QuerySelection(config)
        self.decoder = Decoder(config)
        self.lessons = nn.ModuleList(type(self)(lesson_config(config, changes)) for changes in config.lessons or ())
        self.loaded_labels = config.trained_labels  # a loop that replaces these keeps its own record
        self.post_init()

    def frozen_modules(self) -> list[nn.Module]:
        text = [self.text_encoder.network] if self.config.freeze_text_encoder else []
        return [*super().frozen_modules(), *text, *self.lessons]

    def forward(
        self,
        pixel_values: Tensor,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        pixel_mask: Tensor | None = None,
        label_ids: Tensor | None = None,
        labels: Labels | None = None,
        token_type_ids: Tensor | None = None,  # Grounding DINO's processor returns it; a prompt is one segment
        return_dict: bool | None = None,
        output_hidden_states: bool | None = None,
        image_features: ImageFeatures | None = None,
        text_features: TextFeatures | None = None,
        with_lessons: bool = True,
    ) -> RSDinoOutput | tuple[Tensor, ...]:
        """`labels` has, for each image, `boxes` like `pred_boxes` and `class_labels`: indices into its own prompt.

        The features, from `encode_images` and `text_encoder`, spare a caller who repeats an image or a prompt.
        Without `labels`, a lesson that finds one of the prompt's classes answers for it, unless `with_lessons` is off.
        """
        if len(input_ids) not in (1, len(pixel_values)):
            raise ValueError(f"there are {len(input_ids)} prompts for {len(pixel_values)} images")
        if image_features and pixel_mask is not None and not pixel_mask.all():
            raise ValueError("image_features needs images of one size, without padding")
        text = text_features or self.text_encoder(input_ids, attention_mask, label_ids)  # 3.2.1
        lessons = self._lessons_for(input_ids, text) if with_lessons and labels is None else []

        def run(pixels: Tensor, rows: list[int] | None = None) -> RSDinoOutput:
            image = image_features or self.encode_images(pixels)  # 3.2.2
            own_labels = [labels[row] for row in rows] if labels and rows else labels
            own_text = text.select(rows)
            output = self.detect(image, own_text, bool(output_hidden_states), labels=own_labels)
            for lesson, asked in lessons:
                own_asked = asked[rows] if rows and len(asked) > 1 else asked
                output = with_lesson(output, self.config, lesson, pixels, own_asked, own_text.label_ids)
            return output

        output = run(pixel_values) if pixel_mask is None else run_by_size(run, pixel_values, pixel_mask)
        label_ids = text.label_ids[:, : input_ids.shape[1]].clone()
        if self.training and labels and self.loaded_labels and self.config.trained_labels is self.loaded_labels:
            record_labels(self.config, input_ids, label_ids, labels)
        output = RSDinoOutput(**output, input_ids=input_ids, label_ids=label_ids)
        return output.to_tuple() if return_dict is False else output

    def _lessons_for(self, input_ids: Tensor, text: TextFeatures) -> list[tuple[Lesson, Tensor]]:
        """An exported graph cannot choose by the prompt, so it holds every lesson that finds a class."""
        finders = [lesson for lesson in cast(list[Lesson], self.lessons) if lesson.config.lesson_tokens]
        pairs = [(lesson, asked_classes(lesson.config, input_ids, text)) for lesson in finders]
        return [(lesson, asked) for lesson, asked in pairs if torch.compiler.is_exporting() or asked.any()]

    def encode_images(self, pixel_values: Tensor) -> ImageFeatures:
        """The part of the work that does not depend on the labels."""
        return self.image_encoder(pixel_values.to(self.dtype))

    def detect(
        self, image: ImageFeatures, text: TextFeatures, with_states: bool = False, *, labels: Labels | None = None
    ) -> RSDinoOutput:
        """Figure 2, from the features on. Each image has its own prompt, or all have the same."""
        config, text = self.config, text.expand(len(image.tokens))
        targets = None if labels is None else pad_targets(labels, text.label_mask.sum(1), text.label_mask.shape[1])
        geometry, has_targets = make_geometry(config, image, self.training), targets is not None

        enhanced, text = self.enhancer(image.from_level(config.neck_levels), text)  # 3.3
        image = self.neck(image, enhanced)
        queries, proposals = self.query_selection(image.tokens, text, geometry, has_targets)  # 3.4
        denoising = None
        if targets is not None and self.training and config.denoising_pairs:
            denoising = make_denoising(targets, text, config.denoising_pairs, queries.boxes.shape[1])
        layers, token_logits, states = self.decoder(queries, denoising, image, text, geometry, has_targets)  # 3.5

        losses = detection_losses(proposals, layers, denoising, targets, geometry, config) if targets else {}
        best_first = queries.ranks.argsort(1) + (denoising.boxes.shape[1] if denoising else 0)
        padding = (0, config.max_text_len - token_logits.shape[2])
        return RSDinoOutput(
            loss=total_loss(losses),
            loss_dict=losses or None,
            logits=functional.pad(gather_rows(token_logits, best_first), padding, value=-torch.inf),
            pred_boxes=gather_rows(layers[-1].boxes, best_first),
            label_logits=gather_rows(layers[-1].logits, best_first),
            decoder_hidden_states=tuple(gather_rows(state, best_first) for state in states) if with_states else None,
        )
