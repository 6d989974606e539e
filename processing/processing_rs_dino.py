"""RS-DINO's processor: images and labels in, and the model's output back to boxes with the caller's labels."""

import re
from collections.abc import Sequence
from typing import Any, TypedDict, cast

import torch
from torch import Tensor
from transformers import BatchFeature
from transformers.image_utils import ImageInput

from .pipeline_detection import DetectionPipeline
from .pipeline_protocols import DetectorOutput
from .processing_base import SkygroundProcessor
from .scene_tile_reader import Answer, TileReader
from .text_labelling import PromptLabelling
from .text_prompts import check_labels, encode_prompts
from .text_vocabulary import Vocabulary

Prompts = str | Sequence[str] | Sequence[Sequence[str]]


class DetectedObjects(TypedDict):
    scores: Tensor  # best first
    boxes: Tensor  # corners
    labels: Tensor  # indices into the image's prompt
    text_labels: list[str]


class RSDinoProcessor(SkygroundProcessor):
    pipeline_class = DetectionPipeline
    model_type = "rs-dino"

    def __call__(
        self, images: ImageInput | None = None, text: Prompts | None = None, return_tensors: str = "pt", **kwargs: Any
    ) -> BatchFeature:
        """`text` is one prompt for all images or a list with one for each.

        A prompt is a list of labels, or a string in Grounding DINO's form: "ship. storage tank."
        Other arguments go to the image processor.
        """
        inputs = {} if images is None else dict(self.image_processor(images, return_tensors="pt", **kwargs))
        if text is not None:
            prompts = _as_prompts(text)
            count = len(inputs.get("pixel_values", prompts))
            if len(prompts) not in (1, count):
                raise ValueError(f"there are {len(prompts)} prompts for {count} images")
            inputs.update(encode_prompts(self.tokenizer, prompts * (count // len(prompts))))
        return BatchFeature(inputs, tensor_type=return_tensors)

    def post_process_grounded_object_detection(
        self,
        outputs: DetectorOutput,
        input_ids: Tensor | None = None,
        threshold: float | None = None,
        text_threshold: float | None = None,
        target_sizes: Sequence[Sequence[int]] | Tensor | None = None,
        text_labels: Prompts | None = None,
        nms_threshold: float | None = None,
    ) -> list[DetectedObjects]:
        """Each image's objects, chosen as the pipeline chooses them in a tile, and by default with its thresholds.

        Pass the processor's `text` as `text_labels` to get your own strings back; without it they are the labels as
        the tokenizer spells them. A box has exactly one label, so Grounding DINO's `text_threshold` has no effect.
        """
        count = len(outputs.pred_boxes)
        prompts = _as_prompts(text_labels) if text_labels is not None else self._spell_labels(outputs)
        sizes = [(1, 1)] * count if target_sizes is None else target_sizes
        if len(prompts) not in (1, count) or len(sizes) != count:
            raise ValueError(f"text_labels and target_sizes need one entry for each of the {count} images")
        config, device, results = self.model_config, outputs.pred_boxes.device, []
        threshold = config.threshold if threshold is None else threshold
        nms_threshold = config.nms_threshold if nms_threshold is None else nms_threshold
        logits, boxes = outputs.label_logits.detach().cpu(), outputs.pred_boxes.detach().cpu()
        for row, (height, width) in enumerate(sizes):
            labels = prompts[row % len(prompts)]
            labelling = PromptLabelling(labels, Vocabulary.of(config))
            reader = TileReader(labelling, threshold, nms_threshold, config, capacity=boxes.shape[1])
            if target_sizes is None:  # the boxes are fractions, so their pixels are unknown
                reader.full_score_size = 0
            queries = Answer(logits[..., : len(labels)], boxes, torch.arange(len(labels)))
            found = reader.answer(reader.read([queries], row, (int(height), int(width))).found)
            results.append(
                DetectedObjects(
                    scores=torch.from_numpy(found.scores).float().to(device),
                    boxes=torch.from_numpy(found.boxes).float().to(device),
                    labels=torch.from_numpy(found.labels).to(device),
                    text_labels=[labels[index] for index in found.labels],
                )
            )
        return results

    def _spell_labels(self, outputs: DetectorOutput) -> list[list[str]]:
        return [
            [self.tokenizer.decode(tokens[places == place]) for place in range(int(places.max()) + 1)]
            for tokens, places in zip(outputs.input_ids, outputs.label_ids, strict=True)
        ]


def _as_prompts(text: Prompts) -> list[list[str]]:
    if isinstance(text, str):
        return [check_labels(_split_sentence(text))]
    sentences = [item for item in text if isinstance(item, str) and item.rstrip().endswith(".")]
    if text and len(sentences) == len(text):
        return [check_labels(_split_sentence(sentence)) for sentence in sentences]
    is_one_prompt = not text or isinstance(text[0], str)
    return [check_labels(cast(Sequence[str], text))] if is_one_prompt else [check_labels(labels) for labels in text]


def _split_sentence(text: str) -> list[str]:
    return [label.strip() for label in re.split(r"(?<!\d)\.|\.(?!\d)", text) if label.strip()]
