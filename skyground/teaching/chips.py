"""The pieces of imagery around a class's examples, at the scale at which its lesson works."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import shapely
from PIL import Image
from rasterio.features import rasterize

from skyground.processing import Detections, PixelSource, choose_scale, square_size
from skyground.scene.areas import Outline
from skyground.teaching.examples import MarkedImage
from skyground.teaching.marks import OTHER, RIGHT, UNSURE, WRONG, Marks
from skyground.training.crops import FILL

CHIP_SIDE = 512
OBJECT_SIDES = (28, 64)  # pixels: smaller objects are enlarged, and larger ones reduced
SCALES = (1 / 16, 3.0)
LEEWAY = 1.03  # a raster so near the lesson's resolution is not resampled
FINGERPRINT_SIDE = 256


@dataclass
class Chip:
    image: Image.Image
    marks: Marks  # in its own pixels. A mark that another chip holds is UNSURE here
    source: str  # its image's fingerprint
    scale: np.ndarray  # 2: its pixels for each of the image's
    corner: np.ndarray  # 2: in the scaled image
    earlier: Detections = field(default_factory=lambda: Detections.join([]))  # the class's boxes before this lesson

    @property
    def window(self) -> np.ndarray:
        """In its image's pixels."""
        return np.r_[self.corner, self.corner + self.image.size] / np.tile(self.scale, 2)

    def marks_on_source(self) -> Marks:
        return self.marks[self.marks.are(RIGHT, WRONG)].moved(1 / self.scale, self.corner / self.scale)


@dataclass
class Subject:
    """One class, and all the examples of it that have been given so far."""

    name: str
    is_new: bool  # or else the detector finds it already, and is corrected
    scale: float  # for an image without a georeference
    resolution: float | None  # metres a pixel, for the others
    side: float  # of a usual object, once it is scaled
    has_lesson: bool = False
    chips: list[Chip] = field(default_factory=list)

    @classmethod
    def sized_for(cls, name: str, is_new: bool, images: Sequence[MarkedImage]) -> Self | None:
        """None if no example is a box."""
        resolutions = [image.resolution for image in images]
        usual = float(np.median([own for own in resolutions if own])) if any(resolutions) else None
        sides = []
        for image, resolution in zip(images, resolutions, strict=True):
            is_example = image.marks.are(RIGHT) if is_new else image.marks.are(RIGHT, WRONG)
            sides += list(
                image.marks[is_example & ~image.marks.points].sides
                * (resolution / usual if resolution and usual else 1)
            )
        if not sides:
            return None
        side = float(np.median(sides))
        scale = float(np.clip(np.clip(side, *OBJECT_SIDES) / side, *SCALES))
        return cls(name, is_new, scale, usual and usual / scale, side * scale)

    @property
    def ground_resolutions(self) -> tuple[float, float] | None:
        return (self.resolution / LEEWAY, self.resolution * LEEWAY) if self.resolution else None

    def count(self, verdict: str) -> int:
        return sum(int(chip.marks.are(verdict).sum()) for chip in self.chips)


def fingerprint(source: PixelSource) -> str:
    """Tells an image that is given again, under any name, from another picture of the same ground."""
    size = np.array([source.width, source.height])
    corner = np.maximum(size - FINGERPRINT_SIDE, 0) // 2
    left, top, right, bottom = np.r_[corner, np.minimum(corner + FINGERPRINT_SIDE, size)].tolist()
    described = repr((size.tolist(), source.georeference and source.georeference.transform)).encode()
    return hashlib.sha256(described + source.read((left, top, right, bottom)).tobytes()).hexdigest()


def cut_chips(
    source: PixelSource, marks: Marks, subject: Subject, least: int, most: int, outline: Outline | None
) -> list[Chip]:
    """Around the examples, wrong ones first. Where these need fewer than `least` chips, other ground is added."""
    factor = choose_scale(source, subject.ground_resolutions, usual_scale=subject.scale)
    size = np.maximum(np.multiply(square_size(source), factor).round(), 1)
    scale, sides, name = size / (source.width, source.height), np.minimum(size, CHIP_SIDE), fingerprint(source)
    marks, rng = marks.moved(scale).with_points_as(subject.side), np.random.default_rng(0)
    is_waiting = marks.are(RIGHT, WRONG)
    chips: list[Chip] = []

    def cut(centre: np.ndarray, first: int | None = None) -> None:
        corner = np.clip(centre - sides / 2, 0, size - sides).round()
        window = np.r_[corner, corner + sides]
        is_held = is_waiting & (marks.inside(window) | (np.arange(len(marks)) == first))
        is_waiting[is_held] = False
        own = marks.unsure_of(~is_held & ~marks.are(OTHER))[marks.touching(window)].moved(shift=-corner)
        own = replace(own, boxes=own.boxes.clip(0, np.tile(sides, 2)))
        own = own[own.are(OTHER)].updated_by(own[~own.are(OTHER)])
        image = source.read_resized((window / np.tile(scale, 2)).tolist(), (int(sides[0]), int(sides[1])))
        chip = Chip(image.convert("RGB"), own, name, scale, corner)
        chips.append(_blanked_outside(chip, outline) if outline else chip)

    order = rng.permutation(len(marks))
    for row in order[np.argsort(~marks.are(WRONG)[order], kind="stable")].tolist():
        if is_waiting[row] and len(chips) < most:
            cut(marks.centres[row], row)
    is_waiting[:] = False
    low, high = np.reshape(outline.shape.bounds, (2, 2)) * scale if outline else np.array([(0, 0), size])
    elsewhere = np.vstack([marks.centres[order][marks.are(OTHER)[order]], rng.uniform(low, high, (4 * least, 2))])
    for centre in elsewhere[outline.holds(elsewhere / scale)] if outline else elsewhere:
        if len(chips) < least and all(
            (np.abs(chip.corner + sides / 2 - centre) > 0.75 * sides).any() for chip in chips
        ):
            cut(centre)
    return chips


def _blanked_outside(chip: Chip, outline: Outline) -> Chip:
    """An example on the area's border stays whole."""
    area = shapely.transform(outline.shape, lambda points: points * chip.scale - chip.corner)
    examples = shapely.box(*chip.marks[~chip.marks.are(UNSURE)].boxes.T)
    is_inside = rasterize([area, *examples], chip.image.size[::-1], dtype="uint8").astype(bool)
    return replace(
        chip, image=Image.fromarray(np.where(is_inside[..., None], np.asarray(chip.image), np.array(FILL, np.uint8)))
    )
