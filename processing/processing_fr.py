"""The grounding family's processor: images and sentences in, and the model's output back to boxes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import nms
from transformers import BatchFeature
from transformers.image_utils import ImageInput

from .pipeline_grounding import GroundingPipeline
from .pipeline_protocols import GrounderOutput
from .processing_base import SkygroundProcessor, pixel_corners
from .text_prompts import check_expressions


class FRGroundingProcessor(SkygroundProcessor):
    """Every image is resized whole to the model's square, so "left" keeps its meaning."""

    pipeline_class = GroundingPipeline
    model_type = "fr-grounding"

    def __call__(
        self,
        images: ImageInput | None = None,
        text: str | Sequence[str | Sequence[str]] | None = None,
        return_tensors: str = "pt",
        **kwargs: Any,
    ) -> BatchFeature:
        """`text` is a sentence, a list of them (for one image, or one for each), or a list for each image."""
        inputs = {} if images is None else dict(self.image_processor(images, return_tensors="pt", **kwargs))
        if text is not None:
            count = len(inputs["pixel_values"]) if inputs else 1
            if isinstance(text, str):
                groups: Sequence[Any] = [[text]] * count
            elif text and all(isinstance(item, list | tuple) for item in text):
                groups = text
            else:
                groups = [text] if count == 1 else [[item] for item in text]
            if images is not None and len(groups) != count:
                raise ValueError(f"there is text for {len(groups)} images, and there are {count}")
            inputs.update(self._tokenize([sentence for group in groups for sentence in check_expressions(group)]))
            inputs["image_ids"] = torch.tensor([image for image, group in enumerate(groups) for _ in group])
        return BatchFeature(inputs, tensor_type=return_tensors)

    def _tokenize(self, sentences: list[str]) -> dict[str, Tensor]:
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        cleaned = [" ".join(sentence.split()) for sentence in sentences]
        encoded = self.tokenizer(cleaned, padding=True, split_special_tokens=True, return_tensors="pt", verbose=False)
        if (length := encoded["input_ids"].shape[1]) > self.tokenizer.model_max_length:
            raise ValueError(
                f"a text has {length} tokens, and the text encoder takes {self.tokenizer.model_max_length}"
            )
        return {name: encoded[name] for name in ("input_ids", "attention_mask")}

    def post_process_visual_grounding(
        self,
        outputs: GrounderOutput,
        target_sizes: Sequence[Sequence[int]] | Tensor,
        top_k: int = 1,
        nms_threshold: float | None = None,
    ) -> list[dict[str, Tensor]]:
        """For each expression its best distinct `boxes` (corners) and `scores`, given its image's (height, width)."""
        if top_k < 1:
            raise ValueError(f"top_k must be at least 1, not {top_k}")
        nms_threshold = self.model_config.nms_threshold if nms_threshold is None else nms_threshold
        sizes = list(target_sizes) * (len(outputs.scores) if len(target_sizes) == 1 else 1)
        results = []
        for scores, pred_boxes, size in zip(outputs.scores.detach(), outputs.pred_boxes, sizes, strict=True):
            boxes = pixel_corners(pred_boxes, size)
            real = max(int((scores > 0).sum()), 1) if top_k > 1 else 1
            kept = nms(boxes[:real], -torch.arange(real).to(boxes), nms_threshold)[:top_k]
            results.append({"scores": scores[kept], "boxes": boxes[kept]})
        return results
