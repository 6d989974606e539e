"""The examples that a taught model's folder keeps, so that teaching again can use them all."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from skyground.data.label_files import blaming
from skyground.files import OutputKind
from skyground.processing import Detections
from skyground.teaching.chips import Chip, Subject
from skyground.teaching.marks import Marks

FOLDER, RECORD = "examples", "examples/examples.json"
FORMAT_VERSION = 1


def save_subjects(subjects: Sequence[Subject], folder: Path) -> None:
    """The last step in writing a folder, since the record lists all its files."""
    (folder / FOLDER).mkdir()
    described = []
    for number, subject in enumerate(subjects):
        chips = []
        for place, chip in enumerate(subject.chips):
            file = f"{number}-{place}.png"
            chip.image.save(folder / FOLDER / file, compress_level=1)
            chips.append({**vars(chip), "image": file, "marks": vars(chip.marks), "earlier": vars(chip.earlier)})
        described.append({**vars(subject), "chips": chips})
    record = {"format_version": FORMAT_VERSION, "files": sorted(_files_in(folder)), "classes": described}
    (folder / RECORD).write_text(json.dumps(record, default=np.ndarray.tolist), encoding="utf-8")


def load_subjects(folder: Path) -> dict[str, Subject]:
    if not (folder / RECORD).is_file():
        return {}
    with blaming(folder / RECORD):
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        if record["format_version"] > FORMAT_VERSION:
            raise ValueError("was written by a newer skyground; upgrade to teach this model more")
        return {
            own["name"]: Subject(**{**own, "chips": [_load_chip(chip, folder / FOLDER) for chip in own["chips"]]})
            for own in record["classes"]
        }


def _load_chip(chip: dict[str, Any], folder: Path) -> Chip:
    with Image.open(folder / Path(chip["image"]).name) as stored:
        image = stored.convert("RGB")
    scores = np.array(chip["earlier"]["scores"], float)
    earlier = Detections(np.reshape(chip["earlier"]["boxes"], (-1, 4)), scores, np.zeros(len(scores), int))
    return Chip(
        image, Marks.of(**chip["marks"]), chip["source"], np.array(chip["scale"]), np.array(chip["corner"]), earlier
    )


def _files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def _holds_only_its_own(folder: Path) -> bool:
    if not (folder / RECORD).is_file():
        return not any(folder.iterdir())
    return _files_in(folder) <= {RECORD, *json.loads((folder / RECORD).read_text(encoding="utf-8"))["files"]}


TAUGHT_MODEL = OutputKind("a taught model with no other files in it", _holds_only_its_own, is_folder=True)
