"""A run's whole state as one safetensors file, replaced in one step: a kill at any moment leaves a good one."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from filelock import BaseFileLock, FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from skyground.data.builder import LabelledSet
from skyground.files import check_output, remove_leftovers, replacing
from skyground.hub.loading import read_config
from skyground.training.optimization import WeightAverage
from skyground.training.origin import Origin
from skyground.training.recipe import Recipe

FORMAT_VERSION = 3  # version 1 had no `labels_digest`, and version 2 no origin
LOCK_NAME = ".lock"
FREE_TO_CHANGE = re.compile(
    r"output_dir|data_root|workers|cache_megabytes|\w+_every|trackers|license|push_to"
    r"|sources\.[^.]+\.validation_split"
    r"|optimization\.(steps|epochs|minutes|\w*learning_rate|mixed_precision|gradient_checkpointing)"
    r"|model\.(tile_size|tile_overlap|threshold|class_thresholds|class_nms_thresholds\..+|nms_threshold|naming_.+|small_object_size|full_score_size|cpu_bfloat16|ground_resolutions|num_queries|num_proposals)"
)


@dataclass
class RunProgress:
    recipe: dict[str, Any]
    labels_digest: str | None = None
    step: int = 0
    seconds: float = 0.0
    best_score: float | None = None
    scaler: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)


def save_state(
    path: Path, progress: RunProgress, origin: Origin, optimizer: torch.optim.Optimizer, average: WeightAverage
) -> None:
    parts = {"model": origin.model.state_dict(), "average": average.values, "origin": origin.stored}
    parts |= {f"optimizer{index}": moments for index, moments in optimizer.state_dict()["state"].items()}
    tensors = {f"{part}/{name}": tensor.contiguous() for part, named in parts.items() for name, tensor in named.items()}
    with replacing(path) as scratch:
        save_file(tensors, scratch, {"format_version": str(FORMAT_VERSION), "progress": json.dumps(asdict(progress))})


def lock_run(folder: Path) -> BaseFileLock:
    """Two runs in one folder would each replace the other's state. The system frees the lock if its holder dies."""
    check_output(folder / LOCK_NAME)
    lock = FileLock(folder / LOCK_NAME, thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise BlockingIOError(f"{folder}: another run is training here; choose another output_dir") from None
    remove_leftovers(folder)
    return lock


def check_labels_unchanged(progress: RunProgress, sets: Sequence[LabelledSet], folder: Path) -> None:
    """A run that went on with other labels would claim to have learnt them."""
    digest = hashlib.sha256()
    for data in sets:
        columns = [name for name in ("image", "labels", "boxes", "texts") if name in data.rows.features]
        for row in data.rows.select_columns(columns):
            digest.update(json.dumps({**row, "image": Path(row["image"]).name}).encode())
    is_changed = progress.labels_digest not in (None, digest.hexdigest())
    if progress.step and progress.labels_digest is None and (folder / "model").is_dir():
        trained = read_config(folder / "model").get("trained_labels") or {}
        is_changed = any(name not in trained for data in sets for name in data.classes)
    if is_changed:
        raise ValueError(
            f"{folder}: holds a run on other images or labels; choose another output_dir, "
            f"with start.checkpoint={folder} to go on from its weights"
        )
    progress.labels_digest = digest.hexdigest()


def open_run(path: Path, recipe: Recipe) -> RunProgress:
    """Where the run in `path` stands, or a new one. Another run's results are never overwritten."""
    settings = recipe.model_dump(mode="json")
    if not path.exists():
        if (path.parent / "model").exists():
            raise FileExistsError(f"{path.parent}: already holds a model; choose another output_dir")
        return RunProgress(settings)
    progress = read_progress(path)
    stored = _flatten(Recipe.model_validate({**progress.recipe, "license": None}).model_dump(mode="json"))
    if "keep_classes" not in progress.recipe:  # it began before there were lessons, and stays one network
        del settings["keep_classes"], stored["keep_classes"]
    wanted = _flatten(settings)
    for key in sorted(stored.keys() | wanted.keys()):
        if stored.get(key) != wanted.get(key) and not FREE_TO_CHANGE.fullmatch(key):
            difference = f"{key}={stored.get(key)}, not {wanted.get(key)}"
            raise ValueError(f"{path.parent}: holds a run with {difference}; choose another output_dir")
    progress.recipe = settings
    return progress


def open_origin(path: Path, recipe: Recipe, classes: list[str]) -> Origin:
    """The model of the run in `path`, still without its trained weights; or that of a new run."""
    if not path.exists():
        return Origin.begin(recipe, classes)
    parts = _read_parts(path)
    if "origin" in parts:
        return Origin.restore(recipe, {name: own.clone() for name, own in parts["origin"].items()}, parts["model"])
    return Origin.begin(recipe, classes, int(_read_metadata(path)["format_version"]))


def _flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def read_progress(path: Path) -> RunProgress:
    return RunProgress(**json.loads(_read_metadata(path)["progress"]))


def _read_metadata(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
    except SafetensorError as error:
        raise OSError(f"{path}: is damaged: {error}") from error
    if int(metadata["format_version"]) > FORMAT_VERSION:
        raise ValueError(f"{path}: was written by a newer skyground; upgrade to resume it")
    return metadata


def _read_parts(path: Path) -> dict[str, dict[str, torch.Tensor]]:
    parts: dict[str, dict[str, torch.Tensor]] = {}
    with safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118 (not a dict)
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = file.get_tensor(key)
    return parts


def load_state(path: Path, model: nn.Module, optimizer: torch.optim.Optimizer, average: WeightAverage) -> None:
    parts = _read_parts(path)
    parts.pop("origin", None)
    model.load_state_dict(parts.pop("model"))
    for name, tensor in parts.pop("average").items():
        average.values[name].copy_(tensor)
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    moments = {}
    for part, named in parts.items():
        index = int(part.removeprefix("optimizer"))
        # The fused optimizer needs each moment laid out in memory as its parameter is.
        moments[index] = {
            name: torch.empty_like(parameters[index]).copy_(tensor) if tensor.ndim else tensor.clone()
            for name, tensor in named.items()
        }
    optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
