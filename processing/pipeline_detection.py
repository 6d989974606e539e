"""The `zero-shot-object-detection` pipeline: all labels at once, on an image of any size."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import batched_nms, nms

from .detections import Detections
from .grouping import Job
from .overlap import fetch_later
from .pipeline_base import ScenePipeline, box_dict
from .processing_base import best_labels, pixel_corners
from .prompts import check_labels, encode_prompts, split_into_prompts, spoken
from .scaling import InputSize, choose_scale
from .scanning import Scanner, Tile, TileResult
from .seams import SAME_OBJECT_IOU

MERGE_FLOOR = 0.1  # weaker pieces than the threshold still help to complete an object that a seam cuts
BUSY_SCORE = 0.7  # of the model's threshold
FULL_SHARE = 0.8  # of its queries

Predictor = Callable[[Tensor], Iterator[tuple[Tensor, Tensor]]]  # pixels to (label logits, boxes) for each prompt


class DetectionPipeline(ScenePipeline):
    text_argument = "candidate_labels"
    cpu_batch_size, gpu_batch_size = 1, 8  # tiles
    mixes_texts = False
    capacity_setting = "num_queries"
    model_options = ("threshold", "top_k", "scale", "whole_size", "nms_threshold", "batch_size", "on_progress")

    def __call__(self, image: Any, candidate_labels: Any = None, **options: Any) -> Any:
        """For each image a list of {"score", "label", "box"}, best first. A label is one of the caller's strings."""
        return self.run(image, options.pop("text_queries", candidate_labels), **options)

    def check_text(self, text: Any) -> list[str]:
        return check_labels(text)

    def _forward(
        self,
        jobs: list[Job],
        batch_size: int,
        threshold: float | None = None,
        top_k: int | None = None,
        scale: float | None = None,
        whole_size: int | None = None,
        nms_threshold: float | None = None,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> list[tuple[Detections, list[str]]]:
        config = self.model.config
        threshold = config.threshold if threshold is None else threshold
        if not 0 <= threshold <= 1:
            raise ValueError(f"the threshold must be from 0 to 1, not {threshold}")

        def report(done: int, known: int) -> None:
            self.model.expect_passes((known - done + known * jobs[-1].following // len(jobs)) // batch_size)
            if on_progress:
                on_progress(done, known)

        sources, (labels, predict) = [job.source for job in jobs], self._predictor(jobs[0].text)
        floor = min(threshold, BUSY_SCORE * config.threshold, MERGE_FLOOR)
        detect = partial(self._detect_tiles, predict, floor, nms_threshold or config.nms_threshold)
        scanner = Scanner(detect, config.tile_size, config.tile_overlap, batch_size, report)
        if whole_size is not None:
            by_source = scanner.glance(sources, whole_size)
        else:
            resolutions, input_size = config.ground_resolutions, InputSize.of(self.processor.image_processor)
            scales = [choose_scale(source, resolutions, input_size) if scale is None else scale for source in sources]
            by_source = scanner.scan(sources, scales, input_size)
        return [(found[found.scores >= threshold][:top_k], labels) for found in by_source]

    def postprocess(self, outputs: tuple[Detections, list[str]]) -> list[dict[str, Any]]:
        found, labels = outputs
        rows = zip(found.scores.tolist(), found.labels.tolist(), found.boxes.tolist(), strict=True)
        return [{"score": score, "label": labels[label], "box": box_dict(box)} for score, label, box in rows]

    def _predictor(self, labels: list[str]) -> tuple[list[str], Predictor]:
        """The labels in the order that the predictor numbers them, and the predictor. The text is encoded once."""
        model, tokenizer = self.model, self.processor.tokenizer
        prompts = split_into_prompts(tokenizer, labels, model.config.max_text_len)
        encoded = (self.ensure_tensor_on_device(**encode_prompts(tokenizer, [prompt])) for prompt in prompts)
        texts = [model.text_encoder(**ids) for ids in encoded]

        def predict(pixels: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
            image = model.encode_images(pixels)
            for text in texts:
                output = model.detect(image, text)
                yield output.label_logits, output.pred_boxes

        return [label for prompt in prompts for label in prompt], predict

    def _detect_tiles(
        self, predict: Predictor, floor: float, nms_threshold: float, tiles: list[Tile]
    ) -> Iterator[TileResult]:
        """Starts the model. Nothing waits for it until the results are iterated."""
        size, answers, offset = tiles[0].padded_size, [], 0
        for label_logits, pred_boxes in predict(self.pixel_values([tile.pixels for tile in tiles], size)):
            scores, places = best_labels(label_logits)
            answers.append((pred_boxes, scores, places + offset))
            offset += label_logits.shape[-1]
        fetch = fetch_later(*(torch.cat(field, 1) for field in zip(*answers, strict=True)))

        def results() -> Iterator[TileResult]:
            pred_boxes, scores, places = fetch()
            self.check_scores(scores)
            boxes = pixel_corners(pred_boxes, size)
            for row, kept in enumerate((scores >= floor) & (scores > 0)):
                yield self._distinct(boxes[row, kept], scores[row, kept], places[row, kept], nms_threshold)

        return results()

    def _distinct(self, boxes: Tensor, scores: Tensor, labels: Tensor, nms_threshold: float) -> TileResult:
        config = self.model.config
        rows = batched_nms(boxes, scores, labels, nms_threshold)
        rows = rows[nms(boxes[rows], scores[rows], SAME_OBJECT_IOU)]
        found = Detections(boxes[rows].double().numpy(), scores[rows].double().numpy(), labels[rows].numpy())
        # Crowding also lowers the scores, so a query counts as busy well below the threshold.
        busy = int((scores >= BUSY_SCORE * config.threshold).sum())
        return TileResult(found, busy >= FULL_SHARE * getattr(config, self.capacity_setting))


class FixedClassPipeline(DetectionPipeline):
    """The same path for the pre-training detector, whose labels must be among its classes."""

    capacity_setting = "num_proposals"

    def _predictor(self, labels: list[str]) -> tuple[list[str], Predictor]:
        classes = self.model.config.classes
        if unknown := [label for label in labels if spoken(label) not in classes]:
            raise ValueError(f"this detector has no class {unknown[0]!r}; its classes are {', '.join(classes)}")
        labels = sorted(labels)
        columns = [classes.index(spoken(label)) for label in labels]

        def predict(pixels: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
            output = self.model(pixels)
            yield output.label_logits[..., columns], output.pred_boxes

        return labels, predict
