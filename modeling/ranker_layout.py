"""Where the candidates lie, in the picture's frame and in the compass's. A box here is (x, y, width, height)."""

from dataclasses import dataclass, replace
from typing import NotRequired, Self, TypedDict

import torch
from scipy.spatial import KDTree
from torch import Tensor
from torchvision.ops import box_convert

from .ranker_looks import Looks
from .ranker_meaning import DIRECTIONS, WINDS


class Candidates(TypedDict):
    """The boxes that one sentence may speak of."""

    boxes: Tensor  # N, 4: corners in pixels
    confidences: Tensor  # N: 0.5 is where their detector starts to believe in a box
    named: Tensor  # N, W: the words of the sentence that name each box
    frame: Tensor  # 4: the corners of the picture
    to_ground: NotRequired[Tensor]  # 2, 2: from a step in pixels to one eastwards and southwards


@dataclass(frozen=True)
class Layout:
    """Some of the candidates, in square pixels around the picture's centre."""

    rows: Tensor  # their places among all
    boxes: Tensor
    looks: Looks
    extent: Tensor  # 2
    to_compass: Tensor  # 2, 2: a turn, perhaps with a mirror

    @classmethod
    def of(cls, candidates: Candidates, looks: Looks | None) -> Self:
        frame, corners = candidates["frame"], candidates["boxes"]
        to_ground = candidates.get("to_ground", torch.eye(2)).to(corners)
        pixel = to_ground.norm(dim=0)
        stretch = pixel / pixel.min()
        centred = (corners - ((frame[:2] + frame[2:]) / 2).repeat(2)) * stretch.repeat(2)
        centres, sizes = box_convert(centred, "xyxy", "cxcywh").float().split(2, -1)
        boxes = torch.cat([centres, sizes.clamp(min=1e-3)], -1)
        extent = ((frame[2:] - frame[:2]) * stretch).float()
        rows = torch.arange(len(boxes), device=boxes.device)
        return cls(rows, boxes, looks or Looks.unseen(boxes), extent, (to_ground / pixel).float())

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, kept: Tensor) -> Self:
        looks = Looks(*(values[kept] for values in self.looks))
        return replace(self, rows=self.rows[kept], boxes=self.boxes[kept], looks=looks)

    def facing(self, direction: str) -> Tensor:
        """The boxes, turned so that a side's direction is along x, and a corner's along x and y."""
        centres, sizes = self.boxes.split(2, -1)
        if direction in WINDS:
            centres, sizes = centres @ self.to_compass.T, (sizes.square() @ self.to_compass.T.square()).sqrt()
        return torch.cat([_facing(centres, direction), _facing(sizes, direction).abs()], -1)

    def places(self, direction: str) -> Tensor:
        """Centres from -1 to 1 across the picture, turned likewise. A turned scene still reaches every corner."""
        places = self.boxes[:, :2] / (self.extent / 2)
        if direction in WINDS:
            turned = self.boxes[:, :2] @ self.to_compass.T / (self.to_compass.abs() @ self.extent)
            places = turned * (places.abs().amax(1) / turned.abs().amax(1).clamp(min=1e-9))[:, None]
        return _facing(places, direction)

    @property
    def axes(self) -> Tensor:
        """Each object's length and breadth, which for a slanted one are not its box's sides."""
        width, height = self.boxes[:, 2:].unbind(-1)
        spread = torch.hypot(width**2 - height**2, 2 * self.looks.slant.clamp(-0.95, 0.95) * width * height)
        total = width**2 + height**2
        return (torch.stack([total + spread, total - spread], -1) / 2).clamp(min=1e-6).sqrt()

    def neighbours(self, others: "Layout", count: int) -> Tensor:
        """For each of these boxes, the places of up to `count` of the others: all, or the nearest."""
        if len(others) <= count:
            return torch.arange(len(others), device=self.rows.device).expand(len(self), -1)
        tree = KDTree(others.boxes[:, :2].cpu().numpy())
        return torch.from_numpy(tree.query(self.boxes[:, :2].cpu().numpy(), count)[1]).to(self.rows.device)


def reach(boxes: Tensor, landmarks: Tensor) -> Tensor:
    """How far a box is from a landmark. Beside a long one, its centre line counts as much as its centre."""
    offsets, sizes = (boxes[..., :2] - landmarks[..., :2]).abs(), landmarks[..., 2:]
    centre_line = (sizes - sizes.amin(-1, keepdim=True)) / 2
    return (offsets.norm(dim=-1) + (offsets - centre_line).relu().norm(dim=-1)) / 2


def shared_area(first: Tensor, second: Tensor) -> Tensor:
    overlap = (first[..., 2:] + second[..., 2:]) / 2 - (first[..., :2] - second[..., :2]).abs()
    return overlap.relu().minimum(first[..., 2:]).minimum(second[..., 2:]).prod(-1)


def _facing(points: Tensor, direction: str) -> Tensor:
    across, down = DIRECTIONS.get(direction, (1, 1))
    points = points * points.new_tensor([across or 1, down or 1])
    return points if across else points.flip(-1)
