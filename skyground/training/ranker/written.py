"""Sentences that people wrote, with every box of their images. The ranker learns from these without a pixel."""

import gzip
import json
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import datasets
import numpy as np

from skyground.data.label_files import blaming
from skyground.data.labelled_set import GROUNDING_FEATURES, LabelledSet
from skyground.processing import image_size, spoken

DIOR_BOXES = "dior-rsvg-boxes"
FEATURES = datasets.Features({**GROUNDING_FEATURES, "size": datasets.List(datasets.Value("int64"))})
SPLITS = {"test": range(1), "val": range(1, 2), "train": range(2, 10)}  # tenths of the images
SIDES = ("xmin", "ymin", "xmax", "ymax")


class Written(NamedTuple):
    """One sentence, and the boxes that it chooses among."""

    text: str
    target: int
    labels: list[str]
    boxes: np.ndarray
    size: tuple[int, int]

    @property
    def has_rival(self) -> bool:
        return self.labels.count(self.labels[self.target]) > 1


class BoxesOnly(LabelledSet):
    """Its images are not needed. A box that no sentence describes has an empty text."""

    def summary(self) -> list[str]:
        count = sum(bool(text) for texts in self.rows["texts"][:] for text in texts)
        return [f"{count:,} expressions about the boxes of {len(self.rows):,} images"]


def load_dior_boxes(root: Path, split: str) -> BoxesOnly:
    """DIOR-RSVG's sentences, split by image. The few images whose pixels lie under `root` are kept for testing."""
    if split not in SPLITS:
        raise ValueError(f"{root}: the splits of {DIOR_BOXES} are {', '.join(SPLITS)}, not {split!r}")
    sentences, archive = root / "dior_rsvg" / "expressions.jsonl.gz", root / "dior" / "Annotations.tar.gz"
    with_pixels = {path.stem for path in root.glob("dior*/**/*.jpg")}
    described: dict[str, list[dict[str, Any]]] = defaultdict(list)
    with gzip.open(sentences, "rt", encoding="utf-8") as text, blaming(sentences):
        for line in map(json.loads, text):
            stem = Path(line["image"]).stem
            if stem not in with_pixels and zlib.crc32(stem.encode()) % 10 in SPLITS[split]:
                described[stem].append(line)
    rows = []
    with tarfile.open(archive) as files, blaming(archive):
        for member in files:
            if (lines := described.get(Path(member.name).stem)) and (file := files.extractfile(member)):
                rows.append(_row(lines, ElementTree.parse(file).getroot()))
    rows.sort(key=lambda row: row["image"])
    classes = sorted({label for row in rows for label in row["labels"]})
    return BoxesOnly(datasets.Dataset.from_list(rows, FEATURES), classes, (sentences, archive))


def _row(lines: list[dict[str, Any]], document: ElementTree.Element) -> dict[str, Any]:
    texts = {tuple(line["bbox"]): line["description"] for line in lines}
    objects = document.findall("object")
    boxes = [[float(item.findtext(f"bndbox/{side}", "")) for side in SIDES] for item in objects]
    return {
        "image": lines[0]["image"],
        "size": [lines[0]["width"], lines[0]["height"]],
        "labels": [spoken(item.findtext("name", "")) for item in objects],
        "boxes": boxes,
        "texts": [texts.get(tuple(box), "") for box in boxes],
        "kinds": [""] * len(boxes),
        **{name: [False] * len(boxes) for name in ("difficult", "points", "crowds")},
        "gsd": None,
    }


def written_in(data: LabelledSet) -> Iterator[Written]:
    """Of any set with texts. A box that several sentences describe is one candidate."""
    for row in data.rows:
        size = row.get("size") or image_size(Path(row["image"]))
        objects = [(label, *box) for label, box in zip(row["labels"], row["boxes"], strict=True)]
        distinct = list(dict.fromkeys(objects))
        labels, boxes = [label for label, *_ in distinct], np.array([box for _, *box in distinct])
        for text, item in zip(row["texts"], objects, strict=True):
            if text:
                yield Written(text, distinct.index(item), labels, boxes, (size[0], size[1]))


def with_noise(written: Written, rng: np.random.Generator) -> tuple[Written, np.ndarray]:
    """As a detector would give the boxes: a little off, some missed, doubled or false. Also their confidences."""
    count = len(written.labels)
    others = [row for row in range(count) if row != written.target and rng.random() > 0.05]
    real = [written.target, *others]
    doubled, false = ([row for row in real if rng.random() < 0.15] for _ in range(2))
    rows = [*real, *doubled, *false]
    boxes = written.boxes[rows]
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    spreads = np.repeat([0.03, 0.08, 0.15], [len(real), len(doubled), len(false)])
    boxes = boxes + rng.normal(0, spreads[:, None], boxes.shape) * sides
    for box in boxes[len(rows) - len(false) :]:
        box += np.tile(rng.uniform(0, written.size) - (box[:2] + box[2:]) / 2, 2)
    sure = rng.uniform(0.55, 1, len(real))
    weaker = sure[[real.index(row) for row in doubled]] * rng.uniform(0.4, 0.9, len(doubled))
    confidences = np.concatenate([sure, weaker, rng.uniform(0.05, 0.5, len(false))])
    return written._replace(target=0, labels=[written.labels[row] for row in rows], boxes=boxes), confidences
