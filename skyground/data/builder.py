"""Detection datasets as `datasets` tables with one schema."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
from datasets.exceptions import DatasetGenerationError

from skyground.console import notice
from skyground.data.layouts import LAYOUTS, Listing
from skyground.data.vocabulary import natural_name

HOLDOUT_EVERY = 10
FEATURES = datasets.Features(
    {
        "image": datasets.Value("string"),  # a path: scenes are read window by window, never stored
        "labels": datasets.List(datasets.Value("string")),
        "boxes": datasets.List(datasets.List(datasets.Value("float64"))),  # xmin, ymin, xmax, ymax
        "difficult": datasets.List(datasets.Value("bool")),
        "dropped": datasets.Value("int32"),  # boxes with no area
    }
)


@dataclass
class DetectionSet:
    rows: datasets.Dataset
    classes: list[str]

    def check_images(self) -> None:
        missing = [path for path in self.rows["image"] if not Path(path).is_file()]
        if missing:
            others = f", and {len(missing) - 1:,} more" if len(missing) > 1 else ""
            raise FileNotFoundError(f"{missing[0]}: this image is labelled but missing{others}")


class DetectionBuilder(datasets.GeneratorBasedBuilder):
    def __init__(self, listing: Listing, name: str) -> None:
        super().__init__(dataset_name=f"skyground_{name}", config_name=_fingerprint(listing))
        self.listing = listing

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=FEATURES)

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator("rows")]

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, (image, label_file) in enumerate(self.listing.samples):
            objects = self.listing.read(image, label_file) if label_file else []
            kept = [item for item in objects if item.box[2] > item.box[0] and item.box[3] > item.box[1]]
            yield (
                index,
                {
                    "image": str(image),
                    "labels": [natural_name(item.label) for item in kept],
                    "boxes": [list(item.box) for item in kept],
                    "difficult": [item.difficult for item in kept],
                    "dropped": len(objects) - len(kept),
                },
            )


def load_detection(name: str, root: str | Path, split: str) -> DetectionSet:
    """`split` is a name, `all`, or a file that lists images.

    `SPLIT:holdout` is every tenth image of a split and `SPLIT:fit` the rest, for datasets with no validation split.
    """
    if name not in LAYOUTS:
        raise ValueError(f"there is no dataset {name!r}; the choices are {', '.join(LAYOUTS)}")
    if not Path(root).is_dir():
        raise FileNotFoundError(f"{root}: no such folder")
    whole, _, part = split.rpartition(":") if split.endswith((":fit", ":holdout")) else (split, "", "")
    listing = LAYOUTS[name](Path(root).resolve(), whole)
    if part:
        held_out = set(sorted(listing.samples)[HOLDOUT_EVERY // 2 :: HOLDOUT_EVERY])
        listing.samples = [sample for sample in listing.samples if (sample in held_out) == (part == "holdout")]
    if not listing.samples:
        raise ValueError(f"{root}: the split {split!r} has no images")
    builder = DetectionBuilder(listing, name)
    try:
        builder.download_and_prepare()
    except DatasetGenerationError as error:
        raise error.__cause__ or error from None
    rows = builder.as_dataset("rows")
    if dropped := sum(rows.data["dropped"].to_pylist()):
        notice(f"{root}: left out {dropped:,} boxes with no area")
    seen = {label for chunk in rows.data["labels"].chunks for label in chunk.flatten().unique().to_pylist()}
    return DetectionSet(rows, list(dict.fromkeys([*map(natural_name, listing.classes), *sorted(seen)])))


def _fingerprint(listing: Listing) -> str:
    """Covers the label files' content and the code that reads them, so the cache never serves stale rows."""
    digest = hashlib.sha256(repr(list(listing.classes)).encode())
    for image, label_file in listing.samples:
        digest.update(f"{image}\0{label_file}\0{image.stat().st_size if image.is_file() else ''}\0".encode())
    readers = sorted([*Path(__file__).parent.glob("*.py"), *Path(__file__).parent.glob("*.yaml")])
    for path in [*readers, *dict.fromkeys(label_file for _, label_file in listing.samples if label_file)]:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:32]
