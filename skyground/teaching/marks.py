"""What a user has marked on one image."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from skyground.processing import areas, intersections, iou

RIGHT, WRONG = "right", "wrong"
OTHER = "other"  # marked as another class
UNSURE = "unsure"  # neither an example nor background, such as an object that the image's edge cuts
SAME_MARK_IOU = 0.5


@dataclass(frozen=True)
class Marks:
    boxes: np.ndarray  # N, 4: corners in pixels
    verdicts: np.ndarray  # N
    points: np.ndarray  # N: whether only the centre was marked

    @classmethod
    def of(cls, boxes: Sequence[Sequence[float]], verdicts: Sequence[str], points: Sequence[bool]) -> Self:
        return cls(np.array(boxes, float).reshape(-1, 4), np.array(verdicts, object), np.array(points, bool))

    @classmethod
    def join(cls, parts: Sequence["Marks"]) -> Self:
        parts = [cls.of([], [], []), *parts]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.verdicts)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.boxes[rows], self.verdicts[rows], self.points[rows])

    @property
    def centres(self) -> np.ndarray:
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2

    @property
    def sides(self) -> np.ndarray:
        """The side of a square with each box's area."""
        return np.sqrt(areas(self.boxes))

    def are(self, *verdicts: str) -> np.ndarray:
        return np.isin(self.verdicts, verdicts)

    def moved(self, scale: float | np.ndarray = 1.0, shift: Sequence[float] | np.ndarray = (0, 0)) -> Self:
        return replace(self, boxes=self.boxes * np.resize(scale, 4) + np.tile(shift, 2))

    def unsure_of(self, rows: np.ndarray) -> Self:
        return replace(self, verdicts=np.where(rows, UNSURE, self.verdicts))

    def with_points_as(self, side: float) -> Self:
        squares = np.hstack([self.centres - side / 2, self.centres + side / 2])
        return replace(self, boxes=np.where(self.points[:, None], squares, self.boxes))

    def touching(self, window: np.ndarray) -> np.ndarray:
        return areas(intersections(self.boxes, window)) > 0

    def inside(self, window: np.ndarray) -> np.ndarray:
        return ((self.boxes[:, :2] >= window[:2] - 1) & (self.boxes[:, 2:] <= window[2:] + 1)).all(1)

    def updated_by(self, newer: "Marks") -> Self:
        """Both, but where they mark the same object, only the newer mark."""
        is_same = iou(self.boxes[:, None], newer.boxes[None]) >= SAME_MARK_IOU
        return self.join([self[is_same.sum(1) == 0], newer])
