"""From a detector's queries on one tile to distinct boxes, and from a scene's merged boxes to the answer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms, nms

from .naming import Named
from .processing_base import pixel_corners
from .scene_detections import UNNAMED, Detections, areas, matching_pairs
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


def check_limits(threshold: float, top_k: int | None) -> None:
    if not 0 <= threshold <= 1:
        raise ValueError(f"the threshold must be from 0 to 1, not {threshold}")
    if top_k is not None and top_k < 1:
        raise ValueError(f"top_k must be at least 1, not {top_k}")


def distinct_rows(boxes: Tensor, scores: Tensor, labels: Tensor, nms_threshold: float) -> Tensor:
    """NMS within each label, then across labels for boxes that plainly show one object. Best first."""
    rows = batched_nms(boxes, scores, labels, nms_threshold)
    return rows[nms(boxes[rows], scores[rows], SAME_OBJECT_IOU)]


class TileReader:
    """Scores stay the model's own until `calibrated` puts each class's fitted threshold at the model's common one."""

    def __init__(
        self, labelling: PromptLabelling, threshold: float, nms_threshold: float, config: Any, capacity: int
    ) -> None:
        self.labelling, self.threshold, self.nms_threshold = labelling, threshold, nms_threshold
        self.capacity, self.common_threshold = capacity, config.threshold
        overlaps = labelling.thresholds(config.class_nms_thresholds or {}, 1.0).tolist()
        is_default = nms_threshold == config.nms_threshold
        self.stricter_nms = {
            label: value for label, value in enumerate(overlaps) if is_default and value < nms_threshold
        }
        self.full_score_size = config.full_score_size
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

    def calibrated(self, found: Detections) -> Detections:
        if not self.is_fitted:
            return found
        scores = rescale(found.scores, self.fitted[found.kinds], self.common_threshold)
        if self.full_score_size:  # few pixels are weak evidence: a small box still passes, but ranks lower
            shares = np.where(found.labels == UNNAMED, 1, areas(found.boxes) / self.full_score_size**2).clip(max=1)
            scores -= (scores - self.common_threshold).clip(0) * (1 - shares)
        return replace(found, scores=scores)

    def answer(self, found: Detections, by_name: Named | None = None) -> Detections:
        """Best first, with labels that are places among the caller's.

        An object gets one label, the one that says most and is surest: "red car", "car", an untrained name, "object".
        """
        found = self.calibrated(found)
        found = found[found.scores >= self.threshold]
        is_unnamed = found.labels == UNNAMED
        named, unnamed = (self.labelling.to_labels(found[rows]) for rows in (~is_unnamed, is_unnamed))
        if by_name is not None:
            named = _add_apart(_add_apart(by_name.refined, named, SAME_OBJECT_IOU), by_name.novel, LINK_IOU)
        return _add_apart(named, unnamed, LINK_IOU).best_first()

    def _distinct(self, boxes: Tensor, scores: Tensor, labels: Tensor, kinds: Tensor) -> Detections:
        rows = ((scores >= self.floor) & (scores > 0)).nonzero()[:, 0]
        rows = rows[distinct_rows(boxes[rows], scores[rows], labels[rows], self.nms_threshold)]
        for label, overlap in self.stricter_nms.items():
            own = rows[labels[rows] == label]
            rows = rows[(labels[rows] != label) | torch.isin(rows, own[nms(boxes[own], scores[own], overlap)])]
        return Detections(
            boxes[rows].double().numpy(), scores[rows].double().numpy(), labels[rows].numpy(), kinds[rows].numpy()
        )


def _add_apart(found: Detections, others: Detections, same_iou: float) -> Detections:
    """`found`, and those of the others that show none of its objects."""
    _, repeats = matching_pairs(found.boxes, others.boxes, same_iou)
    return Detections.join([found, others[np.delete(np.arange(len(others)), repeats)]])
