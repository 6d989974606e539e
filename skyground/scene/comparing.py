"""Whether two files that overlap show the same picture, or the same ground at different times."""

import numpy as np

from skyground.processing import Window, intersections, plan_some_tiles
from skyground.scene.areas import Outline, polygons_of
from skyground.scene.sheets import OpenSheets, Sheet, is_blank, read_warped

WINDOW_SIDE, BLOCK = 256, 4  # means of blocks are compared, which compression and resampling hardly change
FEWEST_WINDOWS, MOST_WINDOWS = 3, 12
SAME_FOOTPRINT = 0.9
CHANGED_SPOT, CHANGED_LEVEL = 0.1, 0.025  # of the range of values: in two blocks, and on average


def differing_share(first: Sheet, second: Sheet, files: OpenSheets) -> float:
    """0 if they agree. Otherwise the share of their overlap in which both have data."""
    coarse, fine = sorted((first, second), key=lambda sheet: -sheet.resolution)
    whole = (0, 0, coarse.place.width, coarse.place.height)
    other = polygons_of(fine.place.outline_on(coarse.place))
    overlap = Outline(other.intersection(coarse.place.outline_on(coarse.place)))
    if overlap.pixel_count < BLOCK * overlap.shape.length or overlap.shape.is_empty:  # under two blocks wide
        return 0.0
    bounds = np.array(overlap.window(*whole[2:], margin=-0.5))
    windows = plan_some_tiles(tuple(bounds.tolist()), WINDOW_SIDE, 0, overlap.touches)
    share = overlap.pixel_count / min(coarse.pixel_count, other.area)
    count = max(round(share * MOST_WINDOWS), FEWEST_WINDOWS)
    sampled = {windows[place] for place in np.linspace(0, len(windows) - 1, count).astype(int)}
    differs, shown, asked = bool(first.date and second.date and first.date != second.date), 0.0, 0.0
    for window in sorted(windows, key=lambda window: window not in sampled):
        # Two files of one footprint are called copies only if they agree everywhere.
        if window not in sampled and ((differs and shown) or share < SAME_FOOTPRINT):
            break
        blocks = _read_blocks(coarse, fine, tuple(intersections(np.array(window), bounds).tolist()), files)
        if blocks is not None:
            common = ~np.isnan(blocks[0] + blocks[1])
            shown, asked = shown + common.sum(), asked + common.size
            differs = differs or (common.any() and _differ(blocks[0], blocks[1], common, coarse, fine))
    return float(shown / asked) if differs and shown else 0.0


def _read_blocks(coarse: Sheet, fine: Sheet, window: Window, files: OpenSheets) -> list[np.ndarray] | None:
    """Both files' mean brightness in each block, and NaN where it has no data."""
    try:
        with files.use(coarse) as source:
            own = source.read_finite(window)
        with files.use(fine) as source:
            other = read_warped(source, fine.place, coarse.place.cropped(window))
    except (OSError, ValueError):  # the search will report it
        return None
    if other is None:
        return None
    means = []
    for bands, valid in (own, other):
        with np.errstate(over="ignore"):
            grey = np.where(is_blank(bands) | (False if valid is None else ~valid), np.nan, bands.mean(2, np.float64))
            rows, columns = grey.shape[0] // BLOCK, grey.shape[1] // BLOCK
            means.append(grey[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK).mean((1, 3)))
    return [np.where(np.isfinite(mean), mean, np.nan) for mean in means]


def _differ(one: np.ndarray, other: np.ndarray, common: np.ndarray, own: Sheet, others: Sheet) -> bool:
    from scipy import ndimage

    if own.values != others.values:  # only the order of their values can be compared
        other = np.interp(other, np.sort(other[common]), np.sort(one[common]))
    extent = 255 if own.values[0] == "uint8" else max(np.abs(one[common]).max(), np.ptp(one[common]))
    if np.abs(one - other)[common].mean() > CHANGED_LEVEL * extent:
        return True
    for values, rival in ((one, other), (other, one)):  # each may be off by a block
        lowest = ndimage.minimum_filter(np.where(common, rival, np.inf), 3)
        highest = ndimage.maximum_filter(np.where(common, rival, -np.inf), 3)
        if (np.maximum(lowest - values, values - highest)[common] > CHANGED_SPOT * extent).sum() >= 2:
            return True
    return False
