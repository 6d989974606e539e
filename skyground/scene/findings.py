"""What a search found, in every image that it was given."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from skyground.files import check_outputs
from skyground.processing import (
    Georeference,
    PixelSource,
    Row,
    SkygroundWarning,
    box_dict,
    doubts_by_text,
    join_doubts,
    public_name,
)
from skyground.scene.areas import NAME_SEPARATOR, Area
from skyground.scene.joining import Scene
from skyground.scene.mosaic import Mosaic
from skyground.scene.opening import open_scene
from skyground.scene.picture_files import PLOT, check_picture_name, save_picture
from skyground.scene.rows import AREA_FIELD, pixel_boxes
from skyground.scene.sheets import Sheet


@dataclass
class SceneFindings:
    image: str
    rows: list[Row]
    georeference: Georeference | None = None
    notices: list[SkygroundWarning] = field(default_factory=list)  # about this image alone
    heat_maps: list[Row] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        return [notice.message for notice in self.notices]


@dataclass
class Findings:
    scenes: list[SceneFindings]
    labels: list[str]  # the labels or sentences that were asked for
    key: str = "label"  # the field of a row that holds one of them
    failures: dict[str, str] = field(default_factory=dict)  # what went wrong, for each file that could not be searched
    notices: list[SkygroundWarning] = field(default_factory=list)  # about the texts, the area and mosaics
    reading: dict[str, Any] = field(default_factory=dict)
    locations: dict[str, str] = field(default_factory=dict, repr=False)  # of every input, by its name; may hold tokens
    area: Area | None = field(default=None, repr=False)
    area_shares: dict[str, float] = field(default_factory=dict)  # how much of each polygon the images cover
    mosaics: list[Mosaic] = field(default_factory=list, repr=False)
    settings: dict[str, str] = field(default_factory=dict)  # the model and the options

    @property
    def rows(self) -> list[Row]:
        return [row for scene in self.scenes for row in scene.rows]

    @property
    def notes(self) -> list[str]:
        """Every notice and failure as a sentence."""
        notes = [str(notice) for notice in self.notices]
        for scene in self.scenes:
            notes += [f"{scene.image}: {note}" for note in scene.notes] if len(self.scenes) > 1 else scene.notes
        return [*dict.fromkeys(self.failures.values()), *notes]

    def counts(self) -> dict[str, int]:
        counted = Counter(row[self.key] for row in self.rows)
        return {label: counted[label] for label in self.labels}

    def counts_by_area(self) -> dict[str, dict[str, int]]:
        """The counts in each polygon of the area. Where polygons overlap, an object counts in each."""
        names = self.area.names if self.area else []
        counts = {name: dict.fromkeys(self.labels, 0) for name in names}
        for row in self.rows if names else ():
            for name in filter(None, row[AREA_FIELD].split(NAME_SEPARATOR)):
                counts[name][row[self.key]] += 1
        return counts

    def by_scene(self) -> list[tuple[Scene, "Findings"]]:
        """Each mosaic, and each file that is in none, with its own rows and notices."""
        mosaic_of = {sheet.name: mosaic for mosaic in self.mosaics for sheet in mosaic.sheets}
        members: dict[str, tuple[Scene, list[SceneFindings]]] = {}
        for file in self.scenes:
            scene = mosaic_of.get(file.image) or Sheet(file.image, self.locations.get(file.image, file.image))
            members.setdefault(scene.name, (scene, []))[1].append(file)
        notices: dict[str, list[SkygroundWarning]] = {}
        for told in self.notices:
            notices.setdefault(told.image, []).append(told)
        return [
            (scene, replace(self, scenes=files, failures={}, notices=notices.get("", []) + notices.get(name, [])))
            for name, (scene, files) in members.items()
        ]

    def boxes_in(self, scene: Scene) -> np.ndarray:
        """For a pair from `by_scene`: the rows' boxes in the pixels of the whole scene."""
        boxes = [pixel_boxes(file.rows) for file in self.scenes]
        if isinstance(scene, Mosaic):
            places = {sheet.name: place for place, sheet in enumerate(scene.sheets)}
            boxes = [scene.from_sheet(places[file.image], own) for file, own in zip(self.scenes, boxes, strict=True)]
        return np.concatenate(boxes)

    @contextmanager
    def shown(self, scene: Scene) -> Iterator[tuple[PixelSource, np.ndarray]]:
        """For a pair from `by_scene`: the scene's pixels around the area, and the rows' boxes in them."""
        with open_scene(scene, self.reading, self.area, crop=True) as opened:
            yield opened.shown, self.boxes_in(scene) - opened.corner * 2

    def doubts(self) -> dict[str, str]:
        """Why a count may be wrong, for each label or sentence that has a reason, even if its count is 0."""
        notices = [*self.notices, *(notice for scene in self.scenes for notice in scene.notices)]
        doubts = doubts_by_text(self.labels, notices)
        for row in self.rows:
            if "doubt" in row:
                doubts[row[self.key]].append(row["doubt"])
        unsearched = ["failed inputs"] if self.failures else []
        return {label: join_doubts(found + unsearched) for label, found in doubts.items() if found or unsearched}

    def save(self, path: str | Path, format: str | None = None) -> None:
        """Write .json, .csv, .geojson, .gpkg or .html, by the name's ending. A GeoPackage keeps its other layers.

        The `format` "coco" or "yolo" writes a folder of images and labels; "coco" may also go to one .json file.
        """
        from skyground.scene.saving import save

        save(self, Path(path), format)

    def plot(self, path: str | Path) -> list[Path]:
        """One overview picture for each image or mosaic; for several, `out.png` becomes `out-1-NAME.png` and so on."""
        from skyground.scene.pictures import draw_heat_maps, draw_overview

        locations = self.locations or {scene.image: scene.image for scene in self.scenes}
        scenes, written = self.by_scene(), []
        targets = plan_plots(Path(path), list(locations.values()), as_one=len(scenes) == 1 and bool(self.mosaics))
        for scene, own in scenes:
            with own.shown(scene) as (source, boxes):
                rows = [{**row, "box": box_dict(box)} for row, box in zip(own.rows, boxes.tolist(), strict=True)]
                picture = draw_overview(source, replace(own, scenes=[replace(own.scenes[0], rows=rows)]))
                if heat_maps := [answer for file in own.scenes for answer in file.heat_maps]:
                    picture = draw_heat_maps(picture, source, heat_maps)
            written.append(targets[locations[own.scenes[0].image]])
            save_picture(picture, written[-1], PLOT)
        return written


def plan_plots(path: Path, images: Sequence[str], as_one: bool = False) -> dict[str, Path]:
    """Each image's picture, once all of them are known to be safe to write."""
    check_picture_name(path)
    targets = {}
    for number, image in enumerate(images, 1):
        name = re.sub(r"[^\w-]", "", Path(public_name(image)).stem)[:80]
        targets[image] = path if as_one or len(images) == 1 else path.with_stem(f"{path.stem}-{number}-{name}")
    check_outputs(list(dict.fromkeys(targets.values())), images, PLOT)
    numbered = re.compile(rf"{re.escape(path.stem)}(-\d+-.*)?{re.escape(path.suffix)}")
    for image in images:
        if numbered.fullmatch(Path(image).name) and PLOT.matches(Path(image)):
            raise ValueError(f"{image}: is an earlier plot, not an image to search; remove it")
    return targets
