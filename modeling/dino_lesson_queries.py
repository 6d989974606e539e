"""A forward pass of a detector that has lessons: their queries follow its own, and answer for their classes."""

import math
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from .configuration_rs_dino import RSDinoConfig
from .dino_image_encoder import ImageFeatures
from .dino_lessons import StoredPrompt
from .dino_outputs import RSDinoOutput
from .dino_text_encoder import TextFeatures

SIDE_MULTIPLE, SMALLEST_SIDE = 32, 64


class Lesson(Protocol):
    config: RSDinoConfig
    text_encoder: StoredPrompt

    def encode_images(self, pixel_values: Tensor) -> ImageFeatures: ...
    def detect(self, image: ImageFeatures, text: TextFeatures) -> RSDinoOutput: ...


def asked_classes(lesson: RSDinoConfig, input_ids: Tensor, text: TextFeatures) -> Tensor:
    """(B, L, C): whether a label is, token for token, a wording of a class that the lesson finds."""
    classes = sorted(lesson.trained_labels or ())
    wordings = [(name, tokens) for name, own in (lesson.lesson_tokens or {}).items() for tokens in own]
    table = pad_sequence([torch.tensor([*tokens, -1]) for _, tokens in wordings], True, -1).to(input_ids.device)  # W, N
    owners = input_ids.new_tensor([[name == own for own in classes] for name, _ in wordings]).float()  # W, C
    input_ids = functional.pad(input_ids, (0, text.positions.shape[1] - input_ids.shape[1]))
    is_same = table.T[text.positions.clamp(max=table.shape[1] - 1)] == input_ids[..., None]  # B, T, W
    members = (text.label_weights > 0).float()  # B, L, T
    same_tokens = members @ is_same.float()  # B, L, W
    is_wording = (same_tokens == members.sum(-1, keepdim=True)) & (same_tokens == (table >= 0).sum(1))
    return is_wording.float() @ owners > 0


def with_lesson(
    output: RSDinoOutput, detector: RSDinoConfig, lesson: Lesson, pixels: Tensor, asked: Tensor, label_ids: Tensor
) -> RSDinoOutput:
    """`asked` is from `asked_classes`, and `label_ids` (B, T) are the prompt's."""
    own = lesson.detect(lesson.encode_images(_scaled(pixels, lesson.config.lesson_scale)), lesson.text_encoder())
    logits = own["label_logits"]  # B, Q, C
    is_best = logits == logits.amax(-1, keepdim=True)
    logits = logits + logits.new_tensor(_threshold_shifts(detector, lesson.config))
    label_logits = logits[:, :, None].masked_fill(~(asked[:, None] & is_best[:, :, None]), -torch.inf).amax(-1)

    is_replaced = asked.any(-1)[:, None]  # B, 1, L
    label_ids = functional.pad(label_ids, (0, output["logits"].shape[2] - label_ids.shape[1]), value=-1)[:, None]

    def by_token(by_label: Tensor, outside: float) -> Tensor:
        places = label_ids.clamp(min=0).expand(*by_label.shape[:2], -1)
        return by_label.gather(2, places).masked_fill(label_ids < 0, outside)

    earlier_logits = output["logits"].masked_fill(by_token(is_replaced, False), -torch.inf)
    return RSDinoOutput(
        logits=torch.cat([earlier_logits, by_token(label_logits, -torch.inf)], 1),
        pred_boxes=torch.cat([output["pred_boxes"], own["pred_boxes"]], 1),
        label_logits=torch.cat([output["label_logits"].masked_fill(is_replaced, -torch.inf), label_logits], 1),
        decoder_hidden_states=output.decoder_hidden_states,
    )


def _scaled(pixels: Tensor, scale: float) -> Tensor:
    if scale == 1:
        return pixels
    size = [max(round(side * scale / SIDE_MULTIPLE) * SIDE_MULTIPLE, SMALLEST_SIDE) for side in pixels.shape[2:]]
    return functional.interpolate(pixels.float(), size, mode="bilinear", antialias=scale < 1)


def _threshold_shifts(detector: RSDinoConfig, lesson: RSDinoConfig) -> list[float]:
    """What takes the logit of each class's threshold in the lesson to that of its threshold in the detector."""

    def logit(config: RSDinoConfig, name: str) -> float:
        threshold = min(max((config.class_thresholds or {}).get(name, config.threshold), 1e-3), 1 - 1e-3)
        return math.log(threshold / (1 - threshold))

    return [logit(detector, name) - logit(lesson, name) for name in sorted(lesson.trained_labels or ())]
