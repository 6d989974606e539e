"""Changes to a patch's colours and sharpness, as between sensors."""

import io
import math

import numpy as np
from PIL import Image, ImageFilter

from skyground.training.recipe import Augmentation

LUMA = np.array([0.299, 0.587, 0.114])
FEWEST_PIXELS, MOST_COARSENING = 10, 4.0


def recolour(image: Image.Image, settings: Augmentation, rng: np.random.Generator) -> Image.Image:
    """Saturation, colour cast, contrast, brightness and channel order, as one affine map."""
    matrix, offset = np.eye(3), 0.0
    if rng.random() < settings.colour:
        saturation, contrast = rng.uniform(0.5, 1.4), math.exp(rng.uniform(-0.4, 0.35))
        matrix = contrast * rng.uniform(0.93, 1.07, (3, 1)) * (saturation * matrix + (1 - saturation) * LUMA)
        offset = 115 * (1 - contrast) + rng.uniform(-25, 30)
    if rng.random() < settings.swap_channels:
        matrix = matrix[rng.permutation(3)]
    if rng.random() < settings.grey:
        matrix = np.tile(LUMA @ matrix, (3, 1))
    return image.convert("RGB", tuple(np.column_stack([matrix, np.full(3, offset)]).flatten().tolist()))


def degrade(image: Image.Image, object_side: float, settings: Augmentation, rng: np.random.Generator) -> Image.Image:
    """`object_side` is that of a typical object in the image, which must stay recognisable."""
    if rng.random() < settings.coarsen:
        factor = np.clip(object_side / FEWEST_PIXELS, 1, MOST_COARSENING) ** rng.uniform(0.4, 1)
        coarse = image.resize(
            (math.ceil(image.width / factor), math.ceil(image.height / factor)), Image.Resampling.BICUBIC
        )
        image = coarse.resize(image.size, Image.Resampling.BILINEAR)
    if rng.random() < settings.gamma:
        curve = 255 * np.linspace(0, 1, 256) ** math.exp(rng.uniform(-0.5, 0.5))
        image = image.point(curve.round().astype(int).tolist() * 3)
    if rng.random() < settings.blur:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.2)))
    if rng.random() < settings.compression:
        sharpened = image.filter(ImageFilter.UnsharpMask(1, int(rng.integers(120)), 0))
        noisy = np.asarray(sharpened) + rng.uniform(0, 6) * rng.standard_normal((*image.size[::-1], 1), np.float32)
        file = io.BytesIO()
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=int(rng.integers(35, 95)))
        image = Image.open(file).convert("RGB")
    return image
