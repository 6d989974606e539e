"""From a detector's queries on one tile to distinct boxes, and from a scene's merged boxes to the answer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms, nms

from .processing_base import pixel_corners
from .scene_detections import UNNAMED, Detections, iou, overlapping_pairs
from .scene_scanning import TileResult
from .scene_seams import LINK_IOU, SAME_OBJECT_IOU
from .text_labelling import PromptLabelling, rescale

MERGE_FLOOR = 0.1  # weaker pieces than the threshold still help to complete an object that a seam cuts
BUSY_SCORE = 0.7  # of the model's threshold
FULL_SHARE = 0.8  # of its queries


class Answer(NamedTuple):
    """A detector's output for one prompt."""

    label_logits: Tensor  # B, Q, L
    pred_boxes: Tensor  # B, Q, 4
    columns: Tensor  # L: each label's place among those of all prompts


def distinct_rows(boxes: Tensor, scores: Tensor, labels: Tensor, nms_threshold: float) -> Tensor:
    """NMS within each label, then across labels for boxes that plainly show one object. Best first."""
    rows = batched_nms(boxes, scores, labels, nms_threshold)
    return rows[nms(boxes[rows], scores[rows], SAME_OBJECT_IOU)]


class TileReader:
    """Scores stay the model's own until `answer` puts each class's fitted threshold at the model's common one."""

    def __init__(
        self, labelling: PromptLabelling, threshold: float, nms_threshold: float, config: Any, capacity: int
    ) -> None:
        self.labelling, self.threshold, self.nms_threshold = labelling, threshold, nms_threshold
        self.capacity, self.common_threshold = capacity, config.threshold
        self.is_fitted = bool(config.class_thresholds) and 0 < config.threshold < 1
        self.fitted = labelling.thresholds(config.class_thresholds or {}, config.threshold)
        lowest = rescale(np.array(threshold), config.threshold, self.fitted).min() if self.is_fitted else threshold
        self.floor = min(float(lowest), BUSY_SCORE * config.threshold, MERGE_FLOOR)

    def read(self, answers: Sequence[Answer], row: int, size: tuple[int, int]) -> TileResult:
        """`row` is the tile's place in the batch, and `size` its padded height and width."""
        boxes = pixel_corners(torch.cat([answer.pred_boxes[row] for answer in answers]), size)
        by_prompt = [(answer.label_logits[row].float().sigmoid(), answer.columns) for answer in answers]
        named = (self.labelling.name_queries(*prompt) for prompt in by_prompt)
        scores, labels, kinds = (torch.cat(field) for field in zip(*named, strict=True))
        parts = [self._distinct(boxes, scores, labels, kinds)]
        if (column := self.labelling.object_column) is not None:
            object_scores = torch.cat([(own * (columns == column)).sum(-1) for own, columns in by_prompt])
            unnamed = torch.full_like(labels, UNNAMED)
            parts.append(self._distinct(boxes, object_scores, unnamed, torch.full_like(labels, column)))
        # Crowding also lowers the scores, so a query counts as busy well below the threshold.
        busy = int((scores >= BUSY_SCORE * self.common_threshold).sum())
        return TileResult(Detections.join(parts), busy >= FULL_SHARE * self.capacity)

    def answer(self, found: Detections) -> Detections:
        """Best first, with labels that are places among the caller's."""
        if self.is_fitted:
            found = replace(found, scores=rescale(found.scores, self.fitted[found.kinds], self.common_threshold))
        found = found[found.scores >= self.threshold]
        is_unnamed = found.labels == UNNAMED
        named, unnamed = (self.labelling.to_labels(found[rows]) for rows in (~is_unnamed, is_unnamed))
        return Detections.join([named, _apart_from(named, unnamed)]).best_first()

    def _distinct(self, boxes: Tensor, scores: Tensor, labels: Tensor, kinds: Tensor) -> Detections:
        rows = ((scores >= self.floor) & (scores > 0)).nonzero()[:, 0]
        rows = rows[distinct_rows(boxes[rows], scores[rows], labels[rows], self.nms_threshold)]
        return Detections(
            boxes[rows].double().numpy(), scores[rows].double().numpy(), labels[rows].numpy(), kinds[rows].numpy()
        )


def _apart_from(named: Detections, others: Detections) -> Detections:
    """An object gets one label, and a name says more than "object" does."""
    if not (len(named) and len(others)):
        return others
    boxes, is_kept = np.concatenate([named.boxes, others.boxes]), np.ones(len(named) + len(others), bool)
    first, second = overlapping_pairs(boxes)
    is_kept[second[(first < len(named)) & (iou(boxes[first], boxes[second]) >= LINK_IOU)]] = False
    return others[is_kept[len(named) :]]
