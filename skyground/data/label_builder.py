"""The `datasets` builder, which parses, checks and caches a listing's rows.

It has a module to itself because `datasets` swaps `Path`, `os` and `open` for its own in any module with a builder.
"""

import hashlib
import json
import pathlib
from collections.abc import Iterator
from typing import Any

import datasets

from skyground.data.checks import Checker
from skyground.data.folders import files_in
from skyground.data.labelled_set import DETECTION_FEATURES, GROUNDING_FEATURES, VECTOR_FEATURES
from skyground.data.listing import LabelledBox, Listing
from skyground.data.vocabulary import natural_name

# Cached with each row, and taken off the table that callers get.
ACCOUNT_FEATURES = {"is_usable": datasets.Value("bool"), "remarks": datasets.Value("string")}


class LabelBuilder(datasets.GeneratorBasedBuilder):
    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        super().__init__(dataset_name="skyground", config_name=_fingerprint(listing))

    def _info(self) -> datasets.DatasetInfo:
        features = VECTOR_FEATURES if self.listing.has_negatives else DETECTION_FEATURES
        features = GROUNDING_FEATURES if self.listing.has_texts else features
        return datasets.DatasetInfo(features=datasets.Features({**features, **ACCOUNT_FEATURES}))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator("rows")]

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, sample in enumerate(self.listing.samples):
            labels = self.listing.read(sample)
            checker = Checker(sample, labels, self.listing)
            objects = checker.checked()
            remarks = [(remark.what, str(remark.file), remark.unit, remark.number) for remark in checker.remarks]
            account = {"is_usable": objects is not None, "remarks": json.dumps(remarks)}
            yield index, {"image": _stored(sample.image), "gsd": labels.gsd, **self._columns(objects or []), **account}

    def _columns(self, objects: list[LabelledBox]) -> dict[str, list[Any]]:
        right = [item for item in objects if not item.wrong]
        columns: dict[str, list[Any]] = {
            "labels": [natural_name(item.label) for item in right],
            "boxes": [list(item.box) for item in right],
            "difficult": [item.difficult for item in right],
            "points": [item.point for item in right],
            "crowds": [item.crowd for item in right],
        }
        if self.listing.has_texts:
            columns["texts"] = [item.text for item in right]
            columns["kinds"] = [item.kind for item in right]
        if self.listing.has_negatives:
            columns["wrong_labels"] = [natural_name(item.label) for item in objects if item.wrong]
            columns["wrong_boxes"] = [list(item.box) for item in objects if item.wrong]
        return columns


def _stored(image: pathlib.Path) -> str:
    try:
        return str(image).encode().decode()
    except UnicodeEncodeError:
        raise ValueError(f"{str(image)!a}: this name is not UTF-8; rename the file") from None


def _fingerprint(listing: Listing) -> str:
    """Covers the images, the label files' content and the code that reads them, so the cache serves no stale rows."""
    settings = (list(listing.classes), listing.has_texts, listing.clips_boxes, listing.is_benchmark, listing.content)
    digest = hashlib.sha256(ascii(settings).encode())
    for image, label_file in listing.samples:
        state = image.stat() if image.is_file() else None
        digest.update(ascii((str(image), str(label_file), state and (state.st_size, state.st_mtime_ns))).encode())
    readers = files_in(pathlib.Path(__file__).parent, {".py", ".yaml"})
    for path in [*readers, *dict.fromkeys(label_file for _, label_file in listing.samples if label_file)]:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:32]
