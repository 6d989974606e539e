"""From a layer of examples to the marks that bear on each class, image by image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
from scipy.spatial import KDTree

from skyground.console import notice
from skyground.data.listing import LabelledBox
from skyground.data.vector import LEAST_VISIBLE, list_examples
from skyground.data.vocabulary import natural_name, plural
from skyground.processing import (
    ANY_OBJECT,
    WGS84,
    WRONG_PREFIX,
    Georeference,
    Vocabulary,
    areas,
    check_labels,
    spoken,
    survey_image,
)
from skyground.scene.areas import Area
from skyground.scene.grids import Grid
from skyground.teaching.marks import OTHER, RIGHT, UNSURE, WRONG, Marks

METRES_A_DEGREE = 111_320
SAME_PLACE = 0.3  # of an object's length: so near, marks on two files show one object


@dataclass
class MarkedImage:
    path: Path
    grid: Grid
    marks: Marks
    classes: np.ndarray  # N: what each mark is about

    @property
    def resolution(self) -> float | None:
        place = self.grid.georeference
        return place.resolution(self.grid.width, self.grid.height) if place else None

    def about(self, name: str, vocabulary: Vocabulary) -> "MarkedImage":
        """For one class. What is marked as an unrelated class is no example of it, but a bus may be a vehicle."""
        rivals = [own for own in set(self.classes) if not (vocabulary.is_a(own, name) or vocabulary.is_a(name, own))]
        is_own, is_rival = self.classes == name, np.isin(self.classes, rivals) & self.marks.are(RIGHT)
        others = replace(self.marks[is_rival], verdicts=np.full(is_rival.sum(), OTHER, object))
        marks = Marks.join([self.marks[is_own], others])
        return replace(self, marks=marks, classes=np.full(len(marks), name, object))


def read_examples(paths: Sequence[Path], layer: Path, area: Area | None, known: Vocabulary) -> list[MarkedImage]:
    listing = list_examples(paths, layer)
    for what, unit in dict.fromkeys((remark.what, remark.unit) for remark in listing.remarks):
        count = sum(remark.number for remark in listing.remarks if remark.what == what)
        notice(f"{layer}: {what.format(f'{count:,} {unit if count == 1 else plural(unit)}')}")
    names = {label: _class_name(label, known, layer) for label in listing.classes}
    images = [_place(sample.image, listing.read(sample).objects, names, area) for sample in listing.samples]
    if not any(image.marks.are(RIGHT, WRONG).any() for image in images):
        raise ValueError(f"{layer}: none of its examples lies {f'in {area.origin}' if area else 'on an image'}")
    _count_once(images)
    return images


def _class_name(label: str, known: Vocabulary, layer: Path) -> str:
    name = known.class_of(label) or known.class_of(natural_name(label)) or spoken(label)
    if name == ANY_OBJECT or name.startswith(WRONG_PREFIX):
        raise ValueError(f"{layer}: {label!r} cannot be a class's name; choose another")
    if not name or len(check_labels(name)) > 1:
        raise ValueError(f"{layer}: {label!r} is blank, or would be read as a list of labels; choose another name")
    if spoken(label) not in (name, plural(name)):
        notice(f"{layer}: {label!r} means the model's class {name!r}; for a class of its own, choose another name")
    return name


def _place(path: Path, objects: Sequence[LabelledBox], names: dict[str, str], area: Area | None) -> MarkedImage:
    header = survey_image(str(path))
    grid = Grid(*header.size, cast(Georeference, header.georeference))  # as for a source, it may be None
    verdicts = [UNSURE if item.difficult else WRONG if item.wrong else RIGHT for item in objects]
    marks = Marks.of([item.box for item in objects], verdicts, [item.point for item in objects])
    ordered = np.sort(marks.boxes.reshape(-1, 2, 2), 1).reshape(-1, 4)  # a box may be drawn from any corner
    visible = ordered.clip(0, np.tile(header.size, 2))
    marks = replace(marks, boxes=visible).unsure_of(~marks.points & (areas(visible) < LEAST_VISIBLE * areas(ordered)))
    if area:
        if grid.georeference is None:
            raise ValueError(f"{path}: has no CRS and geotransform, so an area cannot be laid on it")
        marks = marks.unsure_of(~area.on(grid).holds(marks.centres))
    is_shown = (visible[:, 2:] - visible[:, :2]).min(1) >= 1
    classes = np.array([names[item.label] for item in objects], object)
    return MarkedImage(path, grid, marks[is_shown], classes[is_shown])


def _count_once(images: list[MarkedImage]) -> None:
    """Files that overlap show some objects twice. Only the longest box stays an example, or none could be held out."""
    placed = [(image, image.grid.georeference) for image in images if image.resolution and len(image.marks)]
    if len(placed) < 2:
        return
    degrees = np.concatenate([place.corners(image.marks.boxes, WGS84).mean(1) for image, place in placed])
    metres = METRES_A_DEGREE * degrees * [np.cos(np.radians(degrees[:, 1].mean())), 1]
    lengths = np.concatenate([place.sizes_in_metres(image.marks.boxes).max(1) for image, place in placed])
    owners = np.repeat(np.arange(len(placed)), [len(image.marks) for image, _ in placed])
    kinds = np.concatenate([image.classes + image.marks.verdicts for image, _ in placed])
    neighbours, is_repeated = KDTree(metres).query_ball_point(metres, SAME_PLACE * lengths), np.zeros(len(owners), bool)
    for row in np.argsort(-lengths, kind="stable"):
        if not is_repeated[row]:
            near = np.array(neighbours[row])
            is_repeated[near[(owners[near] != owners[row]) & (kinds[near] == kinds[row])]] = True
    for number, (image, _) in enumerate(placed):
        image.marks = image.marks.unsure_of(is_repeated[owners == number])
