"""What a search found, in every image that it was given."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skyground.console import notice
from skyground.files import check_output, check_outputs, replacing
from skyground.processing import (
    Georeference,
    Row,
    SkygroundWarning,
    doubts_by_text,
    join_doubts,
    open_image,
    public_name,
)
from skyground.scene.geopackage import GEOPACKAGE, choose_layer, other_layers
from skyground.scene.picture_files import PLOT, check_picture_name, save_picture
from skyground.scene.writers import Layer, NotGeoreferenced, format_of
from skyground.text import shortened

MOST_DESCRIBED = 100  # notices in a layer's description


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
    notices: list[SkygroundWarning] = field(default_factory=list)  # about the labels or sentences
    reading: dict[str, Any] = field(default_factory=dict)
    locations: dict[str, str] = field(default_factory=dict, repr=False)  # of every input, by its name; may hold tokens

    @property
    def rows(self) -> list[Row]:
        return [row for scene in self.scenes for row in scene.rows]

    @property
    def notes(self) -> list[str]:
        """Every notice and failure as a sentence."""
        notes = [notice.message for notice in self.notices]
        for scene in self.scenes:
            notes += [f"{scene.image}: {note}" for note in scene.notes] if len(self.scenes) > 1 else scene.notes
        return [*dict.fromkeys(self.failures.values()), *notes]

    def counts(self) -> dict[str, int]:
        counted = Counter(row[self.key] for row in self.rows)
        return {label: counted[label] for label in self.labels}

    def doubts(self) -> dict[str, str]:
        """Why a count may be wrong, for each label or sentence that has a reason, even if its count is 0."""
        notices = [*self.notices, *(notice for scene in self.scenes for notice in scene.notices)]
        doubts = doubts_by_text(self.labels, notices)
        for row in self.rows:
            if "doubt" in row:
                doubts[row[self.key]].append(row["doubt"])
        unsearched = ["failed inputs"] if self.failures else []
        return {label: join_doubts(found + unsearched) for label, found in doubts.items() if found or unsearched}

    def save(self, path: str | Path) -> None:
        """Write .json, .csv, .geojson or .gpkg, by the name's ending. A GeoPackage keeps its other layers."""
        path = Path(path)
        write, kind, is_map = format_of(path)
        for scene in self.scenes:
            if is_map and scene.georeference is None:
                raise NotGeoreferenced(scene.image)
        if kind is GEOPACKAGE:  # no other format can also be a raster
            check_output(path, self.locations.values())
        name = choose_layer(path)
        scenes = [(scene.rows, scene.georeference) for scene in self.scenes]
        layer = Layer(name, scenes, self.key == "text", "\n".join(shortened(self.notes, MOST_DESCRIBED)))
        with replacing(path, kind) as scratch:
            write(scratch, layer)
            others = other_layers(path, name)
        if others:
            notice(f"{path}: wrote the layer {name!r}, and kept {', '.join(map(repr, others))}")

    def plot(self, path: str | Path) -> list[Path]:
        """One overview picture for each image; for several, `out.png` becomes `out-1-NAME.png` and so on."""
        from skyground.scene.pictures import draw_heat_maps, draw_overview

        locations = self.locations or {scene.image: scene.image for scene in self.scenes}
        targets, written = plan_plots(Path(path), list(locations.values())), []
        for scene in self.scenes:
            location = locations[scene.image]
            with open_image(location, **self.reading) as source:
                picture = draw_overview(source, replace(self, scenes=[scene], failures={}))
                if scene.heat_maps:
                    picture = draw_heat_maps(picture, source, scene.heat_maps)
            save_picture(picture, targets[location], PLOT)
            written.append(targets[location])
        return written


def plan_plots(path: Path, images: Sequence[str]) -> dict[str, Path]:
    """Each image's picture, once all of them are known to be safe to write."""
    check_picture_name(path)
    targets = {}
    for number, image in enumerate(images, 1):
        name = re.sub(r"[^\w-]", "", Path(public_name(image)).stem)[:80]
        targets[image] = path if len(images) == 1 else path.with_stem(f"{path.stem}-{number}-{name}")
    check_outputs(list(targets.values()), images, PLOT)
    numbered = re.compile(rf"{re.escape(path.stem)}(-\d+-.*)?{re.escape(path.suffix)}")
    for image in images:
        if numbered.fullmatch(Path(image).name) and PLOT.matches(Path(image)):
            raise ValueError(f"{image}: is an earlier plot, not an image to search; remove it")
    return targets
