"""`skyground.detect` and `skyground.ground`: files, folders and URLs through a pipeline."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from skyground.console import notice, progress_bar
from skyground.hub.loading import DETECTION, GROUNDING, pipeline
from skyground.processing import (
    LowScoreWarning,
    Outcome,
    PixelSource,
    StretchLimits,
    check_expressions,
    check_labels,
    named_class,
    spoken,
)
from skyground.scene.findings import Findings, SceneFindings
from skyground.scene.inputs import Inputs, list_inputs
from skyground.scene.rows import ground_fields
from skyground.scene.writers import NotGeoreferenced
from skyground.sharing import is_main_process, own_device, own_share, shared_map

OnProgress = Callable[[int, int], None]
MOST_NAMED = 8


def detect(
    inputs: Inputs,
    labels: str | Sequence[str],
    model: Any = None,
    threshold: float | None = None,
    *,
    scale: float | None = None,
    bands: Sequence[int] | None = None,
    stretch: str | None = None,
    device: Any = None,
    dtype: Any = None,
    require_georeference: bool = False,
) -> Findings:
    """Find every object with one of the labels. `model` is a name, a folder, a Hub id or a pipeline."""
    images, labels = list_inputs(inputs), check_labels(labels)
    detector = _as_pipeline(DETECTION, model, device, dtype)
    known = detector.model.config.trained_labels or {}
    wordings = {wording for options in known.values() for wording in options}
    untrained = [label for label in labels if re.sub(r"^(an?|the|all) ", "", spoken(label)) not in wordings]
    notes = _untrained_notes(untrained, known, "not trained on")

    def find(share: Sequence[str], on_progress: OnProgress, **reading: Any) -> Iterator[Outcome]:
        return detector.outcomes(share, labels, threshold=threshold, scale=scale, on_progress=on_progress, **reading)

    return _search(
        images,
        find,
        Findings([], labels, notes=notes, reading={"bands": bands, "stretch": stretch}),
        require_georeference,
    )


def ground(
    inputs: Inputs,
    text: str | Sequence[str],
    model: Any = None,
    top_k: int = 1,
    *,
    heat_maps: bool = False,
    bands: Sequence[int] | None = None,
    stretch: str | None = None,
    device: Any = None,
    dtype: Any = None,
    require_georeference: bool = False,
) -> Findings:
    """Find the best box, or the `top_k` best, for each sentence in each image."""
    images, texts = list_inputs(inputs), check_expressions(text)
    grounder = _as_pipeline(GROUNDING, model, device, dtype)
    known = grounder.model.config.trained_labels or {}
    notes = _untrained_notes(
        [text for text in texts if not named_class(text, known)], known, "no trained class is named in"
    )

    def find(share: Sequence[str], _: OnProgress, **reading: Any) -> Iterator[Outcome]:
        with warnings.catch_warnings(record=True, action="always", category=LowScoreWarning) as caught:
            for source, answers, error in grounder.outcomes(share, texts, top_k=top_k, heat_maps=heat_maps, **reading):
                if error is None:
                    source.notes += [str(doubt.message) for doubt in caught if doubt.category is LowScoreWarning]
                caught.clear()
                yield Outcome(source, [row for rows in answers or () for row in rows], error)

    findings = Findings([], texts, "text", notes=notes, reading={"bands": bands, "stretch": stretch})
    return _search(images, find, findings, require_georeference)


def _as_pipeline(task: str, model: Any, device: Any, dtype: Any) -> Any:
    return model if getattr(model, "task", None) == task else pipeline(task, model, device or own_device(), dtype)


def _untrained_notes(texts: Sequence[str], known: dict[str, list[str]], problem: str) -> list[str]:
    if not (known and texts):
        return []
    more = f" and {len(texts) - MOST_NAMED:,} more" if len(texts) > MOST_NAMED else ""
    named = ", ".join(repr(text) for text in texts[:MOST_NAMED])
    return [f"{problem} {named}{more}, so do not trust the result. This model knows: {', '.join(known)}."]


def _search(
    images: list[str],
    find: Callable[..., Iterator[Outcome]],
    findings: Findings,
    require_georeference: bool,
) -> Findings:
    """One bad file costs no other its results. If every file fails, the first error is raised."""
    if (stretch := findings.reading["stretch"]) is not None:
        StretchLimits.parse(stretch)
    for note in findings.notes if is_main_process() else ():
        notice(note)
    with progress_bar(is_main_process(), transient=True) as bar:
        files, tiles = (
            bar.add_task("images", total=len(own_share(images)), visible=len(images) > 1),
            bar.add_task("tiles", total=1),
        )

        def check(source: PixelSource) -> None:
            if require_georeference and source.georeference is None:
                raise NotGeoreferenced(source.name)

        def show(done: int, known: int) -> None:
            bar.update(tiles, completed=done, total=known)

        def search_share(share: Sequence[str]) -> Iterator[SceneFindings | Exception]:
            for image, outcome in zip(share, find(share, show, on_open=check, **findings.reading), strict=True):
                bar.advance(files)
                bar.reset(tiles, total=1)
                yield _scene_findings(image, outcome)

        outcomes = shared_map(search_share, images)
    errors = {image: outcome for image, outcome in zip(images, outcomes, strict=True) if isinstance(outcome, Exception)}
    findings.inputs = images
    findings.scenes = [outcome for outcome in outcomes if isinstance(outcome, SceneFindings)]
    findings.failures = {image: str(error) for image, error in errors.items()}
    for message in list(dict.fromkeys(findings.failures.values()))[0 if findings.scenes else 1 :]:
        if is_main_process():
            notice(f"error: {message}")
    if not findings.scenes:
        raise errors[images[0]]
    return findings


def _scene_findings(image: str, outcome: Outcome) -> SceneFindings | Exception:
    source, rows, error = outcome
    if source is None:
        return (OSError if isinstance(error, OSError) else ValueError)(str(error))  # these cross processes
    for note in source.notes:
        notice(f"{image}: {note}")
    heat_maps = [row for row in rows if "feature_maps" in row]
    rows = [
        {"image": image, **{key: row[key] for key in ("text", "label", "score", "box") if key in row}} for row in rows
    ]
    if source.georeference is not None:
        try:
            places = ground_fields(rows, source.georeference)
        except ValueError as problem:
            return ValueError(f"{image}: {problem}")
        rows = [{**row, **place} for row, place in zip(rows, places, strict=True)]
    return SceneFindings(image, rows, source.georeference, source.notes, heat_maps)
