"""Training batches for a lesson: crops around its examples, its guesses and what is marked as something else."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import datasets
import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_convert

from skyground.data.builder import LabelledSet
from skyground.processing import ArraySource
from skyground.teaching.chips import Chip
from skyground.teaching.guesses import Guesses
from skyground.teaching.marks import OTHER, RIGHT, UNSURE, WRONG, Marks
from skyground.training.crops import Crop, Cropper, SceneCache
from skyground.training.mosaic import draw_crop
from skyground.training.recipe import Augmentation, Source

GUESSED = "guessed"
CROP_SHARES = {RIGHT: 1.0, WRONG: 0.7, GUESSED: 0.6, OTHER: 0.4}  # once there are `AMPLE` boxes of that kind
AMPLE = 5
AUGMENTATION = Augmentation(
    crop_size=192, scales=(0.625, 1.0, 1.6), mosaic=0.5, rotation=0.3, stretch=1.2, grey=0.05, gamma=0.2
)


class Batch(NamedTuple):
    pixels: Tensor  # B, H, W, 3
    labels: list[dict[str, Tensor]]


class Exercises:
    """`targets` gives the lesson's class for each kind of box that is to be found. Other kinds are background."""

    def __init__(
        self,
        chips: Sequence[Chip],
        marks: Sequence[Marks],
        guesses: Sequence[Guesses],
        targets: dict[str, int],
        augmentation: Augmentation,
    ) -> None:
        self.targets, self.class_count, self.augmentation = targets, max(targets.values()) + 1, augmentation
        cache, rows = SceneCache(0), []
        for number, (chip, own, (alike, doubtful)) in enumerate(zip(chips, marks, guesses, strict=True)):
            cache.scenes[str(number)] = ArraySource(str(number), np.asarray(chip.image))
            kinds = [*own.verdicts.tolist(), *[GUESSED] * len(alike), *[UNSURE] * len(doubtful)]
            rows.append(
                {
                    "image": str(number),
                    "labels": kinds,
                    "boxes": np.vstack([own.boxes, alike, doubtful]).tolist(),
                    "points": [*own.points.tolist(), *[False] * (len(kinds) - len(own))],
                    "crowds": [kind == UNSURE for kind in kinds],
                }
            )
        data = LabelledSet(datasets.Dataset.from_list(rows), [])
        self.cropper = Cropper(data, Source(dataset="examples"), augmentation, cache)
        counts = Counter(kind for row in rows for kind in row["labels"])
        shares = [CROP_SHARES.get(kind, 0) * min(counts[kind], AMPLE) for kind in self.cropper.rows_by_class]
        self.cropper.class_shares = np.divide(shares, sum(shares))

    def draw(self, count: int, background_weight: float, rng: np.random.Generator) -> Batch:
        crops = [draw_crop(lambda: self.cropper, self.augmentation, rng) for _ in range(count)]
        pixels = torch.from_numpy(np.stack([np.asarray(crop.image) for crop in crops]))
        return Batch(pixels, [self._labels(crop, background_weight) for crop in crops])

    def _labels(self, crop: Crop, background_weight: float) -> dict[str, Tensor]:
        side = crop.image.width
        kept = [row for row, kind in enumerate(crop.labels) if kind in self.targets]
        ignored = crop.ignored_boxes[np.isin(crop.ignored_labels, [*self.targets, UNSURE])]
        regions = torch.tensor([[*box, np.inf] for box in [(0, 0, side, side), *ignored.tolist()]])
        weights = torch.tensor([background_weight, *[0.0] * len(ignored)])
        return {
            "class_labels": torch.tensor([self.targets[crop.labels[row]] for row in kept], dtype=torch.long),
            "boxes": box_convert(torch.from_numpy(crop.boxes[kept]).float() / side, "xyxy", "cxcywh"),
            "size_tolerances": torch.from_numpy(crop.tolerances[kept]).float(),
            "ignore_regions": regions / side,
            "ignore_weights": weights[:, None].expand(-1, self.class_count),
        }
