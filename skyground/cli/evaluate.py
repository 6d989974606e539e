"""`skyground eval`"""

import json
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from skyground.cli.options import Dataset, Device, Dtype, Model, Root, Split
from skyground.files import OutputKind, check_output, check_outputs, write_text

SCORE_NAMES = ({"mAP", "mAP50", "APs", "per_class"}, {"Pr@0.5", "meanIoU", "cumIoU"})  # of each task


class Protocol(StrEnum):
    TILED = "tiled"
    PAPER = "paper"


def _are_our_scores(path: Path) -> bool:
    names = json.loads(path.read_bytes()).keys()
    return any(expected <= names for expected in SCORE_NAMES)


SCORES = OutputKind("a file of skyground's scores", _are_our_scores)


def evaluate(
    model: Model,
    dataset: Dataset,
    root: Root = Path(),
    split: Split = "test",
    out: Annotated[Path | None, Option(help="Also write the scores to this .json file.")] = None,
    protocol: Annotated[Protocol, Option(help="paper: the whole image at 800 × 800, NMS 0.5.")] = Protocol.TILED,
    submission: Annotated[Path | None, Option(help="Write DOTA's Task 2 files to this folder.")] = None,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Score a model on a dataset."""
    from skyground.console import notice
    from skyground.data.builder import load_labelled
    from skyground.evaluation import scoring
    from skyground.evaluation.submission import SUBMISSION, submission_files, write_dota_submission
    from skyground.hub.loading import pipeline
    from skyground.processing import SkygroundWarning
    from skyground.sharing import is_main_process, own_device

    data = load_labelled(dataset, root, split, quiet=True)
    if out is not None:
        check_output(out, data.label_files, SCORES)
    if submission is not None:
        if data.has_texts:
            raise ValueError("--submission is for detection, and this dataset has expressions")
        check_outputs(list(submission_files(data.classes, submission).values()), data.label_files, SUBMISSION)
    for line in data.summary() if is_main_process() else ():
        notice(line)
    finder = pipeline(None, model, device or own_device(), dtype and dtype.value)
    options = scoring.PAPER_PROTOCOL if protocol is Protocol.PAPER else {}
    if data.has_texts:
        with warnings.catch_warnings(action="ignore", category=SkygroundWarning):  # the scores say what is unseen
            scores = scoring.score_expressions(finder, data, **options)
    else:
        predictions = scoring.predict_boxes(finder, data, **options)
        if submission is not None and is_main_process():
            write_dota_submission(predictions, data, submission)
        scores = scoring.score_boxes(
            predictions, scoring.references_of(data), finder.model.config, voc07=dataset == "dota"
        )
    if is_main_process():
        print(text := json.dumps(scores, indent=2))
        if out is not None:
            write_text(out, text + "\n", SCORES)
