"""Where each kind of detection dataset keeps its images and labels, as its download unpacks."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

import yaml

from skyground.data.folders import IMAGE_ENDINGS, by_stem, files_in, first_folder, pick_split, split_file
from skyground.data.label_files import (
    NWPU_CLASSES,
    LabelledBox,
    blaming,
    class_name,
    dota_gsd,
    numbers,
    parse_dota,
    parse_nwpu,
    parse_voc,
    parse_yolo,
    read_lines,
    read_text,
    stated_gsd,
)
from skyground.processing import image_size

DOTA_CLASSES = (
    *("plane", "baseball-diamond", "bridge", "ground-track-field", "small-vehicle", "large-vehicle", "ship"),
    *("tennis-court", "basketball-court", "storage-tank", "soccer-ball-field", "roundabout", "harbor"),
    *("swimming-pool", "helicopter", "container-crane", "airport", "helipad"),
)
DIOR_CLASSES = (
    *("airplane", "airport", "baseballfield", "basketballcourt", "bridge", "chimney", "dam"),
    *("Expressway-Service-area", "Expressway-toll-station", "golffield", "groundtrackfield", "harbor", "overpass"),
    *("ship", "stadium", "storagetank", "tenniscourt", "trainstation", "vehicle", "windmill"),
)


@dataclass
class Listing:
    """One split. Nothing is parsed until `read` is called, so a cached split costs only the listing."""

    samples: Sequence[tuple[Path, Path | None]]  # each image, and the file that labels it
    read: Callable[[Path, Any], list[LabelledBox]]
    classes: Sequence[str] = ()  # those that the dataset declares, even if this split has none of one
    has_texts: bool = False
    content: str = ""  # what the rows depend on, besides the label files in `samples`
    gsds: dict[Path, float | None] = field(default_factory=dict)  # metres a pixel, by image

    @classmethod
    def parsed(
        cls, objects: dict[Path, list[LabelledBox]], classes: Sequence[str] = (), has_texts: bool = False
    ) -> Self:
        """For formats that have to be read whole to be listed."""
        return cls(
            [(image, None) for image in objects], lambda image, _: objects[image], classes, has_texts, repr(objects)
        )


def list_nwpu(root: Path, split: str) -> Listing:
    labelled = files_in(first_folder(root / "positive image set"), IMAGE_ENDINGS)
    labels = by_stem(files_in(first_folder(root / "ground truth"), {".txt"}))
    images = pick_split(root, split, labelled + files_in(root / "negative image set", IMAGE_ENDINGS))
    samples = [(image, _label_of(image, labels) if "positive" in image.parent.name else None) for image in images]
    return Listing(samples, lambda _, path: parse_nwpu(path) if path else [], NWPU_CLASSES)


def list_dota(root: Path, split: str) -> Listing:
    """`SPLIT:v1.5` chooses among several `labelTxt-v*` folders."""
    split, *version = re.split(r":(?=v\d\.\d$)", split)
    if (root / split / "images").is_dir():
        root, split = root / split, "all"
    images = pick_split(root, split, files_in(first_folder(root / "images"), IMAGE_ENDINGS, recursive=True))
    folders = sorted(path for path in root.glob("-".join(["labelTxt", *version]) + "*") if path.is_dir())
    if not folders and root.name.startswith("test"):  # the test labels are not public
        return Listing.parsed({image: [] for image in images}, DOTA_CLASSES)
    folder = first_folder(*folders, root / "-".join(["labelTxt", *version]))
    if len(folders) > 1 and folder.name != "labelTxt":
        names = " and ".join(path.name for path in folders)
        raise ValueError(f"{root}: has {names}; add the version to the split, as in train:v1.5")
    # Downloads hold oriented labels and a horizontal copy. Their bounds are the same.
    labels = by_stem(files_in(folder, {".txt"}, recursive=True))
    samples = [(image, _label_of(image, labels)) for image in images]
    return Listing(samples, lambda _, path: parse_dota(path), gsds={image: dota_gsd(path) for image, path in samples})


def list_voc(root: Path, split: str, classes: Sequence[str] = ()) -> Listing:
    folder = first_folder(
        root / "Annotations/Horizontal Bounding Boxes", root / "Annotations", root / "annotations", root
    )
    labels = files_in(folder, {".xml"})
    if split == "trainval" and not split_file(root, split, "ImageSets/Main"):
        labels = [path for part in ("train", "val") for path in pick_split(root, part, labels, "ImageSets/Main")]
    else:
        labels = pick_split(root, split, labels, "ImageSets/Main")
    folders = [root, root / "images", *sorted(root.glob("JPEGImages*"))]
    images = by_stem(path for folder in folders for path in files_in(folder, IMAGE_ENDINGS))
    samples = [(images.get(path.stem, root / "JPEGImages" / f"{path.stem}.jpg"), path) for path in labels]
    return Listing(samples, lambda _, path: parse_voc(path), classes)


def list_dior(root: Path, split: str) -> Listing:
    return list_voc(root, split, DIOR_CLASSES)


def list_yolo(root: Path, split: str) -> Listing:
    classes = _yolo_classes(root)
    folder = next((path for path in (root / "images" / split, root / split) if path.is_dir()), None)
    images = files_in(folder or root, IMAGE_ENDINGS, recursive=True)
    labels = {path.with_suffix(""): path for path in files_in(root, {".txt"}, recursive=True)}
    samples = []
    for image in images if folder else pick_split(root, split, images):
        parts = image.relative_to(root).with_suffix("").parts
        mirrored = root.joinpath(*("labels" if part == "images" else part for part in parts))
        # In this format an image without a label file has no objects.
        samples.append((image, labels.get(mirrored) or labels.get(image.with_suffix(""))))
    if samples and not any(label for _, label in samples):
        raise FileNotFoundError(f"{root}: no label files beside the images or in a matching labels folder")
    return Listing(samples, lambda image, path: parse_yolo(path, classes, image_size(image)) if path else [], classes)


def list_coco(root: Path, split: str) -> Listing:
    names = (f"{split}.json", f"annotations/instances_{split}.json", f"annotations/{split}.json", split)
    candidates = [*(root / name for name in (*names, f"{split}/_annotations.coco.json")), Path(split)]
    path = next((path for path in candidates if path.is_file() and path.suffix.lower() == ".json"), None)
    whole = [*files_in(root, {".json"}), *files_in(root / "annotations", {".json"})]
    if path is None and len(whole) != 1:
        raise FileNotFoundError(f"{root}: no COCO file for {split!r}; give the JSON file's path as the split")
    source = path or whole[0]
    folders = [root / split, root / "images" / split, source.parent, root / "images", root]

    @cache
    def locate(name: str) -> Path:
        name = name.replace("\\", "/")
        return next((folder / name for folder in folders if (folder / name).is_file()), root / name)

    text = read_text(source)
    with blaming(source):
        content = json.loads(text)
        classes = {str(category["id"]): class_name(category["name"]) for category in content["categories"]}
        images = {str(image["id"]): locate(image["file_name"]) for image in content["images"]}
        if len(images) != len(content["images"]):
            raise ValueError("two images have the same id")
        gsds = {images[str(image["id"])]: stated_gsd(image.get("gsd")) for image in content["images"]}
        annotations = content["annotations"]
    objects = defaultdict(list)
    for number, annotation in enumerate(annotations, 1):
        with blaming(f"{source}, annotation {number}"):
            x, y, width, height = numbers(annotation["bbox"])
            label, is_crowd = classes[str(annotation["category_id"])], int(annotation.get("iscrowd") or 0) > 0
            objects[images[str(annotation["image_id"])]].append(
                LabelledBox(
                    label, [x, y, x + width, y + height], is_crowd, point=bool(annotation.get("point")), crowd=is_crowd
                )
            )
    listed = list(images.values()) if path else pick_split(root, split, list(images.values()))
    listing = Listing.parsed({image: objects[image] for image in listed})
    listing.gsds = gsds
    return listing


def list_images(root: Path, split: str) -> Listing:
    """Images with no labels, for use as background."""
    if (root / split).is_dir():
        root, split = root / split, "all"
    images = pick_split(root, split, files_in(root, IMAGE_ENDINGS, recursive=True))
    return Listing.parsed({image: [] for image in images})


def _label_of(image: Path, labels: dict[str, Path]) -> Path:
    if image.stem not in labels:
        raise FileNotFoundError(f"{image}: has no label file {image.stem}.txt")
    return labels[image.stem]


def _yolo_classes(root: Path) -> list[str]:
    for path in files_in(root, {".yaml", ".yml"}):
        text = read_text(path)
        try:
            content = yaml.load(text, yaml.BaseLoader)  # every name stays text, "no" and "747" too
        except yaml.YAMLError as error:
            raise ValueError(f"{path}: {' '.join(str(error).split())}") from error
        if isinstance(content, dict) and (names := content.get("names")):
            with blaming(path):
                return [
                    class_name(names[str(index) if isinstance(names, dict) else index]) for index in range(len(names))
                ]
    for path in (*files_in(root, {".names"}), root / "classes.txt", root / "labels/classes.txt"):
        if path.is_file():
            return read_lines(path)
    raise FileNotFoundError(f"{root}: no class names; add data.yaml with `names`, classes.txt or a .names file")


LAYOUTS: dict[str, Callable[[Path, str], Listing]] = {
    "nwpu": list_nwpu,
    "dior": list_dior,
    "dota": list_dota,
    "coco": list_coco,
    "voc": list_voc,
    "yolo": list_yolo,
    "images": list_images,
}
