"""Teach unseen classes from a few boxes, and score them on other images. docs/teaching.md has the figures."""

import json
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

import skyground
from skyground.data.builder import load_labelled
from skyground.evaluation.outcomes import Outcomes, Reference
from skyground.evaluation.scoring import LOWEST_SCORE, as_predicted
from skyground.memory import keep_freed_memory
from skyground.processing import iou
from skyground.scene.rows import SIDES, pixel_boxes

SETS = {
    "storage tank": ("coco", "overhead/tanks_spot"),
    "swimming pool": ("coco", "overhead/pools"),
    "wind turbine": ("coco", "overhead/turbines_naip"),
}
NAME = "thing 7"  # it means nothing to the text encoder
MOST_MARKS = 5  # on one image, however many objects it shows
OLD_CLASSES = ["airplane", "ship", "harbor", "vehicle"]
MOST_CORRECTIONS = 10  # of each verdict
Model = Annotated[str, typer.Argument(help="A detector that was trained without these classes.")]
Data = Annotated[Path, typer.Argument(help="The folder that holds nwpu/ and overhead/.")]
app = typer.Typer(add_completion=False)


class Labelled(NamedTuple):
    image: str
    boxes: list[list[float]]


def images_of(label: str, data: Path, split: str) -> list[Labelled]:
    layout, folder = SETS.get(label, ("nwpu", "nwpu"))
    return [
        Labelled(row["image"], [box for box, own in zip(row["boxes"], row["labels"], strict=True) if own == label])
        for row in load_labelled(layout, data / folder, split, quiet=True).rows
    ]


def choose_examples(images: list[Labelled], count: int, seed: int) -> list[dict[str, Any]]:
    rng, rows = np.random.default_rng(seed), []
    for image, boxes in (images[place] for place in rng.permutation(len(images))):
        for place in rng.permutation(len(boxes))[:MOST_MARKS]:
            rows.append({"image": image, "label": NAME, "box": dict(zip(SIDES, boxes[place], strict=True))})
    return rows[:count]


def teach(examples: list[dict[str, Any]], model: str, folder: Path) -> dict[str, Any]:
    """The times include reading the model and the images, and writing the result."""
    (folder / "examples.json").write_text(json.dumps(examples))
    images, started = list(dict.fromkeys(row["image"] for row in examples)), (time.process_time(), time.monotonic())
    [result] = skyground.teach(images, folder / "examples.json", folder / "model", model).classes
    return {
        "images": len(images),
        "processor_seconds": round(time.process_time() - started[0]),
        "seconds": round(time.monotonic() - started[1]),
        "held_out": str(result.held_out),
    }


def judge(model: Path | str, images: list[Labelled], label: str = NAME) -> Outcomes:
    outcomes = skyground.pipeline(model=model).outcomes([image for image, _ in images], [label], threshold=LOWEST_SCORE)
    references = [
        Reference(boxes=boxes, labels=[label] * len(boxes), difficult=[False] * len(boxes)) for _, boxes in images
    ]
    return Outcomes.judge([as_predicted(outcome.unwrap()) for outcome in outcomes], references)


@app.command()
def new_classes(
    model: Model,
    data: Data,
    label: Annotated[
        list[str] | None, typer.Option(help="A class of SETS or of NWPU. By default those of SETS.")
    ] = None,
    boxes: Annotated[list[int] | None, typer.Option(help="By default 5, 20 and 100.")] = None,
    seed: int = 0,
) -> None:
    """Prints one line of JSON for each class and number of boxes. Examples are from `train`, and scores from `test`."""
    keep_freed_memory()
    untaught, photo = skyground.pipeline(model=model), images_of("tennis court", data, "test")[0].image
    old_boxes = untaught(photo, OLD_CLASSES, threshold=LOWEST_SCORE)
    for count in boxes or (5, 20, 100):
        for name in label or SETS:
            with tempfile.TemporaryDirectory() as scratch:
                row = teach(choose_examples(images_of(name, data, "train"), count, seed), model, Path(scratch))
                outcomes = judge(Path(scratch, "model"), images_of(name, data, "test"))
                taught = skyground.pipeline(model=Path(scratch, "model"))
                again = taught(photo, [*OLD_CLASSES, NAME], threshold=LOWEST_SCORE)
            row["old_classes_unchanged"] = [own for own in again if own["label"] != NAME] == old_boxes
            scores = {"AP50": outcomes.average_precision(), **outcomes.at(taught.model.config.threshold)}
            print(json.dumps({"class": name, "boxes": count, **scores, **row}), flush=True)


@app.command()
def corrections(model: Model, data: Data, label: str = "basketball court", look_alike: str = "tennis court") -> None:
    """Mark some of a trained class's boxes as right or wrong, on NWPU's images of that class or of its look-alike."""

    def images_in(split: str) -> list[Labelled]:
        pairs = zip(images_of(label, data, split), images_of(look_alike, data, split), strict=True)
        return [own for own, other in pairs if own.boxes or other.boxes]

    keep_freed_memory()
    finder, examples, counts = skyground.pipeline(model=model), [], {False: 0, True: 0}
    for image, boxes in images_in("train"):
        for row in finder(image, [label]):
            overlap = iou(pixel_boxes([row]), np.reshape(boxes, (-1, 4))).max(initial=0)
            if counts[is_wrong := bool(overlap < 0.1)] < MOST_CORRECTIONS and (is_wrong or overlap > 0.5):
                examples.append({**row, "image": image, "wrong": is_wrong})
                counts[is_wrong] += 1
        if min(counts.values()) == MOST_CORRECTIONS:
            break
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps({"right": counts[False], "wrong": counts[True], **teach(examples, model, Path(scratch))}))
        for name, own in (("before", model), ("after", Path(scratch, "model"))):
            outcomes = judge(own, images_in("test"), label)
            print(
                json.dumps(
                    {"model": name, "AP50": outcomes.average_precision(), **outcomes.at(finder.model.config.threshold)}
                )
            )


if __name__ == "__main__":
    app()
