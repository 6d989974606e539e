"""From a query's scores to one of the caller's labels, with a score that means the same for every class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from .scene_detections import UNNAMED, Detections
from .text_vocabulary import ANY_OBJECT, Vocabulary

KIND_SHARE = 0.5  # of its class's score, above which a box is of a kind


def rescale(scores: np.ndarray, source: np.ndarray | float, target: np.ndarray | float) -> np.ndarray:
    """Multiply the odds so that a score of `source` becomes `target`. The order within a class stays."""
    factor = target * (1 - source) / (source * (1 - target))
    return scores * factor / (1 + scores * (factor - 1))


@dataclass
class PromptLabelling:
    """The prompt holds the caller's labels, and a query takes the best."""

    labels: list[str]
    vocabulary: Vocabulary
    object_column: int | None = None  # in the prompt, if boxes around any object are wanted besides the named ones

    @property
    def prompt(self) -> list[str]:
        return self.labels

    def name_queries(self, scores: Tensor, columns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For (Q, L) scores of the prompt's `columns`: each query's score, its label, and its narrowest label."""
        best, places = scores.max(-1)
        return best, columns[places], columns[places]

    def thresholds(self, by_class: Mapping[str, float], default: float) -> np.ndarray:
        return np.array([self.vocabulary.inherited(label, by_class, default) for label in self.prompt])

    def sought(self, more_classes: Sequence[str]) -> list[int]:
        """The labels, as `name_queries` gives them, whose boxes may be part of the answer."""
        return list(range(len(self.prompt)))

    def to_labels(self, found: Detections) -> Detections:
        return found


class VocabularyLabelling(PromptLabelling):
    """The prompt is always the whole vocabulary, so no label's boxes depend on what else is asked.

    A box is of the best-scoring broad class, and perhaps of a kind of that. It goes to the narrowest label that fits.
    """

    def __init__(self, labels: Sequence[str], vocabulary: Vocabulary, needs_proposals: bool = False) -> None:
        super().__init__(sorted(labels), vocabulary)
        classes = self.prompt
        owners: dict[str | None, int] = {}
        # Of two synonyms, the class's own name gets the boxes.
        for place in sorted(range(len(labels)), key=lambda place: self.labels[place] not in classes):
            owners.setdefault(vocabulary.class_of(self.labels[place]), place)
        lineages = [[name for name in vocabulary.lineage(own) if name != ANY_OBJECT] for own in classes]
        self.places = np.array([next((owners[name] for name in names if name in owners), -1) for names in lineages])
        self.object_place = owners.get(ANY_OBJECT, -1)
        self.object_column = classes.index(ANY_OBJECT) if ANY_OBJECT in owners or needs_proposals else None
        self.is_broad = torch.tensor([len(names) == 1 for names in lineages])
        self.is_kind = torch.tensor([[names[1:2] == [name] for names in lineages] for name in classes])  # class, kind
        self.depth = max(map(len, lineages))

    @property
    def prompt(self) -> list[str]:
        return self.vocabulary.classes

    def name_queries(self, scores: Tensor, columns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scores = scores.new_zeros(len(scores), len(self.prompt)).index_copy(1, columns, scores)
        best, classes = (scores * self.is_broad).max(-1)
        kinds = classes
        for _ in range(self.depth - 1):
            kind_scores, narrower = (scores * self.is_kind[kinds]).max(-1)
            kinds = narrower.where(kind_scores > KIND_SHARE * best, kinds)
        return best, classes, kinds

    def sought(self, more_classes: Sequence[str]) -> list[int]:
        asked = [*more_classes, *compress(self.prompt, self.places >= 0)]
        names = {name for own in asked for name in self.vocabulary.lineage(own)}
        return [label for label, name in enumerate(self.prompt) if name in names and self.is_broad[label]]

    def to_labels(self, found: Detections) -> Detections:
        places = self.places[found.kinds]
        places[found.labels == UNNAMED] = self.object_place
        return replace(found, labels=places)[places >= 0]
