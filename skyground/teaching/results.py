"""How well a taught model does on its examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from skyground.processing import Detections
from skyground.teaching.guesses import scores_on
from skyground.teaching.marks import RIGHT, WRONG, Marks


class Check(NamedTuple):
    """Some examples, and how many of them the model gets right at its default threshold."""

    right: int = 0
    found: int = 0
    wrong: int = 0
    dropped: int = 0

    @classmethod
    def of(cls, marks: Sequence[Marks], answers: Sequence[Detections]) -> Self:
        is_found = np.concatenate([scores_on(*pair) > 0 for pair in zip(marks, answers, strict=True)])
        right, wrong = (is_found[Marks.join(marks).are(verdict)] for verdict in (RIGHT, WRONG))
        return cls(len(right), int(right.sum()), len(wrong), int((~wrong).sum()))

    def __str__(self) -> str:
        parts = [f"finds {self.found:,} of {self.right:,} right"] if self.right else []
        parts += [f"leaves out {self.dropped:,} of {self.wrong:,} wrong"] if self.wrong else []
        return " and ".join(parts) or "too few to hold any out"


@dataclass
class ClassResult:
    label: str
    is_new: bool
    examples: Check  # all that were used
    held_out: Check | None  # before they joined the others; None if there was nothing to teach
    unmarked: int = 0  # further boxes on the ground around the examples

    def __str__(self) -> str:
        if self.held_out is None:
            return f"{self.label}: nothing to teach, as the model already {self.examples}"
        return "\n".join(
            [
                f"{self.label}: {'a new class' if self.is_new else 'corrected'}",
                f"  held-out examples: {self.held_out}",
                f"  all examples: {self.examples}",
                f"  unmarked boxes around them: {self.unmarked:,}",
            ]
        )


@dataclass
class Teaching:
    folder: Path
    classes: list[ClassResult]

    def __str__(self) -> str:
        return "\n".join(map(str, self.classes))
