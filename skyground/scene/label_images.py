"""Results as labels: each input's boxes, and its picture in a form that labelling tools open."""

import re
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image, ImageDraw

from skyground.data.yolo_config import CLASS_FILES
from skyground.processing import (
    PixelSource,
    Row,
    Window,
    intersections,
    is_url,
    plan_tiles,
    public_name,
    sidecars,
    with_sidecars,
)
from skyground.scene.areas import Outline, outline_of
from skyground.scene.findings import Findings
from skyground.scene.mosaic import Mosaic
from skyground.scene.opening import open_scene
from skyground.scene.rows import pixel_boxes
from skyground.scene.sheets import Sheet

COMMON_ENDINGS = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
LARGEST_WHOLE, PIECE_SIDE = 8192, 4096
THINNEST_PART = 2  # pixels of an object that an image's edge cuts


class Boxed(NamedTuple):
    rows: list[Row]
    boxes: np.ndarray

    def within(self, window: Window) -> "Boxed":
        """What shows in a window, in its pixels."""
        visible = intersections(self.boxes, np.array(window))
        sides, whole_sides = visible[:, 2:] - visible[:, :2], self.boxes[:, 2:] - self.boxes[:, :2]
        kept = np.flatnonzero(((sides > 0) & (sides >= np.minimum(whole_sides, THINNEST_PART))).all(1))
        return Boxed([self.rows[row] for row in kept.tolist()], visible[kept] - window[:2] * 2)


class LabelledImage(NamedTuple):
    name: str
    size: tuple[int, int]
    labels: Boxed


def boxes_by_file(findings: Findings) -> Iterator[tuple[Sheet, Boxed]]:
    """An object of a mosaic is a label in every file that shows it, or training would take it for background there."""
    for scene, own in findings.by_scene():
        rows = own.rows
        if not isinstance(scene, Mosaic):
            yield scene, Boxed(rows, pixel_boxes(rows))
            continue
        boxes, searched = own.boxes_in(scene), {file.image for file in own.scenes}
        tree = shapely.STRtree(shapely.box(*boxes.T))
        for place, sheet in enumerate(scene.sheets):
            if sheet.name in searched:
                near = np.sort(tree.query(scene.outlines[place]))
                yield sheet, Boxed([rows[row] for row in near.tolist()], scene.to_sheet(place, boxes[near]))


def write_images(findings: Findings, folder: Path) -> Iterator[LabelledImage]:
    """A plain picture is copied. Any other is written as the model saw it, and a large one in pieces."""
    taken: set[str] = set()
    for sheet, boxed in boxes_by_file(findings):
        given = PurePath(public_name(sheet.location))
        with open_scene(sheet, findings.reading, findings.area, crop=True) as (whole, shown, corner):
            outline, size = outline_of(shown), (whole.width, whole.height)
            is_whole = outline is None or outline.pixel_count > whole.width * whole.height - 1
            is_plain = given.suffix.lower() in COMMON_ENDINGS and not (whole.notes or is_url(sheet.location))
            if is_whole and is_plain and max(size) <= LARGEST_WHOLE:
                name = _free_stem(given.stem, taken) + given.suffix
                _copy(with_sidecars(Path(sheet.location)), folder / name)
                yield LabelledImage(name, size, boxed.within((0, 0, *size)))
                continue
            extent, boxed = (0, 0, shown.width, shown.height), Boxed(boxed.rows, boxed.boxes - corner * 2)
            for window in [extent] if max(extent) <= LARGEST_WHOLE else plan_tiles(extent, PIECE_SIDE, 0):
                if outline is None or outline.touches(window):
                    labels = boxed.within(window)
                    picture = _render(shown, window, None if is_whole else outline, labels.boxes)
                    place = "" if picture.size == size else f"_{corner[0] + window[0]}_{corner[1] + window[1]}"
                    name = f"{_free_stem(given.stem + place, taken)}.png"
                    picture.save(folder / name, compress_level=3)
                    yield LabelledImage(name, picture.size, labels)


def _free_stem(stem: str, taken: set[str]) -> str:
    """Label files are paired with images by their stems, on systems that ignore case too."""
    stem = re.sub(r"[^\w .()+=-]", "_", stem).strip(". ").encode()[:200].decode(errors="ignore") or "image"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    free = next(name for name in names if name.casefold() not in taken and not CLASS_FILES.fullmatch(f"{name}.txt"))
    taken.add(free.casefold())
    return free


def _copy(image: Path, target: Path) -> None:
    shutil.copyfile(image, target)
    for sidecar in sidecars(image):
        shutil.copyfile(sidecar, target.with_name(target.stem + sidecar.name.removeprefix(image.stem)))


def _render(source: PixelSource, window: Window, outline: Outline | None, boxes: np.ndarray) -> Image.Image:
    """Ground that was not searched is black, since its objects have no labels."""
    from rasterio import Affine, features

    picture = source.read(window)
    if outline is None:
        return picture
    inside = features.rasterize(
        [outline.shape], picture.size[::-1], transform=Affine.translation(*window[:2]), dtype="uint8"
    )
    mask = Image.fromarray(inside * np.uint8(255)).copy()
    for box in boxes.tolist():
        ImageDraw.Draw(mask).rectangle(box, 255)
    return Image.composite(picture, Image.new(picture.mode, picture.size), mask)
