"""The region proposal network. Boxes are corners in pixels, in float32."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import nms

from .common_boxes import apply_steps, steps_between, to_corners
from .common_constants import cell_indices, constant, extent_of
from .common_layers import ConstantLinear, gather_rows
from .common_targets import Targets
from .configuration_fr import FRGroundingConfig
from .fr_fusion import as_tokens
from .fr_pyramid import per_position
from .fr_sampling import nearest_targets, sample
from .kernel_base import use_kernels
from .kernel_suppression import MOST_CANDIDATES, fused_suppression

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


def suppress(boxes: Tensor, count: int, most_iou: float) -> Tensor:
    """The first `count` rows that NMS keeps of boxes (B, N, 4) that come best first. -1 pads, so shapes are static."""
    places, spare = torch.arange(count, device=boxes.device), torch.full((count,), -1, device=boxes.device)
    scores = -torch.arange(boxes.shape[1], device=boxes.device, dtype=boxes.dtype)
    return torch.stack([torch.cat([nms(image, scores, most_iou), spare])[places] for image in boxes])


class RegionProposalNetwork(nn.Module):
    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__()
        self.config, width = config, config.pyramid_dim
        factors = SINGLE_LEVEL_SIZES if len(config.feature_strides) == 1 else (1.0,)
        self.cells = tuple(config.anchor_cells * factor for factor in factors)
        self.anchor_count = len(self.cells) * len(ASPECT_RATIOS)
        self.conv = nn.Conv2d(width, width, 3, padding=1)
        self.objectness = nn.Linear(width, self.anchor_count)
        self.steps = ConstantLinear(width, 4 * self.anchor_count)

    def forward(self, levels: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        """Each level's objectness logits (B, A, H, W), and the steps (B, N, 4) from all anchors to their boxes."""
        hidden = [self.conv(level).relu_() for level in levels]
        steps = torch.cat([self.steps(as_tokens(level)) for level in hidden], 1)
        return [per_position(self.objectness, level) for level in hidden], steps.reshape(len(steps), -1, 4).float()

    def propose(
        self, objectness: list[Tensor], steps: Tensor, size: Sequence[int], targets: Targets | None
    ) -> tuple[Proposals, dict[str, Tensor]]:
        shapes = tuple(tuple(level.shape[2:]) for level in objectness)
        anchors = make_anchors(shapes, tuple(self.config.feature_strides), self.cells, steps.device)
        anchors = anchors.expand(len(steps), -1, -1)
        logits = torch.cat([as_tokens(level).flatten(1) for level in objectness], 1).float()
        losses = {} if targets is None else self._losses(logits, steps, anchors, targets)
        return self._best_distinct(logits.detach(), steps.detach(), anchors, size), losses

    def _best_distinct(self, logits: Tensor, steps: Tensor, anchors: Tensor, size: Sequence[int]) -> Proposals:
        rows = logits.topk(min(self.config.rpn_candidates, logits.shape[1])).indices
        boxes = clip_to(apply_steps(gather_rows(anchors, rows), gather_rows(steps, rows)).nan_to_num(), size)
        # In training, a long tail of poor proposals would crowd the hard negatives out of the RoI sample.
        count = min(self.config.num_proposals, 2 * self.config.roi_samples if self.training else rows.shape[1])
        is_fused = use_kernels(boxes) and rows.shape[1] <= MOST_CANDIDATES
        kept = (fused_suppression if is_fused else suppress)(boxes, count, NMS_IOU)
        boxes = gather_rows(boxes, kept.clamp(min=0))
        return Proposals(boxes, (kept >= 0) & (boxes[..., 2:] > boxes[..., :2]).all(-1))

    def _losses(self, logits: Tensor, steps: Tensor, anchors: Tensor, targets: Targets) -> dict[str, Tensor]:
        iou, owners, is_closest = nearest_targets(anchors, targets)
        positive = is_closest | (iou >= POSITIVE_IOU)
        rows, used = sample(positive, ~positive & (iou < NEGATIVE_IOU), self.config.rpn_samples, 0.5)
        positive = positive.gather(1, rows) & used
        goals = steps_between(gather_rows(anchors, rows), gather_rows(targets.boxes, owners.gather(1, rows)))
        errors = functional.smooth_l1_loss(gather_rows(steps, rows), goals, reduction="none", beta=1 / 9)
        return {
            "rpn_class": functional.binary_cross_entropy_with_logits(
                logits.gather(1, rows)[used], positive[used].float()
            ),
            "rpn_box": errors[positive].mean(-1).sum() / positive.sum().clamp(min=1),
        }
