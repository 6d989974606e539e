"""A dataset as it was read: a table with one row for each image, and an account of the reading."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets

from skyground.data.listing import Remark
from skyground.data.vocabulary import plural

MOST_NAMED = 3
_TEXTS = datasets.List(datasets.Value("string"))
_FLAGS = datasets.List(datasets.Value("bool"))
_BOXES = datasets.List(datasets.List(datasets.Value("float64")))  # xmin, ymin, xmax, ymax

BOX_COLUMNS = ("labels", "boxes", "difficult", "points", "crowds")  # each has one entry for each box
DETECTION_FEATURES = datasets.Features(
    {
        "image": datasets.Value("string"),  # a path: scenes are read window by window, never stored
        "labels": _TEXTS,
        "boxes": _BOXES,
        "difficult": _FLAGS,
        "points": _FLAGS,  # the box is only a nominal square around a point
        "crowds": _FLAGS,  # one box around many objects; also difficult
        "gsd": datasets.Value("float64"),  # metres a pixel, or None
    }
)
GROUNDING_FEATURES = datasets.Features({**DETECTION_FEATURES, "texts": _TEXTS, "kinds": _TEXTS})  # for each box
VECTOR_FEATURES = datasets.Features({**DETECTION_FEATURES, "wrong_labels": _TEXTS, "wrong_boxes": _BOXES})


@dataclass
class LabelledSet:
    rows: datasets.Dataset
    classes: list[str]
    label_files: tuple[Path, ...] = ()  # the label, class and split files that were read
    remarks: tuple[Remark, ...] = ()

    @property
    def has_texts(self) -> bool:
        return "texts" in self.rows.features

    def check_images(self) -> None:
        if missing := self._missing_images():
            others = f", and {len(missing) - 1:,} more" if len(missing) > 1 else ""
            raise FileNotFoundError(f"{missing[0]}: this image is labelled but missing{others}")

    def summary(self) -> list[str]:
        """The images, the boxes of each class, and what was left out or mended, for the rows that the set holds now."""
        labels = self._column("labels")
        counts = Counter(label for row in labels for label in row)
        lines = [_counted(len(labels), "image")]
        if empty := sum(not row for row in labels):
            lines[0] += f" ({empty:,} with no boxes)"
        lines[0] += f", {_counted(counts.total(), 'expression' if self.has_texts else 'box')}"
        marks = {"difficult": "difficult", "points": "from points", "crowds": "around crowds"}
        marked = {words: sum(map(sum, self._column(name))) for name, words in marks.items()}
        if any(marked.values()):
            lines[0] += f" ({', '.join(f'{number:,} {words}' for words, number in marked.items() if number)})"
        if wrong := sum(map(len, self._column("wrong_labels"))):
            lines[0] += f", and {wrong:,} marked wrong"
        if names := [name for name in dict.fromkeys([*self.classes, *counts]) if name]:
            lines.append(", ".join(f"{name} {counts[name]:,}" for name in names))
        return lines + self.notices()

    def notices(self) -> list[str]:
        """What was left out, mended or assumed, with the files."""
        held = set(self.rows["image"][:])
        remarks = [
            remark for remark in self.remarks if remark.image is None or remark.is_left_out or str(remark.image) in held
        ]
        missing = [Remark("could not find {}", Path(image)) for image in self._missing_images()]
        return remark_lines([*remarks, *missing])

    def _column(self, name: str) -> list[list[Any]]:
        return self.rows[name][:] if name in self.rows.features else []

    def _missing_images(self) -> list[str]:
        return [path for path in self.rows["image"][:] if not Path(path).is_file()]


def remark_lines(remarks: Iterable[Remark]) -> list[str]:
    """One line for each kind of remark, with its total and the first files."""
    by_kind = defaultdict(list)
    for remark in remarks:
        by_kind[remark.what, remark.unit].append(remark)
    lines = []
    for (what, unit), alike in by_kind.items():
        clause = what.format(_counted(sum(remark.number for remark in alike), unit))
        lines.append(f"{clause}: {_named(alike)}")
    return lines


def _named(remarks: list[Remark]) -> str:
    """A file that labels many images is named with the images."""
    places = list(dict.fromkeys((remark.file, remark.image) for remark in remarks))
    images_of: dict[Path, list[str]] = {file: [] for file, _ in places[:MOST_NAMED]}
    for file, image in places[:MOST_NAMED]:
        if image is not None and image.stem != file.stem:
            images_of[file].append(image.name)
    names = [f"{file} ({', '.join(images)})" if images else str(file) for file, images in images_of.items()]
    return ", ".join(names) + (f" and {len(places) - MOST_NAMED:,} more" if len(places) > MOST_NAMED else "")


def _counted(number: int, unit: str) -> str:
    return f"{number:,} {unit if number == 1 else plural(unit)}"
