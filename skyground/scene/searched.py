"""What the search of one file or mosaic gave, as rows of the input files."""

import json
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from skyground.processing import (
    NOT_SEARCHED,
    Georeference,
    Outcome,
    Row,
    SkygroundWarning,
    box_dict,
    rows_in,
    survey_image,
    without_secrets,
)
from skyground.scene.areas import Outline, outline_of
from skyground.scene.findings import SceneFindings
from skyground.scene.joining import Scene
from skyground.scene.mosaic import Mosaic
from skyground.scene.mosaic_source import MosaicSource
from skyground.scene.opening import OpenScene
from skyground.scene.rows import AREA_FIELD, ground_fields, pixel_boxes
from skyground.scene.sheets import Sheet

ROW_FIELDS = ("text", "label", "score", "box", "doubt")
EXPECTED_ERRORS = (OSError, ValueError, FloatingPointError)


@dataclass
class Searched:
    files: list[SceneFindings] = field(default_factory=list)
    notices: list[SkygroundWarning] = field(default_factory=list)  # about the file, or the mosaic as a whole
    errors: dict[str, Exception] = field(default_factory=dict)  # by file
    is_complete: bool = True  # every label was searched for

    @classmethod
    def of(cls, scene: Scene, opened: OpenScene, outcome: Outcome, most_answers: int | None) -> Self:
        """With `most_answers`, each sentence keeps that many of its boxes in the area."""
        searched = cls(notices=[told for told in outcome.notices if told.image])
        searched.is_complete = all(told.doubt != NOT_SEARCHED for told in outcome.notices)
        for told in searched.notices:
            told.image = scene.name
        found = rows_in(outcome.result)
        rows = [{key: row[key] for key in ROW_FIELDS if key in row} for row in found]
        rows, boxes = _in_region(rows, pixel_boxes(rows) + opened.corner * 2, outline_of(opened.whole), most_answers)
        if isinstance(opened.whole, MosaicSource):
            searched._share_out(opened.whole, rows, boxes)
        else:
            searched._add(scene.name, opened.whole.georeference, rows, boxes)
        for file in searched.files[:1]:
            file.heat_maps = [row for row in found if "feature_maps" in row]
        return searched

    @classmethod
    def failed(cls, scene: Scene, error: Exception) -> Self:
        return cls(errors={sheet.name: error for sheet in sheets_of(scene)})

    def _share_out(self, source: MosaicSource, rows: list[Row], boxes: np.ndarray) -> None:
        mosaic, owners, region = source.mosaic, source.owners(boxes), outline_of(source)
        order = np.argsort(owners, kind="stable")
        starts = np.searchsorted(owners[order], np.arange(len(mosaic.sheets) + 1))
        for place, sheet in enumerate(mosaic.sheets):
            own = order[starts[place] : starts[place + 1]]
            if sheet.name in source.failures:
                self.errors[sheet.name] = OSError(without_secrets(source.failures[sheet.name]))
            elif len(own) or (region and region.shape.intersects(mosaic.outlines[place])):
                own_rows = [rows[row] for row in own.tolist()]
                self._add(sheet.name, sheet.place.georeference, own_rows, mosaic.to_sheet(place, boxes[own]))

    def _add(self, name: str, georeference: Georeference | None, rows: list[Row], boxes: np.ndarray) -> None:
        rows = [{"image": name, **row, "box": box_dict(box)} for row, box in zip(rows, boxes.tolist(), strict=True)]
        try:
            if georeference:
                rows = [{**row, **place} for row, place in zip(rows, ground_fields(rows, georeference), strict=True)]
        except ValueError as problem:
            self.errors[name] = ValueError(f"{name}: {problem}")
        else:
            self.files.append(SceneFindings(name, rows, georeference))

    def packed(self) -> bytes | None:
        """None for what is better done again."""
        if self.errors or not self.is_complete or any(file.heat_maps for file in self.files):
            return None
        notices = [(type(told).__name__, told.message, told.about, told.doubt) for told in self.notices]
        return json.dumps({"rows": {file.image: file.rows for file in self.files}, "notices": notices}).encode()

    @classmethod
    def unpacked(cls, packed: bytes, scene: Scene) -> Self:
        content, searched = json.loads(packed), cls()
        kinds = {kind.__name__: kind for kind in _with_subclasses(SkygroundWarning)}
        for kind, *fields in content["notices"]:
            searched.notices.append(kinds.get(kind, SkygroundWarning)(*fields))
            searched.notices[-1].image = scene.name
        for sheet in sheets_of(scene):
            if sheet.name in content["rows"]:
                place = sheet.grid.georeference if sheet.grid else survey_image(sheet.location).georeference
                searched.files.append(SceneFindings(sheet.name, content["rows"][sheet.name], place))
        return searched


def sheets_of(scene: Scene) -> list[Sheet]:
    return scene.sheets if isinstance(scene, Mosaic) else [scene]


def as_failure(scene: Scene, error: Exception) -> Exception:
    """The error as a built-in one, which can cross processes, and without a URL's secrets."""
    message = without_secrets(str(error))
    if kind := next((kind for kind in EXPECTED_ERRORS if isinstance(error, kind)), None):
        return kind(message)
    failure = ValueError(f"{scene.name}: {type(error).__name__}: {message}")
    if all(sheet.name == sheet.location for sheet in sheets_of(scene)):
        traceback.clear_frames(error.__traceback__)  # they hold the image and the model's features
        failure.__cause__ = error
    return failure


def _in_region(
    rows: list[Row], boxes: np.ndarray, region: Outline | None, most_answers: int | None
) -> tuple[list[Row], np.ndarray]:
    """The rows whose centres lie in it, with the names of their polygons."""
    if region is None:
        return rows, boxes
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    kept = np.flatnonzero(region.holds(centres)).tolist()
    if most_answers is not None:
        by_text: dict[str, list[int]] = {}
        for row in kept:
            by_text.setdefault(rows[row]["text"], []).append(row)
        kept = [row for own in by_text.values() for row in own[:most_answers]]
    if not region.named:
        return [rows[row] for row in kept], boxes[kept]
    names = region.names_at(centres[kept])
    return [{**rows[row], AREA_FIELD: name} for row, name in zip(kept, names, strict=True)], boxes[kept]


def _with_subclasses(kind: type[SkygroundWarning]) -> Iterator[type[SkygroundWarning]]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)
