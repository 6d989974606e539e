"""RS-DINO's processor: images and labels in, and the model's output back to boxes with the caller's labels."""

import re
from typing import Any

from torch import Tensor
from torchvision.ops import nms
from transformers import BatchFeature

from .pipeline_detection import DetectionPipeline
from .processing_base import SkygroundProcessor, best_labels, pixel_corners
from .text_prompts import check_labels, encode_prompts


class RSDinoProcessor(SkygroundProcessor):
    pipeline_class = DetectionPipeline

    def __call__(self, images: Any = None, text: Any = None, return_tensors: str = "pt", **kwargs: Any) -> BatchFeature:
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
        outputs: Any,
        input_ids: Tensor | None = None,
        threshold: float = 0.3,
        text_threshold: float | None = None,
        target_sizes: Any = None,
        text_labels: Any = None,
        nms_threshold: float = 0.6,
    ) -> list[dict[str, Any]]:
        """For each image, best first: `scores`, `boxes` (corners), `labels` (places in its prompt) and `text_labels`.

        Pass the processor's `text` as `text_labels` to get your own strings back; without it they are the labels as
        the tokenizer spells them. A box has exactly one label, so Grounding DINO's `text_threshold` has no effect.
        """
        count = len(outputs.pred_boxes)
        prompts = _as_prompts(text_labels) if text_labels is not None else self._spell_labels(outputs)
        sizes = [(1, 1)] * count if target_sizes is None else target_sizes
        if len(prompts) not in (1, count) or len(sizes) != count:
            raise ValueError(f"text_labels and target_sizes need one entry for each of the {count} images")
        results = []
        for row, (height, width) in enumerate(sizes):
            scores, places = best_labels(outputs.label_logits[row])
            boxes = pixel_corners(outputs.pred_boxes[row], (height, width))
            kept = (scores > threshold).nonzero()[:, 0]
            kept = kept[nms(boxes[kept], scores[kept], nms_threshold)]
            names = [prompts[row % len(prompts)][place] for place in places[kept].tolist()]
            results.append({"scores": scores[kept], "boxes": boxes[kept], "labels": places[kept], "text_labels": names})
        return results

    def _spell_labels(self, outputs: Any) -> list[list[str]]:
        return [
            [self.tokenizer.decode(tokens[places == place]) for place in range(int(places.max()) + 1)]
            for tokens, places in zip(outputs.input_ids, outputs.label_ids, strict=True)
        ]


def _as_prompts(text: Any) -> list[list[str]]:
    if isinstance(text, str):
        text = [_split_sentence(text)]
    elif not text or isinstance(text[0], str):
        is_sentences = text and all(isinstance(item, str) and item.rstrip().endswith(".") for item in text)
        text = [_split_sentence(item) for item in text] if is_sentences else [text]
    return [check_labels(labels) for labels in text]


def _split_sentence(text: str) -> list[str]:
    return [label.strip() for label in re.split(r"(?<!\d)\.|\.(?!\d)", text) if label.strip()]
