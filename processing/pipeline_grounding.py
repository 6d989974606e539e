"""The `visual-grounding` pipeline: a sentence in, one box out."""

import re
import warnings
from typing import Any

import torch

from .pipeline_base import ScenePipeline, box_dict
from .pixels import PixelSource
from .prompts import check_expressions, spoken

TRUSTED_REDUCTION = 4


class LowScoreWarning(UserWarning):
    """The best box is returned all the same, but is not to be trusted."""


def named_class(text: str, trained_labels: dict[str, list[str]] | None) -> str | None:
    """The first trained class that a sentence mentions, by any of its wordings."""
    names = {wording: name for name, wordings in (trained_labels or {}).items() for wording in wordings}
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    found = re.search(rf"\b({pattern})\b", spoken(text)) if names else None
    return names[found[1]] if found else None


class GroundingPipeline(ScenePipeline):
    text_argument = "text"
    cpu_batch_size, gpu_batch_size = 4, 16  # expressions
    model_options = ("top_k", "threshold", "heat_maps", "batch_size")

    def __call__(self, image: Any, text: Any = None, **options: Any) -> Any:
        """One {"score", "text", "label", "box"} for a sentence, and a list for a list. With `top_k`, each is a list.

        `label` is the trained class that the sentence names, or else the sentence.
        """
        return self.run(image, text, **options)

    def check_text(self, text: Any) -> str | list[str]:
        expressions = check_expressions(text)
        return text if isinstance(text, str) else expressions

    def _forward(
        self,
        inputs: dict[str, Any],
        top_k: int | None = None,
        threshold: float | None = None,
        heat_maps: bool = False,
        batch_size: int | None = None,
    ) -> Any:
        source: PixelSource = inputs["source"]
        texts, config, size = check_expressions(inputs["text"]), self.model.config, self.processor.image_processor.size
        shape = (size["height"], size["width"])
        if (reduction := max(source.height / shape[0], source.width / shape[1])) > TRUSTED_REDUCTION:
            source.notes.append(
                f"seen whole at 1/{reduction:.0f} of its size, so small objects are lost; crop it first"
            )
        pixels = self.pixel_values([source.read_resized((0, 0, source.width, source.height), shape[::-1])])
        levels = self.model.encode_images(pixels)
        batch_size = batch_size or self.default_batch_size()
        answers = []
        for first in range(0, len(texts), batch_size):
            batch = texts[first : first + batch_size]
            tokens = self.processor(text=batch).to(self.device)
            sentences = self.model.encode_sentences(tokens["input_ids"], tokens["attention_mask"])
            output = self.model.ground(levels, tokens["image_ids"], sentences, shape, heat_maps)
            best = self.processor.post_process_visual_grounding(
                output, [(source.height, source.width)], 1 if top_k is None else top_k, config.nms_threshold
            )
            for row, (text, found) in enumerate(zip(batch, best, strict=True)):
                rows = self._rows(text, found, config.threshold if threshold is None else threshold)
                if heat_maps:
                    names = ("feature_maps", "objectness_maps")
                    rows[0].update({name: [level[row].cpu().numpy() for level in output[name]] for name in names})
                answers.append(rows[0] if top_k is None else rows)
        return answers[0] if isinstance(inputs["text"], str) else answers

    def _rows(self, text: str, found: dict[str, torch.Tensor], threshold: float) -> list[dict[str, Any]]:
        scores, label = found["scores"].tolist(), named_class(text, self.model.config.trained_labels) or text
        if scores[0] < threshold:
            message = f"the best box for {text!r} scores {scores[0]:.2f}, too low to trust (under {threshold:.2f})"
            warnings.warn(message, LowScoreWarning, stacklevel=1)
        boxes = map(box_dict, found["boxes"].tolist())
        return [
            {"score": score, "text": text, "label": label, "box": box} for score, box in zip(scores, boxes, strict=True)
        ]

    def postprocess(self, outputs: Any) -> Any:
        return outputs
