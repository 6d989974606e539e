"""From an output's name and format to the file or folder."""

from collections.abc import Iterable
from pathlib import Path

from skyground.console import notice
from skyground.files import OutputKind, check_output, replacing, write_text
from skyground.processing import is_url
from skyground.report.page import REPORT, report_html
from skyground.scene.findings import Findings
from skyground.scene.geopackage import GEOPACKAGE, choose_layer, other_layers
from skyground.scene.label_formats import COCO_FILE, LABEL_FOLDER, coco_text, kind_of_labels, write_label_folder
from skyground.scene.rows import AREA_FIELD
from skyground.scene.writers import FORMATS, Layer, NotGeoreferenced
from skyground.text import shortened

MOST_DESCRIBED = 100  # notices in a layer's description


def kind_of(path: Path, format: str | None) -> OutputKind:
    if format is not None:
        return kind_of_labels(path, format)
    kinds = {**{ending: own.kind for ending, own in FORMATS.items()}, ".html": REPORT}
    if path.suffix.lower() not in kinds:
        raise ValueError(f"{path}: the output's name must end in {', '.join(kinds)}")
    return kinds[path.suffix.lower()]


def is_map(path: Path, format: str | None) -> bool:
    return format is None and path.suffix.lower() in FORMATS and FORMATS[path.suffix.lower()].is_map


def check_destination(path: Path, format: str | None, inputs: Iterable[str]) -> None:
    kind, inputs = kind_of(path, format), list(inputs)
    _check_holds_no_input(path, inputs)
    check_output(path, inputs, kind)


def save(findings: Findings, path: Path, format: str | None) -> None:
    kind = kind_of(path, format)
    if kind is REPORT:
        write_text(path, report_html(findings), kind)
    elif kind is COCO_FILE:
        write_text(path, coco_text(findings, path.resolve().parent), kind)
        if findings.area:
            notice(f"{path}: labels only the area; for training, write a folder, whose images show only that")
    elif kind is LABEL_FOLDER:
        _check_holds_no_input(path, findings.locations.values())
        with replacing(path, kind) as scratch:
            write_label_folder(findings, scratch, str(format))
    else:
        _save_rows(findings, path)


def _save_rows(findings: Findings, path: Path) -> None:
    write, kind, needs_place = FORMATS[path.suffix.lower()]
    for scene in findings.scenes:
        if needs_place and scene.georeference is None:
            raise NotGeoreferenced(scene.image)
    if kind is GEOPACKAGE:  # no other format can also be a raster
        check_output(path, findings.locations.values())
    name = choose_layer(path)
    scenes = [(scene.rows, scene.georeference) for scene in findings.scenes]
    unused = [
        field for field, is_used in (("text", findings.key == "text"), (AREA_FIELD, findings.area)) if not is_used
    ]
    with replacing(path, kind) as scratch:
        write(scratch, Layer(name, scenes, unused, "\n".join(shortened(findings.notes, MOST_DESCRIBED))))
        others = other_layers(path, name)
    if others:
        notice(f"{path}: wrote the layer {name!r}, and kept {', '.join(map(repr, others))}")


def _check_holds_no_input(path: Path, inputs: Iterable[str]) -> None:
    if path.is_dir():
        for name in inputs:
            if not is_url(name) and Path(name).resolve().is_relative_to(path.resolve()):
                raise ValueError(f"{path}: the output would overwrite an input")
