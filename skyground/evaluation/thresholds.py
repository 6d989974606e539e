"""Default thresholds from validation images: one for the model, and one for each class."""

from collections.abc import Sequence

import numpy as np

from skyground.evaluation.outcomes import THRESHOLDS, Outcomes

FALSE_BOXES_ALLOWED = 0.25  # for each validation image with nothing in it
FEWEST_OBJECTS = 5  # of a class, below which it keeps the model's threshold
AMPLE_OBJECTS = 100  # past this many, a source's say grows only with the root of its objects
MISTAKE_COST = 0.5  # of a missed or false box, beside that of one box in the count's error


def common_threshold(sources: Sequence[Outcomes]) -> float:
    """The best F1 among thresholds that keep empty images nearly free of boxes; the middle one of equals."""
    right = sum(source.count_by_threshold(source.is_right) for source in sources)
    wrong = sum(source.count_by_threshold(~source.is_right) for source in sources)
    on_empty = sum(source.count_by_threshold(source.on_empty_image) for source in sources)
    wanted, empty_count = sum(source.wanted.total() for source in sources), sum(s.empty_count for s in sources)
    f1 = np.where(on_empty <= FALSE_BOXES_ALLOWED * empty_count, 2 * right / (right + wrong + wanted + 1e-9), -1)
    return _middle(f1 == f1.max())


def class_threshold(sources: Sequence[Outcomes]) -> float | None:
    """Where one class's false boxes make up for its missed ones, with as few of both as may be.

    `sources` hold that class alone, from every source that labels it or is known to lack it.
    """
    if sum(source.wanted.total() for source in sources) < FEWEST_OBJECTS or not any(s.is_right.any() for s in sources):
        return None
    false, missed = np.zeros((2, len(THRESHOLDS)))
    for source in sources:
        weight = (AMPLE_OBJECTS / max(source.wanted.total(), AMPLE_OBJECTS)) ** 0.5
        false += weight * source.count_by_threshold(~source.is_right)
        missed += weight * (source.wanted.total() - source.count_by_threshold(source.is_right))
    costs = np.abs(false - missed) + MISTAKE_COST * (false + missed)
    return _middle(costs <= costs.min() + 1)  # one box is within chance


def _middle(is_good: np.ndarray) -> float:
    good = THRESHOLDS[is_good]
    return float(good[len(good) // 2])
