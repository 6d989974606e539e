"""Where the benchmarks and Pascal VOC keep their images and labels, as their downloads unpack."""

import re
from dataclasses import replace
from pathlib import Path

from skyground.data.folders import IMAGE_ENDINGS, files_in, first_folder, folder_place
from skyground.data.label_files import NWPU_CLASSES, dota_gsd, parse_dota, parse_nwpu, parse_voc
from skyground.data.listing import ImageLabels, Listing, Remark, Sample
from skyground.data.pairing import NO_IMAGE, NO_LABELS, Pairing, one_image_each, pair_files
from skyground.data.splits import pick_split, picked_beside, split_file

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
DOTA_CLASS_COUNTS = {"1.0": 15, "1.5": 16, "2.0": 18}
VOC_MASK_FOLDERS = {"SegmentationClass", "SegmentationObject"}


def list_nwpu(root: Path, split: str) -> Listing:
    labelled = files_in(first_folder(root / "positive image set"), IMAGE_ENDINGS)
    pairing = pair_files(labelled, files_in(first_folder(root / "ground truth"), {".txt"}))
    images = pick_split(root, split, labelled + files_in(root / "negative image set", IMAGE_ENDINGS))
    images, twins = one_image_each(images, pairing)
    samples = [
        Sample(image, _label_of(image, pairing) if "positive" in image.parent.name else None) for image in images
    ]

    def read(sample: Sample) -> ImageLabels:
        return ImageLabels(parse_nwpu(sample.label_file) if sample.label_file else [])

    return Listing(samples, read, NWPU_CLASSES, [*twins, *_spare_labels(root, split, pairing)])


def list_dota(root: Path, split: str) -> Listing:
    """`SPLIT:v1.5` chooses among several `labelTxt-v*` folders."""
    split, _, version = split.rpartition(":v") if re.search(r":v\d\.\d$", split) else (split, "", "")
    parts = sorted(path.parent for path in root.glob("*/images"))
    if (root / split / "images").is_dir():
        parts, split = [root / split], "all"
    elif named := [part for part in parts if folder_place(part) == folder_place(root / split)]:
        parts, split = named[:1], "all"
    elif (root / "images").is_dir() or not parts:
        parts = [root]
    elif labelled := [part for part in parts if any(part.glob("labelTxt*"))]:
        parts = labelled
    by_part = {part: files_in(first_folder(part / "images"), IMAGE_ENDINGS, recursive=True) for part in parts}
    root = parts[0] if len(parts) == 1 and split == "all" else root
    images = pick_split(root, split, [image for found in by_part.values() for image in found])
    if root.name.startswith("test") and not any(root.glob("labelTxt*")):  # the test labels are not public
        classes = DOTA_CLASSES[: DOTA_CLASS_COUNTS.get(version or _dota_version(root))]
        return Listing.parsed({image: ImageLabels() for image in images}, classes)
    # Downloads hold oriented labels and a horizontal copy. Their bounds are the same.
    label_files = [path for part in parts for path in files_in(_dota_labels(part, version), {".txt"}, recursive=True)]
    pairing = pair_files([image for found in by_part.values() for image in found], label_files)

    def read(sample: Sample) -> ImageLabels:
        assert sample.label_file is not None
        return ImageLabels(parse_dota(sample.label_file), gsd=dota_gsd(sample.label_file))

    images, twins = one_image_each(images, pairing)
    samples = [Sample(image, _label_of(image, pairing)) for image in images]
    remarks = [*pairing.doubts, *twins, *_spare_labels(root, split, pairing)]
    return Listing(samples, read, remarks=remarks, clips_boxes=False)  # DOTA's own score takes a box as it is


def _dota_labels(part: Path, version: str) -> Path:
    name = f"labelTxt-v{version}" if version else "labelTxt"
    folders = sorted(path for path in part.glob(f"{name}*") if path.is_dir())
    folder = first_folder(*folders, part / name)
    if len(folders) > 1 and folder.name != "labelTxt":
        names = " and ".join(path.name for path in folders)
        raise ValueError(f"{part}: has {names}; add the version to the split, as in train:v1.5")
    return folder


def _dota_version(test: Path) -> str:
    """An unlabelled split has its version in its name, in its neighbours' label folders or in the dataset's name."""
    if test.name in ("test-dev", "test-challenge"):
        return "2.0"
    names = [*sorted(path.name for path in test.parent.glob("*/labelTxt-v*")), test.parent.name]
    found = re.search(r"v(1\.[05]|2(?!\d))", " ".join(names), re.IGNORECASE)
    return f"{float(found[1]):.1f}" if found else "1.0"


def list_voc(root: Path, split: str) -> Listing:
    pictures = files_in(root, IMAGE_ENDINGS, recursive=True)
    images = [path for path in pictures if VOC_MASK_FOLDERS.isdisjoint(path.parts[len(root.parts) :])]
    folder = first_folder(
        root / "Annotations/Horizontal Bounding Boxes", root / "Annotations", root / "annotations", root
    )
    label_files = files_in(folder, {".xml"}, recursive=True)
    if folder == root:  # rasters often have XML of their own beside them
        label_files = [path for path in label_files if re.search(rb"(?i)<(annotation|object)[\s/>]", _head(path))]
    if not label_files:
        raise FileNotFoundError(f"{root}: no Pascal VOC files, neither in Annotations nor beside the images")
    pairing = pair_files(images, label_files)
    label_of = pairing.label_of | expected_images(root, folder, pairing)
    order = {path: index for index, path in enumerate(label_files)}
    labelled, twins = one_image_each(sorted(label_of, key=lambda image: order[label_of[image]]), pairing)
    if split == "trainval" and not split_file(root, split):
        chosen = list(dict.fromkeys(image for part in ("train", "val") for image in pick_split(root, part, labelled)))
    else:
        chosen = pick_split(root, split, labelled)
    unlabelled = picked_beside(root, split, [image for image in images if image not in label_of])
    remarks = [*pairing.doubts, *twins, *(Remark(NO_LABELS, image) for image in unlabelled)]
    return Listing([Sample(image, label_of[image]) for image in chosen], _read_voc, remarks=remarks)


def list_dior(root: Path, split: str) -> Listing:
    return replace(list_voc(root, split), classes=DIOR_CLASSES, is_benchmark=True)


def list_images(root: Path, split: str) -> Listing:
    """Images with no labels, for use as background."""
    if (root / split).is_dir():
        root, split = root / split, "all"
    images = pick_split(root, split, files_in(root, IMAGE_ENDINGS, recursive=True))
    return Listing.parsed({image: ImageLabels() for image in images})


def expected_images(root: Path, folder: Path, pairing: Pairing) -> dict[Path, Path]:
    """The image that each spare XML file in `folder` would label. Its row names it, and `check_images` asks for it."""
    beside = root if folder == root else root / "JPEGImages"
    expected = {}
    for path in pairing.spare_labels:
        image = beside.joinpath(*path.parts[len(folder.parts) : -1], f"{path.stem}.jpg")
        if image in pairing.label_of:
            raise ValueError(f"{image}: both {pairing.label_of[image]} and {path} label it; remove one")
        expected[image] = path
    return expected


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096).replace(b"\0", b"")  # UTF-16 too


def _read_voc(sample: Sample) -> ImageLabels:
    assert sample.label_file is not None
    return parse_voc(sample.label_file)


def _label_of(image: Path, pairing: Pairing) -> Path:
    if image not in pairing.label_of:
        raise FileNotFoundError(f"{image}: has no label file {image.stem}.txt")
    return pairing.label_of[image]


def _spare_labels(root: Path, split: str, pairing: Pairing) -> list[Remark]:
    return [Remark(NO_IMAGE, path, "label file") for path in picked_beside(root, split, pairing.spare_labels)]
