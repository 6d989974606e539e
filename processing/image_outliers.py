"""Values that are not part of the picture: fill that nobody declared, glints and faulty pixels."""

from typing import NamedTuple

import numpy as np

FILL_SHARE = 0.0005  # of the pixels; a rarer value is left to the percentiles
FILL_FRINGE = 2  # pixels along a margin, which resampling may have mixed with it
RARE_SHARE = 0.001
FLAT_CONTRAST = 0.4  # the spread of values, over their level
LONG_TAIL = 8  # how far the brightest ground lies above the median, in steps from the median to the upper quartile
# How many times brighter than the rest something may be and still be an object.
REACH_ON_FLAT, REACH_ON_PLAIN, REACH_AMONG_BRIGHT = 50, 10, 3


class Fill(NamedTuple):
    spoilt: np.ndarray  # H, W: the fill and its fringe
    bright: tuple[np.generic, ...]  # its values that lie far above every other


def find_fill(sample: np.ndarray, valid: np.ndarray) -> Fill:
    """Many pixels with one extreme value in every band: the lowest of all, or one that reaches a corner."""
    first = sample[..., 0]
    is_grey = valid.copy()
    for band in range(1, sample.shape[2]):
        is_grey &= sample[..., band] == first
    count, spoilt, bright = int(valid.sum()), np.zeros_like(valid), []
    if not is_grey.any():
        return Fill(spoilt, ())
    lowest, corners = sample[valid].min(), np.ix_([0, -1], [0, -1])
    in_corners = np.unique(first[corners][is_grey[corners]])
    for value in sorted({*in_corners, lowest}, key=lambda value: -abs(float(value))):  # one may hide the next
        is_value = is_grey & (first == value)
        if is_value.sum() <= FILL_SHARE * count:
            continue
        others = sample[valid & ~spoilt & ~is_value]
        if not len(others) or RARE_SHARE < (others < value).mean() < 1 - RARE_SHARE:
            continue
        if others.min() < others.max() < value / 1.5:  # unlike saturation, which other values come close to
            bright.append(value)
        fringed = spoilt | _grown(is_value) if value in in_corners else spoilt | is_value
        spoilt = fringed if (valid & ~fringed).any() else spoilt | is_value
    return Fill(spoilt, tuple(bright))


def is_flat(values: np.ndarray) -> bool:
    """Whether nearly all of a band's sorted values lie close to one level."""
    low, median, top = _quantiles(values, RARE_SHARE, 0.5, 1 - RARE_SHARE)
    return top - low <= FLAT_CONTRAST * abs(median)


def believable(values: np.ndarray) -> np.ndarray:
    """A band's sorted values, without those too far from the rest to be objects.

    A ship outshines the sea by more than a glint outshines a town, so how far is too far depends on the rest.
    """
    values = _before_gap(values)
    low, median, quartile, top = _quantiles(values, RARE_SHARE, 0.5, 0.75, 1 - RARE_SHARE)
    if is_flat(values):
        ceiling = REACH_ON_FLAT * abs(top) or np.inf
    elif top - median <= LONG_TAIL * (quartile - median):
        ceiling = REACH_ON_PLAIN * max(abs(top), top - low)
    else:
        ceiling = low + REACH_AMONG_BRIGHT * (top - low)
    return values[values <= ceiling]


def _before_gap(values: np.ndarray) -> np.ndarray:
    """Leave out what is many times larger than most values, with nothing in between. It need not be rare."""
    sizes = np.sort(np.abs(values))[len(values) // 2 :]
    for gap in np.flatnonzero((sizes[1:] > REACH_ON_PLAIN * sizes[:-1]) & (sizes[:-1] > 0)):
        rest = values[np.abs(values) <= sizes[gap]]
        if not is_flat(rest) or sizes[gap + 1] > REACH_ON_FLAT * sizes[gap]:
            return rest
    return values


def _quantiles(values: np.ndarray, *shares: float) -> list[float]:
    return [float(values[round(share * (len(values) - 1))]) for share in shares]


def _grown(mask: np.ndarray) -> np.ndarray:
    for _ in range(FILL_FRINGE):
        padded = np.pad(mask, 1)
        mask = mask | padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]
    return mask
