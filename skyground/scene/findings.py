"""What a search found, in every image that it was given."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skyground.console import notice
from skyground.files import check_output, check_outputs, replacing
from skyground.processing import Georeference, open_image
from skyground.scene.geopackage import GEOPACKAGE, choose_layer, other_layers
from skyground.scene.picture_files import PLOT, check_picture_name, save_picture
from skyground.scene.writers import Layer, NotGeoreferenced, format_of


@dataclass
class SceneFindings:
    image: str
    rows: list[dict[str, Any]]
    georeference: Georeference | None = None
    notes: list[str] = field(default_factory=list)  # choices that were made in reading it, and warnings
    heat_maps: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Findings:
    scenes: list[SceneFindings]
    labels: list[str]  # the labels or sentences that were asked for
    key: str = "label"  # the field of a row that holds one of them
    failures: dict[str, str] = field(default_factory=dict)  # what went wrong, for each file that could not be searched
    notes: list[str] = field(default_factory=list)  # about the labels or sentences
    reading: dict[str, Any] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list, repr=False)  # as given, with those that failed

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [row for scene in self.scenes for row in scene.rows]

    def counts(self) -> dict[str, int]:
        counted = Counter(row[self.key] for row in self.rows)
        return {label: counted[label] for label in self.labels}

    def save(self, path: str | Path) -> None:
        """Write .json, .csv, .geojson or .gpkg, by the name's ending. A GeoPackage keeps its other layers."""
        path = Path(path)
        write, kind, is_map = format_of(path)
        for scene in self.scenes:
            if is_map and scene.georeference is None:
                raise NotGeoreferenced(scene.image)
        if kind is GEOPACKAGE:  # no other format can also be a raster
            check_output(path, self.inputs)
        name = choose_layer(path)
        layer = Layer(name, [(scene.rows, scene.georeference) for scene in self.scenes], self.key == "text")
        with replacing(path, kind) as scratch:
            write(scratch, layer)
            others = other_layers(path, name)
        if others:
            notice(f"{path}: wrote the layer {name!r}, and kept {', '.join(map(repr, others))}")

    def plot(self, path: str | Path) -> list[Path]:
        """One overview picture for each image; for several, `out.png` becomes `out-1-NAME.png` and so on."""
        from skyground.scene.pictures import draw_heat_maps, draw_overview

        targets = plan_plots(Path(path), self.inputs or [scene.image for scene in self.scenes])
        for scene in self.scenes:
            with open_image(scene.image, **self.reading) as source:
                picture = draw_overview(source, scene.rows, self.labels, self.key)
                if scene.heat_maps:
                    picture = draw_heat_maps(picture, source, scene.heat_maps)
            save_picture(picture, targets[scene.image], PLOT)
        return [targets[scene.image] for scene in self.scenes]


def plan_plots(path: Path, images: Sequence[str]) -> dict[str, Path]:
    """Each image's picture, once all of them are known to be safe to write."""
    check_picture_name(path)
    targets = {}
    for number, image in enumerate(images, 1):
        name = re.sub(r"[^\w-]", "", Path(image.partition("?")[0]).stem)[:80]
        targets[image] = path if len(images) == 1 else path.with_stem(f"{path.stem}-{number}-{name}")
    check_outputs(list(targets.values()), images, PLOT)
    numbered = re.compile(rf"{re.escape(path.stem)}(-\d+-.*)?{re.escape(path.suffix)}")
    for image in images:
        if numbered.fullmatch(Path(image).name) and PLOT.matches(Path(image)):
            raise ValueError(f"{image}: is an earlier plot, not an image to search; remove it")
    return targets
