"""A detector with its labels fixed: a function from a batch of tiles to its queries."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from transformers import BatchFeature

from .scene_tile_reader import Answer
from .text_prompts import encode_prompts, split_into_prompts, spoken

Predictor = Callable[[Tensor], Iterator[Answer]]  # from pixels to an answer for each prompt


def prompt_predictor(model: Any, tokenizer: Any, labels: list[str]) -> Predictor:
    """The text is encoded once."""
    prompts = split_into_prompts(tokenizer, labels, model.config.max_text_len)
    encoded = (BatchFeature(encode_prompts(tokenizer, [prompt])).to(model.device) for prompt in prompts)
    texts = [model.text_encoder(**ids) for ids in encoded]
    places = {label: place for place, label in enumerate(labels)}
    columns = [torch.tensor([places[label] for label in prompt]) for prompt in prompts]

    def predict(pixels: Tensor) -> Iterator[Answer]:
        image = model.encode_images(pixels)
        for text, own_columns in zip(texts, columns, strict=True):
            output = model.detect(image, text)
            yield Answer(output.label_logits, output.pred_boxes, own_columns)

    return predict


def fixed_class_predictor(model: Any, labels: list[str]) -> Predictor:
    classes = model.config.classes
    if unknown := [label for label in labels if spoken(label) not in classes]:
        raise ValueError(f"this detector has no class {unknown[0]!r}; its classes are {', '.join(classes)}")
    own_columns = [classes.index(spoken(label)) for label in labels]

    def predict(pixels: Tensor) -> Iterator[Answer]:
        output = model(pixels)
        yield Answer(output.label_logits[..., own_columns], output.pred_boxes, torch.arange(len(labels)))

    return predict
