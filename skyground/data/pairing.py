"""Pairing images with their label files, for every layout that has one label file for each image."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from skyground.data.folders import folder_of, place_of, plain
from skyground.data.listing import Remark

UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts it before each uploaded file's name
NO_IMAGE = "left out {} that no image pairs with"
NO_LABELS = "left out {} with no label file"

Key = Callable[[Path, str], Hashable]  # of a file and its name or stem


@dataclass
class Pairing:
    label_of: dict[Path, Path] = field(default_factory=dict)
    spare_labels: list[Path] = field(default_factory=list)
    doubts: list[Remark] = field(default_factory=list)


def pair_files(images: Sequence[Path], label_files: Sequence[Path]) -> Pairing:
    """By path, from the strictest reading to the loosest. A file that one reading pairs is out of the later ones."""
    pairing = Pairing(spare_labels=list(label_files))
    for key in (_mirrored_path, _exact_name_in_place, _plain_name_in_place):
        _pair_by(key, images, pairing)
    if pairing.spare_labels and len(pairing.label_of) < len(images):
        _pair_by_name(images, pairing)
    return pairing


def one_image_each(images: Sequence[Path], pairing: Pairing) -> tuple[list[Path], list[Remark]]:
    """Of `a.jpg` and `a.png`, or of copies in two folders, the first keeps their label file."""
    kept, remarks = {}, []
    for image in images:
        label_file = pairing.label_of.get(image, image)
        if label_file in kept:
            remarks.append(Remark("left out {} whose label file serves another of the same stem", image))
        else:
            kept[label_file] = image
    return list(kept.values()), remarks


def _mirrored_path(path: Path, name: str) -> Hashable:
    return _mirrored(folder_of(path)), name


@lru_cache(4096)
def _mirrored(folder: str) -> tuple[str, ...]:
    return tuple("images" if part == "labels" else part for part in Path(folder).parts)


def _exact_name_in_place(path: Path, name: str) -> Hashable:
    return place_of(path), name


def _plain_name_in_place(path: Path, name: str) -> Hashable:
    return place_of(path), plain(name)


def _pair_by(key: Key, images: Sequence[Path], pairing: Pairing) -> None:
    waiting = [image for image in images if image not in pairing.label_of]
    if not waiting:
        return
    labels = {key(path, path.stem): path for path in pairing.spare_labels}
    for image in waiting:
        if label_file := labels.get(key(image, image.name)) or labels.get(key(image, image.stem)):
            pairing.label_of[image] = label_file
    _drop_paired(pairing)


def _pair_by_name(images: Sequence[Path], pairing: Pairing) -> None:
    """Where images and labels are nested differently, a name that only one image has is enough."""
    by_name = defaultdict(list)
    for image in images:
        by_name[plain(image.stem)].append(image)
        by_name[plain(image.name)].append(image)
    image_places, found = set(map(place_of, images)), {}
    for label_file in pairing.spare_labels:
        name, place = plain(label_file.stem), place_of(label_file)
        matches = by_name.get(name) or by_name.get(UPLOAD_PREFIX.sub("", name), [])
        if len(matches) != 1 or matches[0] in pairing.label_of:
            continue
        # A label file among other images belongs to one of those that is missing.
        if place not in image_places or _lies_within(matches[0], label_file):
            found[matches[0]] = label_file
    for image, label_file in found.items():
        if not _lies_within(image, label_file) and not _lies_within(label_file, image):
            pairing.doubts.append(Remark("paired {} by name alone", label_file, "label file", image=image))
    pairing.label_of |= found
    _drop_paired(pairing)


def _lies_within(inner: Path, outer: Path) -> bool:
    place = place_of(outer)
    return place_of(inner)[: len(place)] == place


def _drop_paired(pairing: Pairing) -> None:
    paired = set(pairing.label_of.values())
    pairing.spare_labels = [path for path in pairing.spare_labels if path not in paired]
