"""One training image from one or more patches, which may come from different sources."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from skyground.training.crops import FILL, Crop, Cropper
from skyground.training.recipe import Augmentation

SMALLEST_PATCH = 64  # a narrower gap stays padding, as at the edge of a scene


def draw_crop(choose_cropper: Callable[[], Cropper], settings: Augmentation, rng: np.random.Generator) -> Crop:
    """Where a patch runs out, as a small image or one drawn at a small scale does, further ones fill the gap."""
    side = settings.crop_size
    cells = [(0, 0, side, side)]  # left, top, width, height
    if rng.random() < settings.mosaic:
        x, y = (rng.uniform(0.35, 0.65, 2) * side).astype(int).tolist()
        cells = [(0, 0, x, y), (x, 0, side - x, y), (0, y, x, side - y), (x, y, side - x, side - y)]
    crop = Crop(Image.new("RGB", (side, side), FILL), np.zeros((0, 4)), [], np.zeros(0))
    while cells:
        left, top, width, height = cells.pop()
        patch = choose_cropper().patch(rng, width, height)
        _paste(patch, crop, left, top)
        right, bottom = patch.image.size
        gaps = [(left + right, top, width - right, height), (left, top + bottom, right, height - bottom)]
        cells += [gap for gap in gaps if settings.mosaic and min(gap[2:]) >= SMALLEST_PATCH]
    return crop


def _paste(patch: Crop, crop: Crop, left: int, top: int) -> None:
    shift = np.array([left, top, left, top])
    crop.image.paste(patch.image, (left, top))
    crop.boxes = np.concatenate([crop.boxes, patch.boxes + shift])
    crop.labels += patch.labels
    crop.tolerances = np.concatenate([crop.tolerances, patch.tolerances])
    crop.patches += [part._replace(box=part.box + shift) for part in patch.patches]
    crop.ignored_boxes = np.concatenate([crop.ignored_boxes, patch.ignored_boxes + shift])
    crop.ignored_labels += patch.ignored_labels
