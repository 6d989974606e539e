"""A detector with its labels fixed: a function from a batch of tiles to its queries."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from transformers import BatchFeature, PreTrainedTokenizerBase

from .pipeline_protocols import Detector, FixedClassDetector
from .scene_tile_reader import Answer
from .text_prompts import encode_prompts, split_into_prompts, spoken

Predictor = Callable[[Tensor], Iterable[Answer]]  # from pixels to an answer for each prompt
PredictorCache = dict[tuple[str, ...], Predictor]


class PromptedDetector(nn.Module):
    """Tensors in and tensors out, with the text as a constant, so that it can be exported."""

    def __init__(self, model: Detector, tokenizer: PreTrainedTokenizerBase, prompts: list[list[str]]) -> None:
        super().__init__()
        self.model = model
        encoded = [BatchFeature(encode_prompts(tokenizer, [prompt])).to(model.device) for prompt in prompts]
        self.prompts = [(tokens["input_ids"], model.text_encoder(**tokens)) for tokens in encoded]

    def forward(self, pixels: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each prompt, `label_logits` (B, Q, L) and `pred_boxes` (B, Q, 4)."""
        image = self.model.encode_images(pixels) if len(self.prompts) > 1 else None
        outputs = [
            self.model(pixels, ids, image_features=image, text_features=text, with_lessons=False)
            for ids, text in self.prompts
        ]
        return [(output.label_logits, output.pred_boxes) for output in outputs]


def prompt_predictor(
    model: Detector, tokenizer: PreTrainedTokenizerBase, labels: list[str], cache: PredictorCache
) -> Predictor:
    """`cache` keeps the latest predictor, so that the images of one call share the text's encoding."""
    if known := cache.get(tuple(labels)):
        return known
    prompts = split_into_prompts(tokenizer, labels, model.config.max_text_len)
    indices = {label: index for index, label in enumerate(labels)}
    columns = [torch.tensor([indices[label] for label in prompt]) for prompt in prompts]
    detector = PromptedDetector(model, tokenizer, prompts)

    def predict(pixels: Tensor) -> list[Answer]:
        return [Answer(logits, boxes, own) for (logits, boxes), own in zip(detector(pixels), columns, strict=True)]

    cache.clear()
    return cache.setdefault(tuple(labels), predict)


def lesson_predictor(lesson: Detector, classes: list[str]) -> Predictor:
    """A lesson's stored prompt has its classes in sort order."""
    text, columns = lesson.text_encoder(), torch.tensor([classes.index(name) for name in sorted(classes)])

    def predict(pixels: Tensor) -> list[Answer]:
        output = lesson.detect(lesson.encode_images(pixels), text)
        return [Answer(output.label_logits, output.pred_boxes, columns)]

    return predict


def fixed_class_predictor(model: FixedClassDetector, labels: list[str]) -> Predictor:
    classes = model.config.classes
    if unknown := [label for label in labels if spoken(label) not in classes]:
        raise ValueError(f"this detector has no class {unknown[0]!r}; its classes are {', '.join(classes)}")
    own_columns = [classes.index(spoken(label)) for label in labels]

    def predict(pixels: Tensor) -> list[Answer]:
        output = model(pixels)
        return [Answer(output.label_logits[..., own_columns], output.pred_boxes, torch.arange(len(labels)))]

    return predict
