"""YOLO's text files, wherever Ultralytics, Darknet, Roboflow, CVAT, Label Studio, LabelImg or FiftyOne put them."""

import re
from collections.abc import Sequence
from pathlib import Path

from skyground.data.folders import IMAGE_ENDINGS, files_in, part_name, place_of
from skyground.data.label_files import bounds, numbered_class, numbers, parse_lines
from skyground.data.listing import ImageLabels, LabelledBox, Listing, Remark, Sample
from skyground.data.pairing import NO_IMAGE, Pairing, one_image_each, pair_files
from skyground.data.splits import in_part, pick_listed, pick_split
from skyground.data.yolo_config import CLASS_FILES, YoloConfig, nearest_names, read_config
from skyground.processing import image_size

RUN_FOLDER = re.compile(r"runs/(detect|segment|obb|pose|classify|train|val|test)")  # plots and predictions
LABEL_LINE = re.compile(rb"\W*\d\S*([ \t,]+[-+.\d]\S*){4}")


def list_yolo(root: Path, split: str) -> Listing:
    config = read_config(root)
    sources = config.sources_of(split) if config else []
    files = _dataset_files(root, sources)
    images = [path for path in files if path.suffix.lower() != ".txt"]
    texts = [path for path in files if path.suffix.lower() == ".txt" and not CLASS_FILES.fullmatch(path.name)]
    pairing = pair_files(images, texts)
    chosen, twins = one_image_each(_pick_images(root, split, images, sources, config), pairing)
    if chosen and not any(image in pairing.label_of for image in chosen):
        spare = [f"; {path} fits none" for path in pairing.spare_labels if _holds_boxes(path)][:1]
        raise FileNotFoundError(
            f"{root}: no label files beside the images or in a matching labels folder{''.join(spare)}"
        )
    chosen, remarks = _settle_unpaired(chosen, pairing, is_everything=split == "all")
    samples = [Sample(image, pairing.label_of.get(image)) for image in chosen]
    folders = dict.fromkeys(sample.label_file.parent for sample in samples if sample.label_file)
    names = dict.fromkeys(folders, config.names) if config else nearest_names(folders, root)
    keypoint_values = config.keypoint_values if config else 0

    def read(sample: Sample) -> ImageLabels:
        if (path := sample.label_file) is None:
            return ImageLabels()
        return parse_yolo(path, names[path.parent], image_size(sample.image), keypoint_values)

    classes = list(dict.fromkeys(name for found in names.values() for name in found))
    return Listing(samples, read, classes, [*pairing.doubts, *twins, *remarks], repr((names, keypoint_values)))


def _dataset_files(root: Path, sources: Sequence[Path]) -> list[Path]:
    """Images and text files, under the root and wherever else the configuration points."""
    folders = [root]
    for source in sources:
        if not source.is_relative_to(root):
            folder = source if source.is_dir() else source.parent
            folders += [folder, Path(*("labels" if part == "images" else part for part in folder.parts))]
    found = (
        path
        for folder in dict.fromkeys(folders)
        for path in files_in(folder, {*IMAGE_ENDINGS, ".txt"}, recursive=True)
        if not RUN_FOLDER.search(path.as_posix(), len(folder.as_posix()))
    )
    return list(dict.fromkeys(found))


def _pick_images(
    root: Path, split: str, images: list[Path], sources: Sequence[Path], config: YoloConfig | None
) -> list[Path]:
    if sources:
        picked: list[Path] = []
        for source in sources:
            if source.is_dir():
                picked += [image for image in images if image.is_relative_to(source)]
            else:
                picked += pick_listed(source, images)
        return list(dict.fromkeys(picked))
    entries = config.splits.get(part_name(split)) if config else None
    # Where a list is lost, a folder of the split's name may hold the other splits' images too.
    if config and entries and (entries[0].lower().endswith(".txt") or not in_part(root, split, images)):
        raise FileNotFoundError(f"{config.file}: {split} is {entries[0]!r}, which is no file or folder here")
    return pick_split(root, split, images)


def _settle_unpaired(images: list[Path], pairing: Pairing, is_everything: bool) -> tuple[list[Path], list[Remark]]:
    """In this format an image without a label file has no objects, unless there is reason to doubt it."""
    places = set(map(place_of, images))
    around = {outer for place in places for outer in _with_parents(place)}
    spare = [
        path
        for path in pairing.spare_labels
        if is_everything or place_of(path) in around or places.intersection(_with_parents(place_of(path)))
    ]
    spare = [path for path in spare if _holds_boxes(path)]
    remarks = [Remark(NO_IMAGE, path, "label file") for path in spare]
    doubted_places, labelled_places = set(map(place_of, spare)), set(map(place_of, pairing.label_of))
    kept = []
    for image in images:
        if image in pairing.label_of:
            kept.append(image)
        elif doubted_places.intersection(_with_parents(place_of(image))):
            remarks.append(Remark("left out {} with no label file, as a spare one may be meant for it", image))
        elif is_everything and place_of(image) not in labelled_places:
            remarks.append(Remark("left out {} from folders where nothing is labelled", image))
        else:
            kept.append(image)
            remarks.append(Remark("took {} with no label file as background", image, image=image))
    return kept, remarks


def _with_parents(place: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [place[:depth] for depth in range(1, len(place) + 1)]


def _holds_boxes(path: Path) -> bool:
    """Unlike notes, lists of images and empty files."""
    with path.open("rb") as file:
        return LABEL_LINE.match(file.read(1024)) is not None


def parse_yolo(path: Path, classes: Sequence[str], size: tuple[int, int], keypoint_values: int = 0) -> ImageLabels:
    """Boxes, or the bounds of polygons. `size` is the image's width and height."""
    longer_lines = []

    def parse(line: str) -> LabelledBox:
        number, *values = numbers(line.split())
        if len(values) == 4 + keypoint_values or _has_keypoints(values):
            values = values[:4]
        elif len(values) % 2 and len(values) > 4:
            longer_lines.append(line)
            values = values[:-1]
        if len(values) < 4:
            raise ValueError(f"expected class x y width height but found {line[:80]!r}")
        if max(values) > 2:
            raise ValueError("YOLO coordinates are fractions of the image, and these look like pixels")
        if len(values) == 4:
            x, y, width, height = values
            values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        pixels = [value * size[axis % 2] for axis, value in enumerate(bounds(values))]
        return LabelledBox(numbered_class(classes, number, first=0), pixels)

    labels = ImageLabels(parse_lines(path, parse), real_size=size)
    if longer_lines:
        what = "took the last number of {} for a score or a track, and ignored it"
        labels.remarks.append(Remark(what, path, "line", len(longer_lines)))
    return labels


def _has_keypoints(values: Sequence[float]) -> bool:
    """A box and then x, y, visibility for each point. No polygon has a coordinate of 2, or an odd number of them."""
    visibilities = set(values[6::3])
    has_the_form = len(values) > 4 and len(values) % 3 == 1 and visibilities <= {0, 1, 2}
    return has_the_form and (2 in visibilities or len(values) % 2 == 1)
