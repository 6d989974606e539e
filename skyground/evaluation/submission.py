"""Files for the DOTA server's Task 2: one for each class, with lines `image score xmin ymin xmax ymax`."""

import re
from collections.abc import Sequence
from pathlib import Path

from skyground.data.builder import LabelledSet
from skyground.data.layouts import DOTA_CLASSES
from skyground.data.vocabulary import natural_name
from skyground.evaluation.outcomes import Predicted
from skyground.files import OutputKind, write_text

LINE = re.compile(r".+ [01]\.\d{4}( -?\d+\.\d){4}\n")


def _is_our_submission(path: Path) -> bool:
    with path.open(encoding="utf-8") as file:
        return all(LINE.fullmatch(line) for line in file)


SUBMISSION = OutputKind("a submission of skyground's", _is_our_submission)


def submission_files(classes: Sequence[str], folder: Path) -> dict[str, Path]:
    official = {natural_name(name): name for name in DOTA_CLASSES}
    names = {label: official.get(label) or re.sub(r"\W", "-", label) for label in classes}
    if len(set(names.values())) < len(names):
        raise ValueError(f"{folder}: two classes differ only in punctuation, so they would share a file; rename one")
    return {label: folder / f"Task2_{name}.txt" for label, name in names.items()}


def write_dota_submission(predictions: list[Predicted], data: LabelledSet, folder: Path) -> None:
    lines: dict[str, list[str]] = {label: [] for label in data.classes}
    for image, found in zip(data.rows["image"], predictions, strict=True):
        for label, score, box in zip(found["labels"], found["scores"], found["boxes"], strict=True):
            lines[label].append(f"{Path(image).stem} {score:.4f} {' '.join(f'{side:.1f}' for side in box)}\n")
    for label, path in submission_files(data.classes, folder).items():
        write_text(path, "".join(lines[label]), SUBMISSION)
