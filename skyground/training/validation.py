"""Score a run on its validation sources, and fit its default thresholds there."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skyground.data.builder import LabelledSet
from skyground.evaluation import scoring
from skyground.evaluation.outcomes import Outcomes, Predicted, Reference
from skyground.evaluation.thresholds import class_threshold, common_threshold
from skyground.hub.loading import pipeline
from skyground.modeling import SkygroundConfig, SkygroundModel
from skyground.processing import ANY_OBJECT, DetectionPipeline, SkygroundProcessor, Vocabulary, areas, rescale
from skyground.training.ranker.running import score_choices
from skyground.training.recipe import Recipe, Source

PLAIN_THRESHOLD = 0.5
HEADLINES = ("mAP", "meanIoU")  # whichever a validation has picks the best checkpoint
MOST_FITTED_IMAGES = 24  # of each training source, where there is no validation


class LoadedSource(NamedTuple):
    source: Source
    data: LabelledSet

    @property
    def classes(self) -> list[str]:
        """Those that can be scored."""
        return [name for name in self.data.classes if name not in (*self.source.partly_labelled, ANY_OBJECT)]


def validate(
    model: SkygroundModel, processor: SkygroundProcessor, sources: Mapping[str, LoadedSource], recipe: Recipe
) -> dict[str, Any]:
    """One source's scores; or the means over several, with each one's own under `sources`."""
    if recipe.architecture == "box-ranker":
        return _summed_up({name: score_choices(model, processor, loaded.data) for name, loaded in sources.items()})
    finder = pipeline(model=model, processor=processor, device=model.device)
    boxed = {name: loaded for name, loaded in sources.items() if not loaded.data.has_texts}
    predictions = dict(zip(boxed, _predict_and_fit(finder, list(boxed.values()), recipe), strict=True))
    scores = {
        name: scoring.score_boxes(*by_class(predictions[name], loaded, model.config), model.config)
        if name in boxed
        else scoring.score_expressions(finder, loaded.data)
        for name, loaded in sources.items()
    }
    return _summed_up(scores)


def _summed_up(scores: dict[str, dict[str, Any]]) -> dict[str, Any]:
    if len(scores) == 1:
        return scores.popitem()[1]
    values = {key: [own[key] for own in scores.values() if own.get(key) is not None] for key in (*HEADLINES, "mAP50")}
    return {**{key: float(np.mean(found)) for key, found in values.items() if found}, "sources": scores}


def fit_on_training_images(
    model: SkygroundModel, processor: SkygroundProcessor, sources: Sequence[LoadedSource], recipe: Recipe
) -> None:
    """Without validation. These thresholds run high, but those of the starting weights would mean nothing."""
    samples = [
        LoadedSource(source, replace(data, rows=data.rows.shuffle(recipe.seed).take(count)))
        for source, data in sources
        if not data.has_texts and (count := min(len(data.rows), MOST_FITTED_IMAGES))
    ]
    if "threshold" not in recipe.model:
        _predict_and_fit(pipeline(model=model, processor=processor, device=model.device), samples, recipe)


def headline(scores: dict[str, Any]) -> tuple[str, float]:
    return next(((name, scores[name] or 0.0) for name in HEADLINES if name in scores), (HEADLINES[0], 0.0))


def _predict_and_fit(
    finder: DetectionPipeline, sources: Sequence[LoadedSource], recipe: Recipe
) -> list[list[Predicted]]:
    """Sets the thresholds, unless the recipe does. The predictions are as the model then gives them."""
    config = finder.model.config
    is_fixed = "threshold" in recipe.model or "class_thresholds" in recipe.model
    earlier = config.class_thresholds or {}
    config.class_thresholds = config.class_thresholds if is_fixed else None
    vocabulary = Vocabulary.of(config)
    everything = [name for name in vocabulary.classes if name != ANY_OBJECT]
    asks_everything = getattr(config, "full_prompt", False)
    predictions = [
        scoring.predict_boxes(finder, replace(data, classes=everything) if asks_everything else data)
        for _, data in sources
    ]
    outcomes = [Outcomes.judge(*by_class(*pair, config)) for pair in zip(predictions, sources, strict=True)]
    if is_fixed or not any(own.is_right.any() for own in outcomes):
        config.class_thresholds = config.class_thresholds or earlier or None
        return predictions
    fitted = dict(earlier)
    for name in everything:
        judged = [own.of_class(name) for own, loaded in zip(outcomes, sources, strict=True) if name in loaded.classes]
        if threshold := class_threshold(judged):
            fitted[name] = threshold
    config.class_thresholds = fitted or None
    # With a threshold for each class and no other prompt, the common one only sets the scale of the scores.
    config.threshold = PLAIN_THRESHOLD if asks_everything and fitted else common_threshold(outcomes)
    for image in (image for own in predictions for image in own):
        thresholds = np.array([vocabulary.inherited(label, fitted, config.threshold) for label in image["labels"]])
        image["scores"] = rescale(np.array(image["scores"]), thresholds, config.threshold).tolist()
    return predictions


def by_class(
    predictions: Sequence[Predicted], loaded: LoadedSource, config: SkygroundConfig
) -> tuple[list[Predicted], list[Reference]]:
    """Every box once for each of the source's classes that it answers to: a bus counts as a vehicle too."""
    vocabulary, classes = Vocabulary.of(config), set(loaded.classes)

    def spread(image: Any) -> Any:
        sides = np.sqrt(areas(np.reshape(image["boxes"], (-1, 4))))
        rows, labels = [], []
        for row, label in enumerate(image["labels"]):
            lineage = vocabulary.lineage(label)
            if sides[row] >= max(loaded.source.labelled_from.get(name, 0) for name in lineage):
                names = [name for name in lineage if name in classes]
                rows += [row] * len(names)
                labels += names
        per_box = {key: [values[row] for row in rows] for key, values in image.items() if isinstance(values, list)}
        return {**image, **per_box, "labels": labels}

    return [spread(image) for image in predictions], [spread(image) for image in scoring.references_of(loaded.data)]
