"""Model cards, from a model's own config and its run's own scores."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import EvalResult, ModelCard, ModelCardData, metadata_load
from transformers.utils import cached_file

from skyground.hub.loading import BUNDLED, locate_model


class Validation(NamedTuple):
    dataset: str
    split: str
    metrics: dict[str, Any]


def find_card(name: str) -> Path | None:
    """The card of a bundled name, a folder or a Hub id."""
    if name in BUNDLED.values():
        return Path(str(files("skyground.model_cards") / f"{name}.md"))
    path = cached_file(
        locate_model(name),
        "README.md",
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    return Path(path) if path else None


def licence_of(name: str) -> str | None:
    card = find_card(name)
    return (metadata_load(card) or {}).get("license") if card else None


def public_origin(name: str) -> str:
    """Local paths stay out of a card."""
    return "a local checkpoint" if Path(name).expanduser().exists() else name


def write_card(
    folder: Path,
    model: Any,
    origin: str,
    datasets: Sequence[str] = (),
    licence: str | None = None,
    validation: Validation | None = None,
) -> None:
    """`origin` is the checkpoint or backbone that the model started from."""
    scores = {
        name: value for name, value in (validation.metrics if validation else {}).items() if isinstance(value, float)
    }
    results = [
        EvalResult(
            model.pipeline_task,
            validation.dataset,
            validation.dataset,
            name,
            round(value, 2),
            dataset_split=validation.split,
        )
        for name, value in scores.items()
        if validation
    ]
    is_grounding = model.pipeline_task == "visual-grounding"
    data = ModelCardData(
        model_name=type(model).__name__,
        library_name="transformers",
        license=licence or "unknown",
        pipeline_tag="zero-shot-object-detection",  # the Hub has no tag for grounding
        tags=["skyground", "remote-sensing", *(["visual-grounding"] if is_grounding else [])],
        eval_results=results or None,
    )
    card = ModelCard.from_template(
        data,
        template_str=files("skyground.model_cards").joinpath("template.md").read_text(encoding="utf-8"),
        task=model.pipeline_task,
        is_grounding=is_grounding,
        is_rs_dino=model.config.model_type == "rs-dino",
        is_ranker=model.config.model_type == "box-ranker",
        origin=public_origin(origin),
        training_data=datasets,
        classes=list(model.config.trained_labels or {}),
        resolutions=model.config.ground_resolutions,
        validation=validation,
        scores=scores,
    )
    card.save(folder / "README.md")
