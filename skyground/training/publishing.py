"""What a run leaves for people: a validated model folder with its card, and a picture of its curves."""

import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from skyground.data.builder import LabelledSet
from skyground.evaluation import scoring
from skyground.evaluation.outcomes import Outcomes
from skyground.files import replacing
from skyground.hub.cards import Validation, write_card
from skyground.hub.export import save_complete
from skyground.hub.loading import pipeline
from skyground.training.recipe import Recipe

HEADLINES = ("mAP", "meanIoU")  # whichever a validation has picks the best checkpoint


def validate(model: Any, processor: Any, data: LabelledSet, recipe: Recipe) -> dict[str, Any]:
    """Also sets a detector's default threshold, unless the recipe does."""
    finder = pipeline(model=model, processor=processor, device=model.device)
    if data.has_texts:
        return scoring.score_expressions(finder, data)
    predictions = scoring.predict_boxes(finder, data)
    outcomes = Outcomes.judge(predictions, scoring.references_of(data))
    if "threshold" not in recipe.model and outcomes.is_right.any():
        model.config.threshold = outcomes.best_threshold()
    return scoring.score_boxes(predictions, data, model.config)


def headline(scores: dict[str, Any]) -> tuple[str, float]:
    return next((name, scores[name] or 0.0) for name in HEADLINES if name in scores)


def publish(model: Any, processor: Any, recipe: Recipe, scores: dict[str, Any] | None, folder: Path) -> None:
    source = recipe.validation
    validation = Validation(source.dataset, Path(source.split).name, scores) if source and scores else None
    datasets = list(dict.fromkeys(source.dataset for source in recipe.sources.values()))
    with replacing(folder) as scratch:
        save_complete(model, processor, scratch)
        write_card(
            scratch, model, recipe.start.checkpoint or recipe.start.backbone, datasets, recipe.license, validation
        )
        if scores:
            (scratch / "metrics.json").write_text(json.dumps(scores, indent=2) + "\n", encoding="utf-8")


def draw_curves(history: list[dict[str, float]], path: Path) -> None:
    names = [name for name in ("loss", *HEADLINES) if any(name in entry for entry in history)]
    figure = Figure((5 * len(names), 3.5), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        entries = [entry for entry in history if name in entry]
        axes.plot([entry["step"] for entry in entries], [entry[name] for entry in entries], marker=".")
        axes.set(xlabel="step", title=name if name == "loss" else f"validation {name}")
    with replacing(path) as scratch:
        figure.savefig(scratch)
