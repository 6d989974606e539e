"""`skyground.detect` and `skyground.ground`: files, folders and URLs through a pipeline."""

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from skyground.console import notice
from skyground.hub.loading import DETECTION, GROUNDING, pipeline
from skyground.processing import (
    HEAT_MAP_NOTICE,
    RankingPipeline,
    StretchLimits,
    check_expressions,
    check_labels,
    is_url,
)
from skyground.scene.area_files import AreaLike, read_area
from skyground.scene.findings import Findings, SceneFindings
from skyground.scene.inputs import Inputs, by_public_name, list_inputs
from skyground.scene.job import ALL_THAT_FIT, Job, OnProgress
from skyground.scene.journal import Journal, digest
from skyground.scene.mosaic import Mosaic
from skyground.scene.planning import Plan, plan_search
from skyground.scene.searched import Searched
from skyground.sharing import is_main_process, own_device


def detect(
    inputs: Inputs,
    labels: str | Sequence[str],
    model: Any = None,
    threshold: float | None = None,
    *,
    area: AreaLike | None = None,
    mosaic: bool | None = None,
    scale: float | None = None,
    bands: Sequence[int] | None = None,
    stretch: str | None = None,
    device: Any = None,
    dtype: Any = None,
    resume: bool | Journal = True,
    require_georeference: bool = False,
    on_progress: OnProgress | None = None,
) -> Findings:
    """Find every object with one of the labels. `model` is a name, a folder, a Hub id or a pipeline.

    `area` is a vector file, or west, south, east and north in degrees. Files that touch are one scene unless they show
    the same ground differently: `mosaic=True` joins even those, and `False` none.
    """
    images, labels = list_inputs(inputs), check_labels(labels)
    findings = Findings([], labels, reading={"bands": bands, "stretch": stretch})
    plan = _plan(images, findings, area, mosaic)
    detector, options = _as_pipeline(DETECTION, model, device, dtype), {"threshold": threshold, "scale": scale}
    job = Job(detector, labels, options, findings.reading, findings.area, None, require_georeference, on_progress)
    return _search(job, plan, findings, resume)


def ground(
    inputs: Inputs,
    text: str | Sequence[str],
    model: Any = None,
    top_k: int | None = None,
    *,
    area: AreaLike | None = None,
    mosaic: bool | None = None,
    heat_maps: bool = False,
    bands: Sequence[int] | None = None,
    stretch: str | None = None,
    device: Any = None,
    dtype: Any = None,
    resume: bool | Journal = True,
    require_georeference: bool = False,
    on_progress: OnProgress | None = None,
) -> Findings:
    """Find what each sentence describes in each image or mosaic, or in its `area`. `model` may be a detector.

    A ranker answers a plural with all that fit. Any other answer is the best box, or the `top_k` best.
    """
    images, texts = list_inputs(inputs), check_expressions(text)
    if top_k is not None and top_k < 1:
        raise ValueError(f"top_k must be at least 1, not {top_k}")
    findings = Findings([], texts, "text", reading={"bands": bands, "stretch": stretch})
    plan = _plan(images, findings, area, mosaic)
    if model is None:
        grounder = _default_grounder(device, dtype, threading.get_ident())
    else:
        grounder = _as_pipeline(GROUNDING, model, device, dtype)
    options, most = {"heat_maps": heat_maps}, top_k or 1
    if isinstance(grounder, RankingPipeline) and heat_maps:
        grounder = grounder.for_heat_maps
        notice(HEAT_MAP_NOTICE)
    elif isinstance(grounder, RankingPipeline) and top_k is None:
        options["plurals"], most = True, ALL_THAT_FIT
    job = Job(grounder, texts, options, findings.reading, findings.area, None, require_georeference, on_progress, most)
    return _search(job, plan, findings, resume)


@lru_cache(maxsize=1)
def _default_grounder(device: Any, dtype: Any, thread: int) -> Any:
    """Kept between calls, since it remembers the last image's boxes. Threads must not share its open file."""
    return _as_pipeline(GROUNDING, None, device, dtype)


def _as_pipeline(task: str, model: Any, device: Any, dtype: Any) -> Any:
    return model if getattr(model, "task", None) == task else pipeline(task, model, device or own_device(), dtype)


def _plan(images: list[str], findings: Findings, area: AreaLike | None, mosaic: bool | None) -> Plan:
    if (stretch := findings.reading["stretch"]) is not None:
        StretchLimits.parse(stretch)
    findings.locations = by_public_name(images)
    findings.area = None if area is None else read_area(area)
    plan = plan_search(findings.locations, findings.area, mosaic, findings.reading["bands"])
    if not plan.scenes:
        _collect(findings, plan, [])
    return plan


def _search(job: Job, plan: Plan, findings: Findings, resume: bool | Journal) -> Findings:
    findings.notices = [*job.pipeline.text_notices(job.texts), *plan.notices]
    findings.settings = _settings(job)
    for note in findings.notes if is_main_process() else ():
        notice(note)
    with ExitStack() as stack:
        if resume is True:
            inputs = [name if is_url(name) else os.path.realpath(name) for name in findings.locations]
            job.journal = stack.enter_context(Journal.in_cache(digest(inputs, job.texts, findings.settings)))
        elif resume:
            job.journal = resume  # the caller's, who keeps it until the results are written
        _collect(findings, plan, job.run(plan.scenes))
    return findings


def _settings(job: Job) -> dict[str, str]:
    """For a report, which is handed on, so a model's folder goes by its own name alone."""
    model, area = job.pipeline.model, job.area and job.area.origin
    top_k = None if job.most_answers == ALL_THAT_FIT else job.most_answers
    settings = {"model": _name_of(model), **job.options, **job.reading, "area": area, "top_k": top_k}
    if isinstance(job.pipeline, RankingPipeline):  # this also loads it, in time for the job's fingerprint
        settings["detector"] = _name_of(job.pipeline.detector.model)
    if settings.get("threshold", 0) is None:
        settings["threshold"] = model.config.threshold
    settings["precision"] = str(job.pipeline.autocast_dtype or model.dtype).removeprefix("torch.")
    with suppress(PackageNotFoundError):  # a checkout that is not installed
        settings["skyground"] = version("skyground")
    return {name: str(value) for name, value in settings.items() if value is not None and value is not False}


def _name_of(model: Any) -> str:
    name = model.name_or_path or type(model).__name__
    if (folder := Path(name).resolve()).is_dir():
        return folder.parent.name if folder.name == "model" else folder.name
    return name


def _collect(findings: Findings, plan: Plan, results: list[Searched]) -> None:
    """One bad file costs no other its results. If every file fails, the first error is raised."""
    files: dict[str, SceneFindings] = {}
    errors = dict(plan.errors)
    for scene, searched in zip(plan.scenes, results, strict=True):
        files |= {file.image: file for file in searched.files}
        errors |= searched.errors
        if isinstance(scene, Mosaic):
            findings.mosaics.append(scene)
            findings.notices += searched.notices
        elif searched.files:
            searched.files[0].notices = searched.notices
    findings.scenes = [files[name] for name in findings.locations if name in files]
    findings.failures = {name: str(errors[name]) for name in findings.locations if name in errors}
    findings.area_shares = plan.area_shares
    for message in list(dict.fromkeys(findings.failures.values()))[0 if findings.scenes else 1 :]:
        if is_main_process():
            notice(f"error: {message}")
    if not findings.scenes:
        raise errors[next(iter(findings.failures))] if errors else ValueError("the area holds no pixel of any image")
