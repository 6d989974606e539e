"""Dense proposals, our addition: several tokens learn each box, and only the best of them becomes a query.

One match for each box gives a small model too little to learn from. The assignment is task-aligned (Feng et al.,
2021), and the queries are distinct (Zhang et al., 2023).
"""

import torch
from torch import Tensor
from torch.nn import functional

from .common_boxes import overlaps, to_corners, within_tolerance
from .common_constants import cell_indices, constant
from .common_layers import gather_rows
from .common_targets import Targets
from .dino_geometry import Shapes, TokenGrid
from .dino_heads import Prediction
from .dino_matching import NEIGHBOUR_IOU, Assignment

TOKENS_FOR_A_BOX = 5
IOU_POWER, SCORE_POWER = 4.0, 0.5
LEAST_CELLS = 1.5  # a box's side, on every level that may learn it but the finest
LEAST_REACH = 0.75  # in cells: a box that is smaller than a cell still gets the tokens around it
DUPLICATE_IOU = 0.65


@constant
def _around(device: torch.device) -> Tensor:
    return (cell_indices((3, 3)) - 1).to(device)  # 9, 2


@torch.no_grad()
def assign_densely(proposals: Prediction, targets: Targets, grid: TokenGrid) -> Assignment:
    """Each box takes its best tokens among the 3 × 3 around its centre on each level."""
    centres, sides = (part[:, :, None, None] * grid.extents[:, None] for part in targets.boxes.chunk(2, -1))
    cells = centres.floor() + _around(centres.device)  # B, M, levels, 9, 2
    is_on_map = ((cells >= 0) & (cells < grid.extents[:, None])).all(-1)
    is_inside = ((cells + 0.5 - centres).abs() <= (sides / 2).clamp(min=LEAST_REACH)).all(-1)
    is_large_enough = sides.prod(-1) >= LEAST_CELLS**2
    is_large_enough[:, :, 0] = True
    is_usable = (is_on_map & targets.mask[..., None, None]).flatten(2)  # B, M, C
    is_candidate = is_usable & (is_inside & is_large_enough).flatten(2)
    _, widths, starts = grid.layout.T[..., None]
    tokens = (starts + cells[..., 1] * widths + cells[..., 0]).long().flatten(2) * is_usable

    pred_boxes = gather_rows(proposals.boxes, tokens.flatten(1)).unflatten(1, tokens.shape[1:])  # B, M, C, 4
    gt_boxes = within_tolerance(targets.boxes[:, :, None], pred_boxes, targets.size_tolerances[..., None])
    iou, _ = overlaps(to_corners(pred_boxes), to_corners(gt_boxes))
    places = tokens * proposals.logits.shape[-1] + targets.labels[..., None]
    scores = proposals.logits.flatten(1).gather(1, places.flatten(1)).view_as(iou).sigmoid()
    alignment = ((iou + 0.01) ** IOU_POWER * scores**SCORE_POWER).masked_fill(~is_candidate, -1)
    is_match = is_candidate & (alignment >= alignment.topk(TOKENS_FOR_A_BOX).values[..., -1:])
    is_neighbour = is_usable & (iou >= NEIGHBOUR_IOU)
    token_count = proposals.boxes.shape[1]
    return Assignment(*(_best_claims(tokens, iou, claims, token_count) for claims in (is_match, is_neighbour)))


def _best_claims(tokens: Tensor, iou: Tensor, is_claimed: Tensor, token_count: int) -> Tensor:
    """For each token, the box that fits it best among those that claim it, or -1."""
    box_count = tokens.shape[1]
    bids = (iou * 1e6).long() * box_count + torch.arange(box_count, device=iou.device)[:, None]
    bids = bids.masked_fill(~is_claimed, -1).flatten(1)
    best = bids.new_full((len(bids), token_count), -1).scatter_reduce(1, tokens.flatten(1), bids, "amax")
    return torch.where(best < 0, -1, best % box_count)


def is_duplicate(scores: Tensor, boxes: Tensor, shapes: Shapes) -> Tensor:
    """(B, N): whether an adjacent token proposes the same box with a higher score. It is NMS with fixed shapes."""
    fields = torch.cat([to_corners(boxes), scores[..., None]], -1).transpose(1, 2)  # B, 5, N
    duplicates = []
    for level, (height, width) in zip(fields.split([h * w for h, w in shapes], 2), shapes, strict=True):
        own = level.unflatten(2, (height, width))  # B, 5, H, W
        padded = functional.pad(own, (1, 1, 1, 1))
        shifts = [(y, x) for y in range(3) for x in range(3) if (y, x) != (1, 1)]
        adjacent = torch.stack([padded[:, :, y : y + height, x : x + width] for y, x in shifts], 2)  # B, 5, 8, H, W
        iou, _ = overlaps(own[:, :4, None].movedim(1, -1), adjacent[:, :4].movedim(1, -1))
        duplicates.append(((iou > DUPLICATE_IOU) & (adjacent[:, 4] > own[:, 4, None])).any(1).flatten(1))
    return torch.cat(duplicates, 1)
