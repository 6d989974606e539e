"""What a crop's sources say about each label of a prompt: yes, no, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_convert

from skyground.processing import ANY_OBJECT, Vocabulary
from skyground.training.crops import Coverage, Crop

YES, NO, UNKNOWN = 1, 0, -1
# No source labels every object, so unlabelled ground is only a weak "no" for that label.
OBJECT_BACKGROUND = 0.1
IGNORE_MARGIN = np.array([-2, -2, 2, 2])


@dataclass
class PartialLabels:
    vocabulary: Vocabulary
    exclusive_classes: bool  # an object of one class is of no unrelated class, whoever labels that

    def targets(self, crop: Crop, asked: Sequence[str]) -> dict[str, Tensor]:
        """RS-DINO's `labels` for one image. `asked` are the prompt's first labels; any others are absent."""
        side = crop.image.width
        answers = [next((name for name in self.vocabulary.lineage(own) if name in asked), None) for own in crop.labels]
        kept = [row for row, answer in enumerate(answers) if answer]
        known: dict[tuple[str, int], list[int]] = {}
        class_targets = []
        for label, patch in zip((crop.labels[row] for row in kept), _patches_of(crop)[kept].tolist(), strict=True):
            if (label, patch) not in known:
                known[label, patch] = [self._is_it(label, name, crop.patches[patch].coverage) for name in asked]
            class_targets.append(known[label, patch])
        regions, weights = self._ignore_regions(crop, asked)
        return {
            "class_labels": torch.tensor([asked.index(answer) for answer in answers if answer], dtype=torch.long),
            "boxes": box_convert(torch.from_numpy(crop.boxes[kept]).float() / side, "xyxy", "cxcywh"),
            "class_targets": torch.tensor(class_targets, dtype=torch.float32).reshape(len(kept), len(asked)),
            "size_tolerances": torch.from_numpy(crop.tolerances[kept]).float(),
            "ignore_regions": torch.from_numpy(regions).float() / side,
            "ignore_weights": torch.from_numpy(weights).float(),
        }

    def _is_it(self, label: str, name: str, coverage: Coverage) -> int:
        """Whether a box with this label is a `name`."""
        if self.vocabulary.is_a(label, name):
            return YES
        if self.vocabulary.is_a(name, label):  # a "vehicle" may be a bus, unless its source labels buses as such
            return NO if name in coverage.classes else UNKNOWN
        return NO if self.exclusive_classes or self._is_covered(name, coverage) else UNKNOWN

    def _is_covered(self, name: str, coverage: Coverage) -> bool:
        return any(broader in coverage.classes for broader in self.vocabulary.lineage(name))

    def _ignore_regions(self, crop: Crop, asked: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        is_a, regions = self.vocabulary.is_a, []
        weights: list[Sequence[float]] = []
        for box, coverage, scale in crop.patches:
            regions.append([*box, np.inf])
            weights.append(
                [self._is_covered(name, coverage) or OBJECT_BACKGROUND * (name == ANY_OBJECT) for name in asked]
            )
            for label, least_side in coverage.labelled_from.items():
                regions.append([*box, least_side * scale])
                weights.append([not is_a(name, label) for name in asked])
        related = {
            label: [not (is_a(label, name) or is_a(name, label)) for name in asked]
            for label in set(crop.ignored_labels)
        }
        regions += [[*box, np.inf] for box in crop.ignored_boxes + IGNORE_MARGIN]
        weights += [related[label] for label in crop.ignored_labels]
        return np.reshape(regions, (-1, 5)), np.array(weights, float).reshape(len(regions), len(asked))


def _patches_of(crop: Crop) -> np.ndarray:
    """The patch that holds each box's centre."""
    centres, patches = (crop.boxes[:, None, :2] + crop.boxes[:, None, 2:]) / 2, np.array([p.box for p in crop.patches])
    return ((centres >= patches[:, :2]) & (centres <= patches[:, 2:])).all(-1).argmax(1)
