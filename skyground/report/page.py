"""The report: the results, their pictures and the viewer in one HTML file that asks no server for anything."""

import base64
import hashlib
import json
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from skyground.files import OutputKind
from skyground.processing import without_secrets
from skyground.report.pyramid import build_pyramid
from skyground.scene.areas import NAME_SEPARATOR, outline_of
from skyground.scene.findings import Findings
from skyground.scene.joining import Scene
from skyground.scene.rows import AREA_FIELD, pixel_boxes
from skyground.text import printable, shortened

MOST_TILES = 2000  # of about 20 kB each
MOST_PICTURED = 400  # scenes
MOST_NOTES = 1000
SCRIPTS = ("results", "imagery", "map", "crops", "panels", "main")
UNMARKED = '<meta name="generator" content="skyground report">\n<script id="marks" type="application/json">{}</script>'


def report_html(findings: Findings, most_tiles: int = MOST_TILES, threshold: float | None = None) -> str:
    """With a `threshold` the page is for a frame, whose parent sets the threshold."""
    assets = files("skyground.report")

    def read(name: str) -> str:
        return (assets / name).read_text(encoding="utf-8")

    library = f"/*\n{read('leaflet/LICENSE')}*/\n{read('leaflet/leaflet.js').partition('//# sourceMappingURL')[0]}"
    script = "\n".join(
        [library, "(() => {", '"use strict";', *(read(f"viewer/{name}.js") for name in SCRIPTS), "})();"]
    )
    content = _content(findings, most_tiles) | {"threshold": threshold}
    return Template(read("viewer/page.html")).substitute(
        unmarked=UNMARKED,
        style=read("leaflet/leaflet.css") + read("viewer/style.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        content=json.dumps(content, separators=(",", ":")).replace("<", "\\u003c"),  # so that no text ends the element
    )


def _content(findings: Findings, most_tiles: int) -> dict[str, Any]:
    parts, notes = findings.by_scene(), findings.notes
    fullest = sorted(range(len(parts)), key=lambda place: -len(parts[place][1].rows))[:MOST_PICTURED]
    if len(parts) > MOST_PICTURED:
        notes.insert(0, f"only the {MOST_PICTURED} images with the most boxes are pictured; the counts hold all")
    scenes, boxes, pictured = [], [], set(fullest)
    for place, (scene, own) in enumerate(parts):
        shown, own_boxes = _scene(scene, own, most_tiles // len(fullest) if place in pictured else 0, notes)
        scenes.append(shown)
        boxes.append(own_boxes)
    rows = [row for _, own in parts for row in own.rows]
    doubts, areas = findings.doubts(), findings.area.names if findings.area else []
    columns = {
        "scene": [place for place, (_, own) in enumerate(parts) for _ in own.rows],
        "score": [row["score"] for row in rows],
        "place": np.concatenate([np.zeros((0, 4)), *boxes]).round(1).flatten().tolist(),
        "box": pixel_boxes(rows).round(2).flatten().tolist(),
        **{name: _coded(row.get(name, "") for row in rows) for name in ("image", "label", "doubt", AREA_FIELD)},
        "asked": _coded((row[findings.key] for row in rows), findings.labels),
    }
    return {
        "id": hashlib.sha256(json.dumps(columns).encode()).hexdigest(),
        "key": findings.key,
        "doubts": [doubts.get(label, "") for label in findings.labels],
        "areas": [{"name": name, "share": findings.area_shares.get(name, 1)} for name in areas],
        "areaSeparator": NAME_SEPARATOR,
        "notes": [printable(note) for note in shortened(notes, MOST_NOTES)],
        "settings": {**findings.settings, "images": f"{len(findings.scenes):,}"},
        "scenes": scenes,
        "rows": columns,
    }


def _scene(scene: Scene, own: Findings, most_tiles: int, notes: list[str]) -> tuple[dict[str, Any], np.ndarray]:
    """A scene that gets no picture, or has gone since the search, shows its boxes on black."""
    surest_first = np.argsort([-row["score"] for row in own.rows], kind="stable")
    try:
        if most_tiles:
            with own.shown(scene) as (source, boxes):
                outline, place = outline_of(source), source.georeference
                return {
                    "name": scene.name,
                    "size": (source.width, source.height),
                    "metres": place and place.resolution(source.width, source.height),
                    "rings": [ring.round(1).tolist() for ring in outline.rings()] if outline else [],
                    **build_pyramid(source, boxes[surest_first], most_tiles),
                }, boxes
    except (OSError, ValueError) as error:
        notes.insert(0, f"no picture: {without_secrets(str(error))}")
    boxes = own.boxes_in(scene)
    empty: dict[str, Any] = {"metres": None, "rings": [], "base": 0, "top": 0, "tiles": {}, "details": []}
    return {"name": scene.name, "size": boxes[:, 2:].max(0, initial=1).tolist(), **empty}, boxes


def _coded(texts: Iterable[str], known: Iterable[str] = ()) -> dict[str, Any]:
    """Each text once, and each row's place among them."""
    places = {text: place for place, text in enumerate(known)}
    codes = [places.setdefault(text, len(places)) for text in texts]
    return {"texts": list(places), "codes": codes}


def _is_unmarked_report(path: Path) -> bool:
    """A copy that was saved with marks is someone's work."""
    with path.open("rb") as file:
        return UNMARKED.encode() in file.read(1024).replace(b"\r\n", b"\n")


REPORT = OutputKind("a report of skyground's without marks", _is_unmarked_report)
