"""The region proposal network. Boxes are corners in pixels, in float32."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import nms

from .common_boxes import apply_deltas, deltas_between, to_corners
from .common_constants import cell_indices, constant, extent_of
from .common_layers import ConstantLinear, as_tokens, gather_rows
from .common_targets import Targets
from .configuration_fr import FRGroundingConfig
from .fr_maps import per_position
from .fr_sampling import match_targets, sample

ASPECT_RATIOS = (0.5, 1.0, 2.0)
SINGLE_LEVEL_SIZES = (0.125, 0.25, 0.5, 1.0, 2.0)  # one level has to stand for five
POSITIVE_IOU, NEGATIVE_IOU, NMS_IOU = 0.7, 0.3, 0.7


class Proposals(NamedTuple):
    boxes: Tensor  # B, P, 4
    mask: Tensor  # B, P: false on padding


@constant
def make_anchors(
    shapes: tuple[tuple[int, ...], ...], strides: tuple[int, ...], cells: tuple[float, ...], device: torch.device
) -> Tensor:
    unit_sizes = torch.tensor([[side / ratio**0.5, side * ratio**0.5] for side in cells for ratio in ASPECT_RATIOS])
    levels = []
    for shape, stride in zip(shapes, strides, strict=True):
        centres = cell_indices(shape)[:, None] + 0.5
        levels.append(stride * torch.cat(torch.broadcast_tensors(centres, unit_sizes), -1).flatten(0, 1))
    return to_corners(torch.cat(levels)).to(device)


def clip_to(boxes: Tensor, size: Sequence[int]) -> Tensor:
    return boxes.clamp(min=0).minimum(extent_of(size, boxes.device))


def padded_nms(boxes: Tensor, count: int, iou_threshold: float) -> Tensor:
    """The first `count` rows that NMS keeps of boxes (B, N, 4) that come best first. -1 pads, so shapes are static."""
    slots = torch.arange(count, device=boxes.device)
    padding = torch.full((count,), -1, device=boxes.device)
    scores = -torch.arange(boxes.shape[1], device=boxes.device, dtype=boxes.dtype)
    return torch.stack([torch.cat([nms(image, scores, iou_threshold), padding])[slots] for image in boxes])


class RegionProposalNetwork(nn.Module):
    nms = staticmethod(padded_nms)

    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__()
        self.config, width = config, config.pyramid_dim
        factors = SINGLE_LEVEL_SIZES if len(config.feature_strides) == 1 else (1.0,)
        self.cells = tuple(config.anchor_cells * factor for factor in factors)
        self.anchor_count = len(self.cells) * len(ASPECT_RATIOS)
        self.conv = nn.Conv2d(width, width, 3, padding=1)
        self.objectness = nn.Linear(width, self.anchor_count)
        self.steps = ConstantLinear(width, 4 * self.anchor_count)  # the box deltas

    def forward(self, levels: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        """Each level's objectness logits (B, A, H, W), and the deltas (B, N, 4) from all anchors to their boxes."""
        hidden = [self.conv(level).relu_() for level in levels]
        deltas = torch.cat([self.steps(as_tokens(level)) for level in hidden], 1)
        return [per_position(self.objectness, level) for level in hidden], deltas.reshape(len(deltas), -1, 4).float()

    def propose(
        self, objectness: list[Tensor], deltas: Tensor, size: Sequence[int], targets: Targets | None
    ) -> tuple[Proposals, dict[str, Tensor]]:
        shapes = tuple(tuple(level.shape[2:]) for level in objectness)
        anchors = make_anchors(shapes, tuple(self.config.feature_strides), self.cells, deltas.device)
        anchors = anchors.expand(len(deltas), -1, -1)
        logits = torch.cat([as_tokens(level).flatten(1) for level in objectness], 1).float()
        losses = {} if targets is None else self._losses(logits, deltas, anchors, targets)
        return self._filter_proposals(logits.detach(), deltas.detach(), anchors, size), losses

    def _filter_proposals(self, logits: Tensor, deltas: Tensor, anchors: Tensor, size: Sequence[int]) -> Proposals:
        rows = logits.topk(min(self.config.rpn_candidates, logits.shape[1])).indices
        boxes = clip_to(apply_deltas(gather_rows(anchors, rows), gather_rows(deltas, rows)).nan_to_num(), size)
        # In training, a long tail of poor proposals would crowd the hard negatives out of the RoI sample.
        count = min(self.config.num_proposals, 2 * self.config.roi_samples if self.training else rows.shape[1])
        kept = self.nms(boxes, count, NMS_IOU)
        boxes = gather_rows(boxes, kept.clamp(min=0))
        return Proposals(boxes, (kept >= 0) & (boxes[..., 2:] > boxes[..., :2]).all(-1))

    def _losses(self, logits: Tensor, deltas: Tensor, anchors: Tensor, targets: Targets) -> dict[str, Tensor]:
        """The first two terms of Eq. 19."""
        iou, gt_indices, is_closest = match_targets(anchors, targets)
        positive = is_closest | (iou >= POSITIVE_IOU)
        rows, is_sampled = sample(positive, ~positive & (iou < NEGATIVE_IOU), self.config.rpn_samples, 0.5)
        positive = positive.gather(1, rows) & is_sampled
        gt_deltas = deltas_between(gather_rows(anchors, rows), gather_rows(targets.boxes, gt_indices.gather(1, rows)))
        errors = functional.smooth_l1_loss(gather_rows(deltas, rows), gt_deltas, reduction="none", beta=1 / 9)
        logits = logits.gather(1, rows)[is_sampled]
        is_object = positive[is_sampled].float()
        return {
            "rpn_class": functional.binary_cross_entropy_with_logits(logits, is_object),
            "rpn_box": errors[positive].mean(-1).sum() / positive.sum().clamp(min=1),
        }
