"""Holding an image's labels against the image itself. Every layout's rows pass through here."""

import math
from collections.abc import Sequence
from pathlib import Path

from PIL import ExifTags, Image

from skyground.data.label_files import bounds
from skyground.data.listing import ImageLabels, LabelledBox, Listing, Remark, Sample
from skyground.data.vocabulary import natural_name
from skyground.processing import image_size

SLACK = 1.5  # pixels: tools round, and some count from 1
SIMILAR_SIZE = 0.03  # of a side
EXIF_SIDEWAYS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}  # mirrored x, y once swapped

Size = tuple[float, float]


class Unusable(Exception):
    """The labels can be read in two ways, so the image is left out. The message is a remark's clause."""


class Checker:
    """Mends what has one reading, leaves out what has none or two, and keeps a remark for each."""

    def __init__(self, sample: Sample, labels: ImageLabels, listing: Listing) -> None:
        self.image, self.labels, self.listing = sample.image, labels, listing
        self.file = sample.label_file or labels.source or sample.image
        self.remarks = [remark._replace(image=self.image) for remark in labels.remarks]

    def checked(self) -> list[LabelledBox] | None:
        """The image's boxes, or None if it cannot be used."""
        objects = self.labels.objects
        size = self._real_size() if objects and not self.listing.is_benchmark else None
        try:
            objects = self._with_corners_in_order(objects, self.labels.size or size)
            if size and self.labels.size:
                objects = self._at_real_size(objects, self.labels.size, size)
            objects = self._kept(objects, [item for item in objects if _has_area(item)], "left out {} with no area")
            if size:
                objects = self._on_image(objects, size)
        except Unusable as error:
            self.remarks = [Remark(str(error), self.file, image=self.image)]
            return None
        return self._without_repeats(objects)

    def _note(self, what: str, number: int) -> None:
        if number:
            self.remarks.append(Remark(what, self.file, "box", number, self.image))

    def _kept(self, objects: list[LabelledBox], kept: list[LabelledBox], what: str) -> list[LabelledBox]:
        self._note(what, len(objects) - len(kept))
        return kept

    def _real_size(self) -> Size | None:
        if self.labels.real_size:
            return self.labels.real_size
        if not self.image.is_file():  # labels can be read without their images; `check_images` asks for them
            return None
        try:
            return image_size(self.image)
        except (OSError, ValueError):
            self.remarks.append(Remark("could not open {}", self.image, image=self.image))
            return None

    def _with_corners_in_order(self, objects: list[LabelledBox], size: Size | None) -> list[LabelledBox]:
        swapped = sum(item.box[2] < item.box[0] or item.box[3] < item.box[1] for item in objects)
        if not swapped:
            return objects
        as_sizes = [(x, y, x + width, y + height) for x, y, width, height in (item.box for item in objects)]
        if 2 * swapped > len(objects) and _fit(as_sizes, size or (math.inf, math.inf)):
            raise Unusable("left out {} whose boxes may be x, y, width, height where corners are expected")
        self._note("put the swapped corners of {} in order", swapped)
        return [item._replace(box=bounds(item.box)) for item in objects]

    def _at_real_size(self, objects: list[LabelledBox], declared: Size, real: Size) -> list[LabelledBox]:
        if math.dist(declared, real) <= SLACK:
            return objects
        if declared == real[::-1] and (mirrored := EXIF_SIDEWAYS.get(exif_orientation(self.image))):
            self._note("turned {} as the image's EXIF tag turns the picture", len(objects))
            return [item._replace(box=_turned(item.box, mirrored, real)) for item in objects]
        boxes, scales = [item.box for item in objects], (real[0] / declared[0], real[1] / declared[1])
        is_misstated = _fit(boxes, real) and not _fit(boxes, declared)
        has_same_shape = abs(scales[0] - scales[1]) <= max(1, *scales) * (1 / declared[0] + 1 / declared[1])
        if has_same_shape and not is_misstated:
            self._note("rescaled {} from the declared size to the image's", len(objects))
            return [
                item._replace(box=[side * scale for side, scale in zip(item.box, scales * 2, strict=True)])
                for item in objects
            ]
        if is_misstated or all(abs(scale - 1) <= SIMILAR_SIZE for scale in scales):
            self._note("kept {} as written, though the declared size is not the image's", len(objects))
            return objects
        raise Unusable("left out {} of another shape than the labels declare (cropped, stretched or turned since?)")

    def _on_image(self, objects: list[LabelledBox], size: Size) -> list[LabelledBox]:
        inside = [item for item in objects if _has_area(_clipped(item, size))]
        if objects and not inside:
            raise Unusable("left out {} with every box outside the picture")
        objects = self._kept(objects, inside, "left out {} outside the image")
        if not self.listing.clips_boxes:
            return objects
        overhangs = [not item.point and not _fit([item.box], size) for item in objects]
        self._note("cut {} at the image's edge", sum(overhangs))
        return [_clipped(item, size) if is_cut else item for item, is_cut in zip(objects, overhangs, strict=True)]

    def _without_repeats(self, objects: list[LabelledBox]) -> list[LabelledBox]:
        distinct: dict[tuple[str | float, ...], LabelledBox] = {}
        for item in objects:
            distinct.setdefault((natural_name(item.label), item.text, item.wrong, *item.box), item)
        if self.listing.is_benchmark:
            self._note("kept {} that the benchmark itself repeats", len(objects) - len(distinct))
            return objects
        return self._kept(objects, list(distinct.values()), "left out {} given twice")


def _has_area(item: LabelledBox) -> bool:
    return item.box[2] > item.box[0] and item.box[3] > item.box[1]


def _fit(boxes: Sequence[Sequence[float]], size: Size) -> bool:
    width, height = size
    return all(min(box) >= -SLACK and box[2] <= width + SLACK and box[3] <= height + SLACK for box in boxes)


def _clipped(item: LabelledBox, size: Size) -> LabelledBox:
    left, top, right, bottom = item.box
    return item._replace(box=[max(left, 0), max(top, 0), min(right, size[0]), min(bottom, size[1])])


def exif_orientation(image: Path) -> int:
    try:
        with Image.open(image) as photo:
            return photo.getexif().get(ExifTags.Base.Orientation, 1)
    except (OSError, Image.DecompressionBombError):  # a raster that only GDAL reads
        return 1


def _turned(box: Sequence[float], mirrored: tuple[bool, bool], size: Size) -> list[float]:
    """From the pixels as they are stored to the picture as it is shown, whose size is `size`."""
    top, left, bottom, right = box
    if mirrored[0]:
        left, right = size[0] - right, size[0] - left
    if mirrored[1]:
        top, bottom = size[1] - bottom, size[1] - top
    return [left, top, right, bottom]
