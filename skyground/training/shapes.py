"""Made-up objects, so that "object" learns to outline any distinct thing and not only the labelled classes."""

import math

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageStat

from skyground.processing import ANY_OBJECT, areas, intersections
from skyground.training.crops import Crop

MOST_SHAPES = 3
SIDES = (12, 170)
LEAST_CONTRAST = 22  # grey levels between a shape's colour and its ground's


def paste_shapes(crop: Crop, rng: np.random.Generator) -> None:
    """Each is a random outline, filled with a tinted piece of the crop, on ground where nothing is labelled."""
    for _ in range(rng.integers(1, MOST_SHAPES + 1)):
        mask = _outline(math.exp(rng.uniform(*np.log(SIDES))), rng)
        area = crop.patches[rng.integers(len(crop.patches))].box
        room = area[2:] - area[:2] - mask.size
        left, top = (area[:2] + rng.random(2) * room).astype(int).tolist()
        box = (left, top, left + mask.width, top + mask.height)
        covered = areas(intersections(crop.boxes, np.array(box)))
        if room.min() < 0 or (covered > 0.15 * np.minimum(areas(crop.boxes), mask.width * mask.height)).any():
            continue
        filling = _filling(crop.image, mask.size, rng)
        colour, ground = (ImageStat.Stat(image).mean for image in (filling, crop.image.crop(box)))
        if np.abs(np.subtract(colour, ground)).max() < LEAST_CONTRAST:
            continue
        if rng.random() < 0.5:
            x, y = (rng.uniform(-0.12, 0.12, 2) * min(mask.size)).round().astype(int).tolist()
            crop.image.paste("black", (left + x, top + y), ImageChops.multiply(mask, Image.new("L", mask.size, 140)))
        crop.image.paste(filling, box, mask)
        crop.boxes = np.vstack([crop.boxes, box])
        crop.labels.append(ANY_OBJECT)
        crop.tolerances = np.append(crop.tolerances, 1.0)


def _outline(side: float, rng: np.random.Generator) -> Image.Image:
    """A rectangle, an ellipse, a polygon or a blob, as a mask with a soft edge."""
    kind = rng.choice(["rectangle", "ellipse", "polygon", "blob"], p=[0.35, 0.25, 0.2, 0.2])
    count = 4 if kind == "rectangle" else int(rng.integers(5, 12)) if kind == "polygon" else 32
    angles, radii = (np.arange(count) + 0.5) * 2 * np.pi / count, np.ones(count)
    if kind == "polygon":
        radii = rng.uniform(0.45, 1, count)
    if kind == "blob":
        radii += sum(rng.uniform(0, 0.2) * np.sin(waves * angles + rng.uniform(0, 7)) for waves in (2, 3, 4))
    aspect = math.exp(abs(rng.normal(0, 0.6))) ** 0.5
    points = radii * (np.cos(angles) * aspect + 1j * np.sin(angles) / aspect) * np.exp(1j * rng.uniform(0, np.pi))
    corners = np.column_stack([points.real, points.imag]) * side  # drawn at twice the size, for a smooth edge
    corners -= corners.min(0) - 1
    mask = Image.new("L", tuple((corners.max(0) + 3).astype(int).tolist()))
    ImageDraw.Draw(mask).polygon(corners.flatten().tolist(), 255)
    return mask.reduce(2).filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 0.9)))


def _filling(image: Image.Image, size: tuple[int, int], rng: np.random.Generator) -> Image.Image:
    sides = np.minimum(np.multiply(size, rng.uniform(0.3, 1)), image.size)
    corner = rng.random(2) * (image.size - sides)
    texture = image.resize(size, Image.Resampling.BILINEAR, (*corner, *(corner + sides)))
    colour = (rng.uniform(20, 235) + rng.normal(0, 30, 3)).clip(0, 255).astype(int)
    return Image.blend(texture, Image.new("RGB", size, tuple(colour.tolist())), rng.uniform(0.1, 0.85))
