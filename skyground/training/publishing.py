"""What a run leaves for people: a validated model folder with its card, and pictures of a batch and its curves."""

import copy
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from skyground.files import replacing
from skyground.hub.cards import Validation, write_card
from skyground.hub.export import save_complete
from skyground.modeling import SkygroundModel
from skyground.training.crops import Crop
from skyground.training.lessons import Detector, add_lesson, as_lesson
from skyground.training.origin import Origin
from skyground.training.recipe import Recipe
from skyground.training.validation import HEADLINES, LoadedSource

CROPS_IN_A_ROW, MOST_CROPS, MOST_CAPTIONS = 4, 16, 12


def publish(
    origin: Origin, recipe: Recipe, sources: Sequence[LoadedSource], scores: dict[str, Any] | None, folder: Path
) -> None:
    validated = recipe.validation_sources().values()
    names = ", ".join(dict.fromkeys(source.dataset for source in validated))
    splits = ", ".join(dict.fromkeys(Path(source.split).name for source in validated))
    validation = Validation(names, splits, scores) if scores else None
    datasets = list(dict.fromkeys(source.dataset for source in recipe.sources.values()))
    model: SkygroundModel = origin.model
    if origin.kept:
        # A class that the data only lacks stays with the untouched detector.
        found = dict.fromkeys(label for _, data in sources for labels in data.rows["labels"] for label in labels)
        model = copy.deepcopy(origin.kept)
        add_lesson(model, origin.processor, as_lesson(cast(Detector, origin.model), origin.processor, found))
    with replacing(folder) as scratch:
        save_complete(model, origin.processor, scratch)
        write_card(scratch, model, origin.name, datasets, recipe.license or origin.licence, validation)
        if scores:
            (scratch / "metrics.json").write_text(json.dumps(scores, indent=2) + "\n", encoding="utf-8")


def draw_batch(crops: Sequence[Crop], path: Path) -> None:
    """The images as the model gets them. Yellow boxes are targets; red ones get no loss."""
    crops, side = crops[:MOST_CROPS], crops[0].image.width
    sheet = Image.new("RGB", (side * min(len(crops), CROPS_IN_A_ROW), side * math.ceil(len(crops) / CROPS_IN_A_ROW)))
    for number, crop in enumerate(crops):
        draw = ImageDraw.Draw(picture := crop.image.copy())
        for box in crop.ignored_boxes.tolist():
            draw.rectangle(box, outline="red")
        for row, (box, label) in enumerate(zip(crop.boxes.tolist(), crop.labels, strict=True)):
            draw.rectangle(box, outline="yellow")
            if len(crop.labels) <= MOST_CAPTIONS or label not in crop.labels[:row]:
                draw.text(box[:2], label, "yellow", stroke_width=1, stroke_fill="black")
        sheet.paste(picture, (number % CROPS_IN_A_ROW * side, number // CROPS_IN_A_ROW * side))
    with replacing(path) as scratch:
        sheet.save(scratch)


def draw_curves(history: list[dict[str, float]], path: Path) -> None:
    names = [name for name in ("loss", *HEADLINES) if any(name in entry for entry in history)]
    figure = Figure((5 * len(names), 3.5), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        entries = [entry for entry in history if name in entry]
        axes.plot([entry["step"] for entry in entries], [entry[name] for entry in entries], marker=".")
        axes.set(xlabel="step", title=name if name == "loss" else f"validation {name}")
    with replacing(path) as scratch:
        figure.savefig(scratch)
