"""Results as COCO or YOLO labels, to be corrected and trained on. docs/outputs.md describes both."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from skyground.files import OutputKind
from skyground.processing import is_url, survey_image
from skyground.scene.findings import Findings
from skyground.scene.label_images import LabelledImage, boxes_by_file, write_images
from skyground.scene.rows import AREA_FIELD
from skyground.scene.writers import FORMATS

LABEL_FORMATS = ("coco", "yolo")
SEAL = ".skyground-predictions"  # holds a digest of the folder, by which corrections are noticed
DESCRIPTION = "Boxes predicted by skyground"


def kind_of_labels(path: Path, format: str) -> OutputKind:
    if format not in LABEL_FORMATS:
        raise ValueError(f"the format is {' or '.join(LABEL_FORMATS)}, not {format!r}")
    if format == "coco" and path.suffix.lower() == ".json":
        return COCO_FILE
    if path.suffix.lower() in (*FORMATS, ".html", ".txt", ".yaml", ".yml", ".zip"):
        raise ValueError(f"{path}: {format} labels go to a folder{' or a .json file' if format == 'coco' else ''}")
    return LABEL_FOLDER


def coco_text(findings: Findings, folder: Path) -> str:
    """Labels of the inputs themselves, which are named from `folder`."""
    images = []
    for sheet, boxed in boxes_by_file(findings):
        size = sheet.grid[:2] if sheet.grid else survey_image(sheet.location).size
        path = None if is_url(sheet.location) else Path(sheet.location)
        name = (
            Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
            if path
            else sheet.name
        )
        images.append(LabelledImage(name, size, boxed.within((0, 0, *size))))
    return _coco(images, _classes(findings))


def write_label_folder(findings: Findings, folder: Path, format: str) -> None:
    (folder / "images").mkdir(parents=True)
    images, classes = write_images(findings, folder / "images"), _classes(findings)
    if format == "coco":
        (folder / "annotations.json").write_text(_coco(images, classes), encoding="utf-8")
    else:
        _write_yolo(images, classes, folder)
    (folder / SEAL).write_text(_folder_digest(folder), encoding="utf-8")


def _classes(findings: Findings) -> list[str]:
    return list(
        dict.fromkeys([*(findings.labels if findings.key == "label" else ()), *(row["label"] for row in findings.rows)])
    )


def _coco(images: Iterable[LabelledImage], classes: Sequence[str]) -> str:
    ids = {name: number for number, name in enumerate(classes, 1)}
    content: dict[str, Any] = {"licenses": [], "images": [], "annotations": []}
    content["categories"] = [{"id": number, "name": name, "supercategory": ""} for name, number in ids.items()]
    for number, (name, (width, height), (rows, boxes)) in enumerate(images, 1):
        content["images"].append({"id": number, "file_name": name, "width": width, "height": height})
        for row, (left, top, right, bottom) in zip(rows, boxes.tolist(), strict=True):
            bbox = [round(value, 3) for value in (left, top, right - left, bottom - top)]
            keys = {"id": len(content["annotations"]) + 1, "image_id": number, "category_id": ids[row["label"]]}
            shape = {"bbox": bbox, "area": round(bbox[2] * bbox[3], 3), "iscrowd": 0, "segmentation": []}
            own = {field: row[field] for field in ("score", "text", AREA_FIELD, "doubt") if field in row}
            content["annotations"].append({**keys, **shape, **own})
    return json.dumps({"info": {"description": DESCRIPTION, "digest": _digest(content)}, **content}) + "\n"


def _write_yolo(images: Iterable[LabelledImage], classes: Sequence[str], folder: Path) -> None:
    """An image without objects gets an empty file. There is no score, since tools refuse a sixth number."""
    ids, names = {name: number for number, name in enumerate(classes)}, [" ".join(name.split()) for name in classes]
    (folder / "labels").mkdir()
    for name, size, (rows, boxes) in images:
        centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2 / size, (boxes[:, 2:] - boxes[:, :2]) / size
        lines = [
            f"{ids[row['label']]} {x:.8f} {y:.8f} {width:.8f} {height:.8f}\n"
            for row, (x, y), (width, height) in zip(rows, centres.tolist(), sides.tolist(), strict=True)
        ]
        (folder / "labels" / f"{Path(name).stem}.txt").write_text("".join(lines), encoding="utf-8")
    config = {"train": "images", "val": "images", "nc": len(names), "names": names}  # Ultralytics requires a `val`
    (folder / "data.yaml").write_text(yaml.safe_dump(config, allow_unicode=True, sort_keys=False), encoding="utf-8")
    for path in (folder / "classes.txt", folder / "labels" / "classes.txt"):  # Label Studio's place, and LabelImg's
        path.write_text("".join(f"{name}\n" for name in names), encoding="utf-8", errors="backslashreplace")


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _folder_digest(folder: Path) -> str:
    def state(path: Path) -> int | str:
        return (
            path.stat().st_size if path.parent == folder / "images" else hashlib.sha256(path.read_bytes()).hexdigest()
        )

    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path.name not in (SEAL, ".DS_Store"))
    return _digest([(path.relative_to(folder).as_posix(), state(path)) for path in paths])


def _is_untouched_folder(folder: Path) -> bool:
    if (folder / SEAL).is_file():
        return (folder / SEAL).read_text(encoding="utf-8") == _folder_digest(folder)
    return not any(folder.iterdir())


def _is_untouched_coco(path: Path) -> bool:
    with path.open(encoding="utf-8") as file:
        start = file.read(100)
        content = json.loads(start + file.read()) if DESCRIPTION in start else {}
    return content.pop("info")["digest"] == _digest(content)


COCO_FILE = OutputKind("a COCO file of skyground's with no corrections", _is_untouched_coco)
LABEL_FOLDER = OutputKind("a folder of skyground's labels with no corrections", _is_untouched_folder, is_folder=True)
