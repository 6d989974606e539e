"""COCO's JSON, wherever the download, CVAT, Roboflow, Label Studio or FiftyOne put it."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from skyground.data.folders import IMAGE_ENDINGS, ImageFinder, files_in, part_name
from skyground.data.label_files import (
    blaming,
    bounds,
    class_name,
    declared_size,
    numbers,
    positive_number,
    read_text,
    turned_bounds,
)
from skyground.data.listing import ImageLabels, LabelledBox, Listing, Remark
from skyground.data.splits import pick_split, split_file

FEWEST_TO_JUDGE = 5  # boxes, before a file is said to hold corners


def list_coco(root: Path, split: str) -> Listing:
    if path := _file_of(root, split):
        labels = _read_coco(path, root, _part_of(path, root))
        return replace(Listing.parsed(labels), remarks=_unlisted_images(labels))
    sources = _coco_files(root)
    if not sources or (len(sources) > 1 and split != "all" and not split_file(root, split)):
        choices = f"use {', '.join(_part_of(path, root) for path in sources[:20])} or all, or " if sources else ""
        raise FileNotFoundError(f"{root}: no COCO file for {split!r}; {choices}give the JSON file's path as the split")
    labels = {}
    for source in sources:
        for image, found in _read_coco(source, root, _part_of(source, root)).items():
            if image in labels and labels[image].objects != found.objects:
                raise ValueError(f"{image}: both {labels[image].source} and {source} label it; give one as the split")
            labels[image] = found
    listing = Listing.parsed({image: labels[image] for image in pick_split(root, split, list(labels))})
    return replace(listing, remarks=_unlisted_images(labels)) if split == "all" else listing


def _file_of(root: Path, split: str) -> Path | None:
    names = (f"{split}.json", f"annotations/instances_{split}.json", f"annotations/{split}.json", split)
    candidates = [*(root / name for name in (*names, f"{split}/_annotations.coco.json")), Path(split)]
    if path := next((path for path in candidates if path.is_file() and path.suffix.lower() == ".json"), None):
        return path.absolute()
    parts = {path: part_name(_part_of(path, root)) for path in _coco_files(root)}
    named = [path for path, part in parts.items() if part_name(split) in (part, re.sub(r"20\d\d$", "", part))]
    return named[0] if len(named) == 1 else None


def _coco_files(root: Path) -> list[Path]:
    """Those in the root and its subfolders. Scores, notes and the like lie there too."""
    folders = [root, *sorted(path for path in root.iterdir() if path.is_dir() and not path.name.startswith("."))]
    found = [path for folder in folders for path in files_in(folder, {".json"})]
    if instances := [path for path in found if path.name.startswith("instances_")]:  # not captions or keypoints
        return instances
    return found if len(found) == 1 else [path for path in found if b'"categories"' in path.read_bytes()]


def _part_of(path: Path, root: Path) -> str:
    """The name of the split that a file holds."""
    is_in_own_folder = path.parent.parent == root and path.parent.name.lower() != "annotations"
    return path.parent.name if is_in_own_folder else path.stem.removeprefix("instances_")


def _read_coco(source: Path, root: Path, part: str) -> dict[Path, ImageLabels]:
    text = read_text(source)
    folders = [root / part, root / "images" / part, source.parent, root / "images"]
    labels: dict[Path, ImageLabels] = {}
    with blaming(source):
        content = json.loads(text)
        if not isinstance(content, dict) or "images" not in content:
            raise ValueError(
                "is not a COCO file, which is one object with images, categories and annotations;"
                " the vector layout reads GeoJSON, and rows as `detect` writes them"
            )
        classes = {str(category["id"]): class_name(category["name"]) for category in content["categories"]}
        if any(classes[str(category["id"])] != str(category["name"]) for category in content["categories"]):
            raise ValueError("two categories have the same id")
        finder = ImageFinder(root, folders, part, [image["file_name"] for image in content["images"]])
        by_id = {}
        for image in content["images"]:
            size, gsd = declared_size(image.get("width"), image.get("height")), positive_number(image.get("gsd"))
            entry = labels.setdefault(finder.locate(image["file_name"]), ImageLabels([], size, gsd, source))
            if entry.size != size:
                raise ValueError(f"{image['file_name']!r} is listed twice, with different sizes")
            by_id[str(image["id"])] = entry
        if len(by_id) != len(content["images"]):
            raise ValueError("two images have the same id")
        annotations = list(content["annotations"])
    for number, annotation in enumerate(annotations, 1):
        with blaming(f"{source}, annotation {number}"):
            label, is_crowd = classes[str(annotation["category_id"])], int(annotation.get("iscrowd") or 0) > 0
            item = LabelledBox(
                label, _box_of(annotation), is_crowd, point=bool(annotation.get("point")), crowd=is_crowd
            )
            by_id[str(annotation["image_id"])].objects.append(item)
    if _holds_corners(list(labels.values())):
        raise ValueError(f"{source}: a COCO bbox is x, y, width, height, and these look like corners")
    return labels


def _box_of(annotation: dict[str, Any]) -> list[float]:
    outlines = annotation.get("segmentation")
    if not annotation.get("bbox") and outlines and isinstance(outlines, list):
        return bounds(numbers(value for outline in outlines for value in outline))
    if len(annotation["bbox"]) != 4:
        raise ValueError("expected a bbox of x, y, width, height")
    x, y, width, height = numbers(annotation["bbox"])
    attributes = annotation.get("attributes")
    rotation = attributes.get("rotation") if isinstance(attributes, dict) else None  # CVAT's, in degrees
    return turned_bounds(bounds([x, y, x + width, y + height]), *numbers([rotation or 0]))


def _holds_corners(images: Sequence[ImageLabels]) -> bool:
    """Every box would be sound if its width and height were its far corner, and as they stand many leave the image."""
    boxes = [(item.box, labels.size) for labels in images if labels.size for item in labels.objects]
    overhanging = 0
    for (left, top, right, bottom), (width, height) in boxes:
        if not (left < right - left <= width and top < bottom - top <= height):
            return False
        overhanging += right > width + 2 or bottom > height + 2
    return len(boxes) >= FEWEST_TO_JUDGE and overhanging > len(boxes) / 10


def _unlisted_images(labels: dict[Path, ImageLabels]) -> list[Remark]:
    folders = dict.fromkeys(image.parent for image in labels)
    spare = [image for folder in folders for image in files_in(folder, IMAGE_ENDINGS) if image not in labels]
    return [Remark("left out {} that the COCO file does not list", image) for image in spare]
