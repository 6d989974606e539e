"""Training images: patches of one source around its objects, at a random scale and turn."""

import math
from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from skyground.data.builder import LabelledSet
from skyground.processing import ArraySource, PixelSource, areas, image_size, open_image
from skyground.training.photometric import degrade, recolour
from skyground.training.recipe import Augmentation, Source

FILL = (124, 116, 104)  # zero after normalisation
MIN_VISIBLE, MIN_IGNORED = 0.3, 0.1  # a cut-off object is a target above the first share, and background below both
MIN_SIDE = 3.0
POINT_TOLERANCE, ROTATED_TOLERANCE = 1.6, 1.3
UPRIGHT_ASPECT = 1.7  # an object whose box is this long lies along the box
MAX_OPEN_FILES = 512


@dataclass(frozen=True)
class Coverage:
    """What a source's labels say about its images."""

    classes: tuple[str, ...]  # labelled in full, or known to be absent
    labelled_from: dict[str, float] = field(default_factory=dict)  # smaller objects of these classes are unlabelled


class Patch(NamedTuple):
    """The part of a crop that one image fills."""

    box: np.ndarray
    coverage: Coverage
    scale: float


@dataclass
class Crop:
    image: Image.Image
    boxes: np.ndarray  # N, 4: corners in pixels
    labels: list[str]
    tolerances: np.ndarray  # N: the factor by which a box's true sides may differ
    patches: list[Patch] = field(default_factory=list)
    ignored_boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))  # crowds, slivers and specks
    ignored_labels: list[str] = field(default_factory=list)


class Objects(NamedTuple):
    """An image's labelled objects, wherever they lie."""

    boxes: np.ndarray
    labels: np.ndarray
    tolerances: np.ndarray
    is_crowd: np.ndarray


class SceneCache:
    """The most recently used scenes, up to a total size in memory."""

    def __init__(self, megabytes: int) -> None:
        self.room = megabytes << 20
        self.open_file_bytes = self.room // MAX_OPEN_FILES  # a raster keeps its file open, however small it is
        self.scenes: OrderedDict[str, PixelSource] = OrderedDict()

    def get(self, path: str) -> PixelSource:
        if path not in self.scenes:
            self.scenes[path] = open_image(path)
            self.room -= self._cost(self.scenes[path])
        self.scenes.move_to_end(path)
        while len(self.scenes) > 1 and self.room < 0:
            self.room += self._cost(self.scenes.popitem(last=False)[1])
        return self.scenes[path]

    def _cost(self, scene: PixelSource) -> int:
        byte_count = 4 * scene.width * scene.height
        return byte_count if isinstance(scene, ArraySource) else max(byte_count, self.open_file_bytes)


class Cropper:
    """Draws patches from one dataset. All chance comes from the generator that is passed in."""

    def __init__(self, data: LabelledSet, source: Source, settings: Augmentation, cache: SceneCache) -> None:
        self.rows, self.classes, self.cache = data.rows, data.classes, cache
        self.settings = settings.changed_by(source.augmentation)
        self.has_texts, self.tile_size = data.has_texts, source.tile_size
        complete = tuple(name for name in (*data.classes, *source.fill_in) if name not in source.partly_labelled)
        self.coverage = Coverage(complete, source.labelled_from)
        self.totals = np.cumsum([self._samples_in(row) for row in data.rows])  # running, for even draws
        counts: dict[str, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        self.empty_rows = []
        for index, (labels, crowds) in enumerate(zip(data.rows["labels"], data.rows["crowds"], strict=True)):
            targets = [label for label, is_crowd in zip(labels, crowds, strict=True) if not is_crowd]
            # A source's own labels choose its crops. The teacher's do so only where there are none.
            if not (chosen := [label for label in targets if label not in source.fill_in] or targets):
                self.empty_rows.append(index)
            for label in chosen:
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

    def whole(self, row: dict[str, Any]) -> Crop:
        """An image as it is, but for its size: written expressions speak of places and colours."""
        scene, side = self.cache.get(row["image"]), self.settings.crop_size
        image = scene.read_resized((0, 0, scene.width, scene.height), (side, side)).convert("RGB")
        boxes = np.reshape(row["boxes"], (-1, 4)) * side / np.tile([scene.width, scene.height], 2)
        return Crop(image, boxes, row["labels"], np.ones(len(boxes)))

    def patch(self, rng: np.random.Generator, width: int, height: int) -> Crop:
        """It is smaller than asked where the image runs out."""
        settings = self.settings
        transpose, flip_x, flip_y = rng.random(3) < (0.5 if settings.turns else 0)
        size = np.array([height, width] if transpose else [width, height])
        angle = rng.uniform(-45, 45) if rng.random() < settings.rotation else 0.0
        image, objects, scale = self._cut(rng, size, angle)
        boxes = objects.boxes
        if transpose:
            image, boxes = image.transpose(Image.Transpose.TRANSPOSE), boxes[:, [1, 0, 3, 2]]
        if flip_x:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            boxes[:, [0, 2]] = image.width - boxes[:, [2, 0]]
        if flip_y:
            image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
            boxes[:, [1, 3]] = image.height - boxes[:, [3, 1]]
        crop = _keep_visible(image, objects._replace(boxes=boxes))
        object_side = float(np.median(np.sqrt(areas(crop.boxes)))) if crop.labels else math.inf
        crop.image = degrade(recolour(image, settings, rng), object_side, settings, rng)
        return replace(crop, patches=[Patch(np.array([0.0, 0.0, *image.size]), self.coverage, scale)])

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

    def _cut(self, rng: np.random.Generator, size: np.ndarray, angle: float) -> tuple[Image.Image, Objects, float]:
        index, label = self._choose(rng)
        row = self.rows[index]
        scene, labels = self.cache.get(row["image"]), np.array(row["labels"], object)
        boxes, extent = np.array(row["boxes"]).reshape(-1, 4), np.array([scene.width, scene.height])
        is_crowd = np.array(row["crowds"], bool)
        box = None if label is None else boxes[rng.choice(np.flatnonzero((labels == label) & ~is_crowd))]
        origin, scales = self._place(rng, size, extent, box)
        outer = np.ceil(np.abs(_turn(angle)) @ size).astype(int)  # what a turned patch is cut from
        if (outer > extent * scales).any():
            angle, outer = 0.0, size
        filled = np.clip(np.round(extent * scales), 1, outer).astype(int)
        origin = np.clip(origin - (outer - size) / scales / 2, 0, np.maximum(extent - filled / scales, 0))
        image = scene.read_resized((*origin, *(origin + filled / scales)), (int(filled[0]), int(filled[1])))
        boxes = (boxes - np.tile(origin, 2)) * np.tile(scales, 2)
        objects = Objects(boxes, labels, np.where(row["points"], POINT_TOLERANCE, 1.0), is_crowd)
        image = image.convert("RGB")
        return *(_rotate(image, objects, angle, size) if angle else (image, objects)), float(scales.mean())

    def _place(
        self, rng: np.random.Generator, size: np.ndarray, extent: np.ndarray, box: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A patch's corner in the image, and its scale along each axis."""
        if self.settings.whole_images:
            tiles = half_overlapping_tiles((extent[0], extent[1]), self.tile_size)
            corner, far_corner = np.reshape(tiles[rng.integers(len(tiles))], (2, 2))
            scales = size / ((far_corner - corner) * rng.uniform(self.settings.coverage, 1, 2))
            return corner + rng.random(2) * (far_corner - corner - size / scales), scales
        low, mode, high = np.log(self.settings.scales)
        scale = math.exp(rng.triangular(low, mode, high) if low < high else mode)
        aspect = self.settings.stretch ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
        if box is None:
            return rng.random(2) * (extent - size / (scale * aspect)), scale * aspect
        sides = box[2:] - box[:2]
        smallest = min(self.settings.min_object_size / math.sqrt(sides.prod()), math.exp(high))
        scales = aspect * min(max(scale, smallest), rng.uniform(0.8, 1.1) * (size / sides).min())
        return box[:2] - rng.uniform(-0.05, 1.05, 2) * (size / scales - sides), scales


def _turn(degrees: float) -> np.ndarray:
    """The matrix that turns points anticlockwise on the screen."""
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cosine, sine], [-sine, cosine]])


def _rotate(image: Image.Image, objects: Objects, angle: float, size: np.ndarray) -> tuple[Image.Image, Objects]:
    """The middle of a turned image. Only a long box says how its object lies, so the others' new sizes are unsure."""
    turn, middle = _turn(angle), np.array(image.size) / 2
    inverse = np.column_stack([turn.T, middle - turn.T @ (size / 2)])
    image = image.transform(
        tuple(size.tolist()), Image.Transform.AFFINE, inverse.flatten().tolist(), Image.Resampling.BILINEAR
    )
    low, high = objects.boxes[:, :2], objects.boxes[:, 2:]
    centres, sides = ((low + high) / 2 - middle) @ turn.T + size / 2, high - low
    is_long = sides.max(1) >= UPRIGHT_ASPECT * sides.min(1)
    # The bounds of a turned superellipse: a power of 1 is a rectangle's, and 2 an ellipse's.
    power = np.where(is_long, 1.2, 2.0)[:, None]
    sides = ((sides[:, None] * np.abs(turn)) ** power[..., None]).sum(-1) ** (1 / power)
    tolerances = np.maximum(objects.tolerances, np.where(is_long, 1.0, ROTATED_TOLERANCE))
    return image, objects._replace(boxes=np.hstack([centres - sides / 2, centres + sides / 2]), tolerances=tolerances)


def _keep_visible(image: Image.Image, objects: Objects) -> Crop:
    boxes = objects.boxes.clip(0, np.tile(image.size, 2))
    shown = areas(boxes) / areas(objects.boxes)
    is_target = (shown >= MIN_VISIBLE) & ((boxes[:, 2:] - boxes[:, :2]).min(1) >= MIN_SIDE) & ~objects.is_crowd
    is_ignored = ~is_target & (shown > np.where(objects.is_crowd, 0, MIN_IGNORED))
    return Crop(
        image,
        boxes[is_target],
        objects.labels[is_target].tolist(),
        objects.tolerances[is_target],
        ignored_boxes=boxes[is_ignored],
        ignored_labels=objects.labels[is_ignored].tolist(),
    )


def half_overlapping_tiles(size: tuple[int, int], tile_size: int | None) -> list[tuple[int, int, int, int]]:
    """The RS-DINO paper's crops of a large scene. Without a tile size, the whole image."""
    side = tile_size or max(size)
    lefts, tops = ([*range(0, extent - side, max(side // 2, 1)), max(extent - side, 0)] for extent in size)
    return [(left, top, min(left + side, size[0]), min(top + side, size[1])) for top in tops for left in lefts]


def _root_shares(counts: list[int]) -> np.ndarray:
    roots = np.sqrt(counts)
    return roots / roots.sum()
