"""Every dataset as a `datasets` table with one row for each image: one schema for detection, one for grounding."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
from datasets.exceptions import DatasetGenerationError

from skyground.console import notice
from skyground.data.expression_layouts import EXPRESSION_LAYOUTS
from skyground.data.hub_datasets import list_hub_dataset
from skyground.data.label_files import noting_reads
from skyground.data.layouts import LAYOUTS, Listing
from skyground.data.vocabulary import natural_name

HOLDOUT_EVERY = 10
BOX_COLUMNS = ("labels", "boxes", "difficult", "points", "crowds")  # each has one entry for each box
DETECTION_FEATURES = datasets.Features(
    {
        "image": datasets.Value("string"),  # a path: scenes are read window by window, never stored
        "labels": datasets.List(datasets.Value("string")),
        "boxes": datasets.List(datasets.List(datasets.Value("float64"))),  # xmin, ymin, xmax, ymax
        "difficult": datasets.List(datasets.Value("bool")),
        "points": datasets.List(datasets.Value("bool")),  # the box is only a nominal square around a point
        "crowds": datasets.List(datasets.Value("bool")),  # one box around many objects; also difficult
        "gsd": datasets.Value("float64"),  # metres a pixel, or None
        "dropped": datasets.Value("int32"),  # boxes with no area
    }
)
GROUNDING_FEATURES = datasets.Features(  # one expression, and its kind if known, for each box
    {**DETECTION_FEATURES, "texts": DETECTION_FEATURES["labels"], "kinds": DETECTION_FEATURES["labels"]}
)


@dataclass
class LabelledSet:
    rows: datasets.Dataset
    classes: list[str]
    label_files: tuple[Path, ...] = ()  # the label, class and split files that were read

    @property
    def has_texts(self) -> bool:
        return "texts" in self.rows.features

    def check_images(self) -> None:
        missing = [path for path in self.rows["image"] if not Path(path).is_file()]
        if missing:
            others = f", and {len(missing) - 1:,} more" if len(missing) > 1 else ""
            raise FileNotFoundError(f"{missing[0]}: this image is labelled but missing{others}")


class LabelBuilder(datasets.GeneratorBasedBuilder):
    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        super().__init__(dataset_name="skyground", config_name=_fingerprint(listing))

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=GROUNDING_FEATURES if self.listing.has_texts else DETECTION_FEATURES)

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator("rows")]

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, (image, label_file) in enumerate(self.listing.samples):
            objects = self.listing.read(image, label_file)
            kept = [item for item in objects if item.box[2] > item.box[0] and item.box[3] > item.box[1]]
            row = {
                "image": str(image),
                "labels": [natural_name(item.label) for item in kept],
                "boxes": [list(item.box) for item in kept],
                "difficult": [item.difficult for item in kept],
                "points": [item.point for item in kept],
                "crowds": [item.crowd for item in kept],
                "gsd": self.listing.gsds.get(image),
                "dropped": len(objects) - len(kept),
            }
            if self.listing.has_texts:
                row |= {"texts": [item.text for item in kept], "kinds": [item.kind for item in kept]}
            yield index, row


def load_labelled(name: str, root: str | Path, split: str) -> LabelledSet:
    """`split` is a name, `all`, or a file that lists images.

    `SPLIT:holdout` is every tenth image of a split and `SPLIT:fit` the rest, for datasets with no validation split.
    """
    whole, _, part = split.rpartition(":") if split.endswith((":fit", ":holdout")) else (split, "", "")
    with noting_reads() as label_files:
        listing = _list_split(name, Path(root), whole)
    label_files += [label_file for _, label_file in listing.samples if label_file]
    if part:
        held_out = set(sorted(listing.samples)[HOLDOUT_EVERY // 2 :: HOLDOUT_EVERY])
        listing.samples = [sample for sample in listing.samples if (sample in held_out) == (part == "holdout")]
    if not listing.samples:
        raise ValueError(f"{root}: the split {split!r} has no images")
    builder = LabelBuilder(listing)
    try:
        builder.download_and_prepare()
    except DatasetGenerationError as error:
        raise error.__cause__ or error from None
    rows = builder.as_dataset("rows")
    if dropped := sum(rows.data["dropped"].to_pylist()):
        notice(f"{root}: left out {dropped:,} boxes with no area")
    seen = {label for chunk in rows.data["labels"].chunks for label in chunk.flatten().unique().to_pylist()}
    classes = dict.fromkeys([*map(natural_name, listing.classes), *sorted(seen - {""})])
    return LabelledSet(rows, list(classes), tuple(dict.fromkeys(label_files)))


def _list_split(name: str, root: Path, split: str) -> Listing:
    if "/" in name:
        return list_hub_dataset(name, split)
    layouts = LAYOUTS | EXPRESSION_LAYOUTS
    if name not in layouts:
        raise ValueError(f"there is no dataset {name!r}; the choices are {', '.join(layouts)} or a Hub id")
    if not (root.is_dir() or (name == "expressions" and root.is_file())):
        raise FileNotFoundError(f"{root}: no such folder")
    return layouts[name](root.resolve(), split)


def _fingerprint(listing: Listing) -> str:
    """Covers the label files' content and the code that reads them, so the cache never serves stale rows."""
    digest = hashlib.sha256(repr((list(listing.classes), listing.has_texts, listing.content, listing.gsds)).encode())
    for image, label_file in listing.samples:
        digest.update(f"{image}\0{label_file}\0{image.stat().st_size if image.is_file() else ''}\0".encode())
    readers = sorted([*Path(__file__).parent.glob("*.py"), *Path(__file__).parent.glob("*.yaml")])
    for path in [*readers, *dict.fromkeys(label_file for _, label_file in listing.samples if label_file)]:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:32]
