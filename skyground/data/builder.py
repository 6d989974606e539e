"""Every dataset as a `datasets` table with one row for each image, checked against the images and cached."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from datasets.exceptions import DatasetGenerationError

from skyground.console import notice
from skyground.data.coco import list_coco
from skyground.data.expression_layouts import list_expressions, list_rewritten, list_rsvg
from skyground.data.holdout import take_part
from skyground.data.hub_datasets import list_hub_dataset
from skyground.data.label_builder import ACCOUNT_FEATURES, LabelBuilder
from skyground.data.label_files import noting_reads
from skyground.data.labelled_set import BOX_COLUMNS, LabelledSet, remark_lines
from skyground.data.layouts import list_dior, list_dota, list_images, list_nwpu, list_voc
from skyground.data.listing import Listing, Remark
from skyground.data.vector import list_examples, list_vector
from skyground.data.vocabulary import natural_name
from skyground.data.yolo import list_yolo

__all__ = ["BOX_COLUMNS", "LabelledSet", "load_examples", "load_labelled"]

LAYOUTS: dict[str, Callable[[Path, str], Listing]] = {
    "nwpu": list_nwpu,
    "dior": list_dior,
    "dota": list_dota,
    "coco": list_coco,
    "voc": list_voc,
    "yolo": list_yolo,
    "vector": list_vector,
    "images": list_images,
    "dior-rsvg": list_rsvg,
    "dior-rsvg-c": list_rewritten,
    "opt-rsvg": list_rsvg,
    "expressions": list_expressions,
}
FILE_AS_ROOT = ("expressions", "vector")


def load_labelled(name: str, root: str | Path, split: str, *, quiet: bool = False) -> LabelledSet:
    """`split` is a name, `all`, or a file that lists images.

    `SPLIT:holdout` is every tenth image of a split and `SPLIT:fit` the rest, for datasets with no validation split.
    What was left out or mended is told in notices. `quiet` is for callers who print the set's `summary`, which has it.
    """
    whole, _, part = split.rpartition(":") if split.endswith((":fit", ":holdout")) else (split, "", "")
    with noting_reads() as files_read:
        listing = _list_split(name, Path(root), whole)
    files_read += [sample.label_file for sample in listing.samples if sample.label_file]
    if not listing.samples:
        raise ValueError("; ".join([f"{root}: the split {whole!r} has no images", *remark_lines(listing.remarks)]))
    return _build(take_part(listing, part) if part else listing, files_read, quiet)


def load_examples(images: str | Path | Sequence[str | Path], layer: str | Path, *, quiet: bool = False) -> LabelledSet:
    """Images, or folders of them, labelled by a vector layer or by rows in the form that `detect` writes."""
    given = [images] if isinstance(images, str | Path) else images
    with noting_reads() as files_read:
        listing = list_examples([Path(image) for image in given], Path(layer))
    return _build(listing, files_read, quiet)


def _list_split(name: str, root: Path, split: str) -> Listing:
    if name not in LAYOUTS:
        if Path(name).is_file() or Path(name).suffix.lower() in (".gpkg", ".geojson", ".shp", ".json", ".yaml"):
            raise ValueError(
                f"{name}: the dataset is a layout's name ({', '.join(LAYOUTS)}), and the path goes in the root;"
                " a map layer's layout is vector"
            )
        if "/" in name:
            return list_hub_dataset(name, split)
        raise ValueError(f"there is no dataset {name!r}; the choices are {', '.join(LAYOUTS)} or a Hub id")
    if root.is_file() and name not in FILE_AS_ROOT:
        raise NotADirectoryError(f"{root}: is a file, and the root is the dataset's folder")
    if not root.exists():
        raise FileNotFoundError(f"{root}: no such folder")
    return LAYOUTS[name](root.resolve(), split)


def _build(listing: Listing, files_read: list[Path], quiet: bool) -> LabelledSet:
    builder = LabelBuilder(listing)
    try:
        builder.download_and_prepare()
    except DatasetGenerationError as error:
        raise error.__cause__ or error from None
    rows = builder.as_dataset("rows")
    usable = rows.data["is_usable"].to_pylist()
    images = {sample.image for sample in listing.samples}
    remarks = [remark for remark in listing.remarks if remark.image is None or remark.image in images]
    refusals: list[Remark] = []
    for sample, is_usable, text in zip(listing.samples, usable, rows.data["remarks"].to_pylist(), strict=True):
        for what, file, unit, number in json.loads(text):
            (remarks if is_usable else refusals).append(Remark(what, Path(file), unit, number, sample.image))
    # What is wrong with most of the labels is wrong with the rest too, where it happens not to show.
    if refusals and len(refusals) > sum(map(bool, rows["labels"][:])):
        raise ValueError(f"most of the labels do not fit their images; {'; '.join(remark_lines(refusals))}")
    remarks += [remark._replace(is_left_out=True) for remark in refusals]
    seen = {label for chunk in rows.data["labels"].chunks for label in chunk.flatten().unique().to_pylist()}
    classes = dict.fromkeys([*map(natural_name, listing.classes), *sorted(seen - {""})])
    rows = rows.remove_columns(list(ACCOUNT_FEATURES))
    if refusals:
        rows = rows.select([index for index, is_usable in enumerate(usable) if is_usable])
    data = LabelledSet(rows, list(classes), tuple(dict.fromkeys(files_read)), tuple(remarks))
    if not quiet:
        for line in data.notices():
            notice(line)
    return data
