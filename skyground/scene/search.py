"""`skyground.detect` and `skyground.ground`: files, folders and URLs through a pipeline."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from skyground.console import notice, progress_bar
from skyground.hub.loading import DETECTION, GROUNDING, pipeline
from skyground.processing import (
    Outcome,
    PixelSource,
    StretchLimits,
    check_expressions,
    check_labels,
    rows_in,
    without_secrets,
)
from skyground.scene.findings import Findings, SceneFindings
from skyground.scene.inputs import Inputs, by_public_name, list_inputs
from skyground.scene.rows import ground_fields
from skyground.scene.writers import NotGeoreferenced
from skyground.sharing import is_main_process, own_device, own_share, shared_map

OnProgress = Callable[[int, int], None]
ROW_FIELDS = ("text", "label", "score", "box", "doubt")
EXPECTED_ERRORS = (OSError, ValueError, FloatingPointError)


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

    def find(share: Sequence[str], on_progress: OnProgress, **reading: Any) -> Iterator[Outcome]:
        return detector.outcomes(share, labels, threshold=threshold, scale=scale, on_progress=on_progress, **reading)

    notices = detector.text_notices(labels)
    findings = Findings([], labels, notices=notices, reading={"bands": bands, "stretch": stretch})
    return _search(images, find, findings, require_georeference)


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

    def find(share: Sequence[str], _: OnProgress, **reading: Any) -> Iterator[Outcome]:
        return grounder.outcomes(share, texts, top_k=top_k, heat_maps=heat_maps, **reading)

    notices = grounder.text_notices(texts)
    findings = Findings([], texts, "text", notices=notices, reading={"bands": bands, "stretch": stretch})
    return _search(images, find, findings, require_georeference)


def _as_pipeline(task: str, model: Any, device: Any, dtype: Any) -> Any:
    return model if getattr(model, "task", None) == task else pipeline(task, model, device or own_device(), dtype)


def _search(
    images: list[str],
    find: Callable[..., Iterator[Outcome]],
    findings: Findings,
    require_georeference: bool,
) -> Findings:
    """One bad file costs no other its results. If every file fails, the first error is raised."""
    if (stretch := findings.reading["stretch"]) is not None:
        StretchLimits.parse(stretch)
    findings.locations = by_public_name(images)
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

        def search_share(names: Sequence[str]) -> Iterator[SceneFindings | Exception]:
            share = [findings.locations[name] for name in names]
            found = find(share, show, on_open=check, **findings.reading)
            for name, image, outcome in zip(names, share, found, strict=True):
                bar.advance(files)
                bar.reset(tiles, total=1)
                yield _scene_findings(name, outcome) if outcome.error is None else _failure(name, image, outcome.error)

        outcomes = shared_map(search_share, list(findings.locations))
    by_name = zip(findings.locations, outcomes, strict=True)
    errors = {name: outcome for name, outcome in by_name if isinstance(outcome, Exception)}
    findings.scenes = [outcome for outcome in outcomes if isinstance(outcome, SceneFindings)]
    findings.failures = {image: str(error) for image, error in errors.items()}
    for message in list(dict.fromkeys(findings.failures.values()))[0 if findings.scenes else 1 :]:
        if is_main_process():
            notice(f"error: {message}")
    if not findings.scenes:
        raise next(iter(errors.values()))
    return findings


def _failure(name: str, image: str, error: Exception) -> Exception:
    """The error as a built-in one, which can cross processes, and without a URL's secrets."""
    message = without_secrets(str(error))
    if kind := next((kind for kind in EXPECTED_ERRORS if isinstance(error, kind)), None):
        return kind(message)
    failure = ValueError(f"{name}: {type(error).__name__}: {message}")
    if name == image:
        traceback.clear_frames(error.__traceback__)  # they hold the image and the model's features
        failure.__cause__ = error
    return failure


def _scene_findings(name: str, outcome: Outcome) -> SceneFindings | Exception:
    own = [told for told in outcome.notices if told.image]
    for told in own:
        notice(f"{name}: {told.message}")
    found = rows_in(outcome.result)
    heat_maps = [row for row in found if "feature_maps" in row]
    rows = [{"image": name, **{key: row[key] for key in ROW_FIELDS if key in row}} for row in found]
    if georeference := outcome.source.georeference if outcome.source else None:
        try:
            places = ground_fields(rows, georeference)
        except ValueError as problem:
            return ValueError(f"{name}: {problem}")
        rows = [{**row, **place} for row, place in zip(rows, places, strict=True)]
    return SceneFindings(name, rows, georeference, own, heat_maps)
