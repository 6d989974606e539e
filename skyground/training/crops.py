"""Training images: crops around objects, mosaics of them, and their augmentation."""

import math
from collections import OrderedDict, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from skyground.data.builder import LabelledSet
from skyground.processing import PixelSource, image_size, open_image
from skyground.training.recipe import Augmentation

FILL = (124, 116, 104)  # zero after normalisation
MIN_VISIBLE = 0.3
MAX_OPEN_SCENES = 512
LUMA = np.array([0.299, 0.587, 0.114])


class Crop(NamedTuple):
    image: Image.Image
    boxes: np.ndarray  # N, 4: corners in pixels
    labels: list[str]


class SceneCache:
    """The most recently used scenes, up to a total size in memory."""

    def __init__(self, megabytes: int) -> None:
        self.room = megabytes << 20
        self.scenes: OrderedDict[str, PixelSource] = OrderedDict()

    def get(self, path: str) -> PixelSource:
        if path not in self.scenes:
            self.scenes[path] = scene = open_image(path)
            self.room -= 4 * scene.width * scene.height
        self.scenes.move_to_end(path)
        while len(self.scenes) > 1 and (self.room < 0 or len(self.scenes) > MAX_OPEN_SCENES):
            _, oldest = self.scenes.popitem(last=False)
            self.room += 4 * oldest.width * oldest.height
        return self.scenes[path]


class Cropper:
    """Draws training images from one dataset. All chance comes from the generator that is passed in."""

    def __init__(
        self, data: LabelledSet, settings: Augmentation, cache: SceneCache, tile_size: int | None = None
    ) -> None:
        self.rows, self.classes, self.settings, self.cache = data.rows, data.classes, settings, cache
        self.has_texts, self.tile_size = data.has_texts, tile_size
        self.totals = np.cumsum([self._samples_in(row) for row in data.rows])  # running, for even draws
        counts: dict[str, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        self.empty_rows = []
        for index, labels in enumerate(data.rows["labels"]):
            if not labels:
                self.empty_rows.append(index)
            for label in labels:
                counts[label][index] += 1
        # Square roots: rare classes and sparse images come up more often than their share of the boxes.
        self.rows_by_class = {
            label: (np.array(list(rows)), _root_shares(list(rows.values()))) for label, rows in counts.items()
        }
        self.class_shares = _root_shares([sum(rows.values()) for rows in counts.values()])

    def _samples_in(self, row: dict[str, Any]) -> int:
        """How many draws of an epoch fall on an image."""
        if self.has_texts:
            return math.ceil(len(row["texts"]) / self.settings.expressions)
        return len(half_overlapping_tiles(image_size(Path(row["image"])), self.tile_size)) if self.tile_size else 1

    def draw_row(self, rng: np.random.Generator) -> int:
        return int(np.searchsorted(self.totals, rng.integers(self.totals[-1]), "right"))

    def draw(self, rng: np.random.Generator) -> Crop:
        side = self.settings.crop_size
        if rng.random() >= self.settings.mosaic:
            return self._patch(rng, side, side)
        x, y = (rng.uniform(0.35, 0.65, 2) * side).astype(int).tolist()
        cells = [(0, 0, x, y), (x, 0, side - x, y), (0, y, x, side - y), (x, y, side - x, side - y)]
        canvas, boxes, labels = Image.new("RGB", (side, side)), [], []
        for left, top, width, height in cells:
            patch = self._patch(rng, width, height)
            canvas.paste(patch.image, (left, top))
            boxes.append(patch.boxes + np.array([left, top, left, top]))
            labels += patch.labels
        return Crop(canvas, np.concatenate(boxes), labels)

    def whole(self, row: dict[str, Any]) -> Crop:
        """An image as it is, but for its size: written expressions speak of places and colours."""
        scene, side = self.cache.get(row["image"]), self.settings.crop_size
        image = scene.read_resized((0, 0, scene.width, scene.height), (side, side)).convert("RGB")
        return Crop(
            image, np.reshape(row["boxes"], (-1, 4)) * side / np.tile([scene.width, scene.height], 2), row["labels"]
        )

    def _patch(self, rng: np.random.Generator, width: int, height: int) -> Crop:
        transpose, flip_x, flip_y = rng.random(3) < (0.5 if self.settings.turns else 0)
        image, boxes, labels = self._cut(rng, np.array([height, width] if transpose else [width, height]))
        if transpose:
            image, boxes = image.transpose(Image.Transpose.TRANSPOSE), boxes[:, [1, 0, 3, 2]]
        if flip_x:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
        if flip_y:
            image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
            boxes[:, [1, 3]] = height - boxes[:, [3, 1]]
        return Crop(recolour(image, self.settings, rng), boxes, labels)

    def _choose(self, rng: np.random.Generator) -> tuple[int, str | None]:
        """A row, and the class of the object to crop around; None for a crop from anywhere."""
        if self.settings.whole_images or not self.rows_by_class:
            return self.draw_row(rng), None
        if rng.random() < self.settings.background:
            from_empty = self.empty_rows and rng.random() < 0.5
            return int(rng.choice(self.empty_rows) if from_empty else rng.integers(len(self.rows))), None
        label = list(self.rows_by_class)[rng.choice(len(self.class_shares), p=self.class_shares)]
        rows, shares = self.rows_by_class[label]
        return int(rng.choice(rows, p=shares)), label

    def _cut(self, rng: np.random.Generator, size: np.ndarray) -> Crop:
        index, label = self._choose(rng)
        row = self.rows[index]
        scene, boxes = self.cache.get(row["image"]), np.array(row["boxes"]).reshape(-1, 4)
        extent = np.array([scene.width, scene.height])
        low, mode, high = np.log(self.settings.scales)
        scale = math.exp(rng.triangular(low, mode, high) if low < high else mode)
        if label is None:
            origin = rng.random(2) * (extent - size / scale)
        else:
            box = boxes[rng.choice(np.flatnonzero(np.array(row["labels"]) == label))]
            sides = box[2:] - box[:2]
            smallest = min(self.settings.min_object_size / math.sqrt(sides.prod()), math.exp(high))
            scale = min(max(scale, smallest), rng.uniform(0.8, 1.1) * (size / sides).min())
            origin = box[:2] - rng.uniform(-0.05, 1.05, 2) * (size / scale - sides)
        scales = np.array([scale, scale])
        if self.settings.whole_images:
            tiles = half_overlapping_tiles((scene.width, scene.height), self.tile_size)
            corner, far_corner = np.reshape(tiles[rng.integers(len(tiles))], (2, 2))
            scales = size / ((far_corner - corner) * rng.uniform(self.settings.coverage, 1, 2))
            origin = corner + rng.random(2) * (far_corner - corner - size / scales)
        filled = np.clip(np.round(extent * scales), 1, size).astype(int)
        origin = np.clip(origin, 0, np.maximum(extent - filled / scales, 0))
        image = Image.new("RGB", (int(size[0]), int(size[1])), FILL)
        (left, top), (right, bottom) = origin, origin + filled / scales
        image.paste(scene.read_resized((left, top, right, bottom), (int(filled[0]), int(filled[1]))))

        boxes = (boxes - np.tile(origin, 2)) * np.tile(scales, 2)
        visible = boxes.clip(0, np.tile(filled, 2))
        sides = visible[:, 2:] - visible[:, :2]
        kept = (sides.prod(1) >= MIN_VISIBLE * (boxes[:, 2:] - boxes[:, :2]).prod(1)) & (sides.min(1) >= 2)
        return Crop(image, visible[kept], [name for name, keep in zip(row["labels"], kept, strict=True) if keep])


def half_overlapping_tiles(size: tuple[int, int], tile_size: int | None) -> list[tuple[int, int, int, int]]:
    """The RS-DINO paper's crops of a large scene. Without a tile size, the whole image."""
    side = tile_size or max(size)
    lefts, tops = ([*range(0, extent - side, max(side // 2, 1)), max(extent - side, 0)] for extent in size)
    return [(left, top, min(left + side, size[0]), min(top + side, size[1])) for top in tops for left in lefts]


def recolour(image: Image.Image, settings: Augmentation, rng: np.random.Generator) -> Image.Image:
    """Saturation, colour cast, contrast, brightness and channel order, as one affine map; then perhaps a blur."""
    matrix, offset = np.eye(3), 0.0
    if rng.random() < settings.colour:
        saturation, contrast = rng.uniform(0.5, 1.4), math.exp(rng.uniform(-0.4, 0.35))
        matrix = contrast * rng.uniform(0.93, 1.07, (3, 1)) * (saturation * matrix + (1 - saturation) * LUMA)
        offset = 115 * (1 - contrast) + rng.uniform(-25, 30)
    if rng.random() < settings.swap_channels:
        matrix = matrix[rng.permutation(3)]
    if rng.random() < settings.grey:
        matrix = np.tile(LUMA @ matrix, (3, 1))
    image = image.convert("RGB", tuple(np.column_stack([matrix, np.full(3, offset)]).flatten().tolist()))
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.2))) if rng.random() < settings.blur else image


def _root_shares(counts: list[int]) -> np.ndarray:
    roots = np.sqrt(counts)
    return roots / roots.sum()
