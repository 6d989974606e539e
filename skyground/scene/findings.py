"""What a search found, in every image that it was given."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skyground.files import check_output, replacing
from skyground.processing import Georeference, open_image
from skyground.scene.writers import NotGeoreferenced, needs_georeference, writer_for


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

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [row for scene in self.scenes for row in scene.rows]

    def counts(self) -> dict[str, int]:
        counted = Counter(row[self.key] for row in self.rows)
        return {label: counted[label] for label in self.labels}

    def save(self, path: str | Path) -> None:
        """Write .json, .csv, .geojson or .gpkg, by the name's ending."""
        path = Path(path)
        write = writer_for(path)
        for scene in self.scenes:
            if needs_georeference(path) and scene.georeference is None:
                raise NotGeoreferenced(scene.image)
        check_output(path, self._inputs())
        with replacing(path) as scratch:
            write(scratch, [(scene.rows, scene.georeference) for scene in self.scenes], self.key == "text")

    def plot(self, path: str | Path) -> list[Path]:
        """One overview picture for each image; for several, `out.png` becomes `out-1-NAME.png` and so on."""
        from skyground.scene.pictures import check_picture_name, draw_heat_maps, draw_overview

        path, written = Path(path), []
        check_picture_name(path)
        for number, scene in enumerate(self.scenes, 1):
            name = "".join(
                letter for letter in Path(scene.image.partition("?")[0]).stem if letter.isalnum() or letter in "-_"
            )
            target = path if len(self._inputs()) == 1 else path.with_stem(f"{path.stem}-{number}-{name[:80]}")
            check_output(target, self._inputs())
            with open_image(scene.image, **self.reading) as source, replacing(target) as scratch:
                picture = draw_overview(source, scene.rows, self.labels, self.key)
                (draw_heat_maps(picture, source, scene.heat_maps) if scene.heat_maps else picture).save(scratch)
            written.append(target)
        return written

    def _inputs(self) -> list[str]:
        return [*(scene.image for scene in self.scenes), *self.failures]
