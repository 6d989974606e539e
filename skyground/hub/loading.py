"""From a model's name to a pipeline. Code in a checkpoint is never run: the installed classes read its weights."""

from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.utils import HFValidationError
from safetensors import SafetensorError
from transformers import Pipeline, PreTrainedConfig

from skyground.hub.conversion import CONVERTIBLE_TYPES, HUB_OPTIONS, convert
from skyground.modeling import (
    BoxRankerForVisualGrounding,
    FRForObjectDetection,
    FRForVisualGrounding,
    RSDinoForObjectDetection,
    SkygroundModel,
    fast_paths_are_on,
)
from skyground.processing import (
    BoxRankerProcessor,
    DetectionPipeline,
    FixedClassPipeline,
    FRGroundingProcessor,
    GroundingPipeline,
    RankingPipeline,
    RSDinoProcessor,
    ScenePipeline,
    SkygroundProcessor,
    fast_dtype,
    stored_detector,
)

Device = torch.device | str | int | None

DETECTION, GROUNDING = "zero-shot-object-detection", "visual-grounding"
TASKS, HEAT_MAPS = (DETECTION, GROUNDING), "heat maps"
BUNDLED = {DETECTION: "rs-dino-nano", GROUNDING: "box-ranker-nano", HEAT_MAPS: "fr-chagavlf-nano"}
FAMILIES: dict[str, tuple[type[SkygroundModel], type[SkygroundProcessor], type[ScenePipeline]]] = {
    "RSDinoForObjectDetection": (RSDinoForObjectDetection, RSDinoProcessor, DetectionPipeline),
    "FRForObjectDetection": (FRForObjectDetection, FRGroundingProcessor, FixedClassPipeline),
    "FRForVisualGrounding": (FRForVisualGrounding, FRGroundingProcessor, GroundingPipeline),
    "BoxRankerForVisualGrounding": (BoxRankerForVisualGrounding, BoxRankerProcessor, RankingPipeline),
}


def locate_model(name: str | Path) -> str:
    """A folder or a Hub id, for a bundled name, a folder, a training run's folder or a Hub id."""
    folder = Path(name).expanduser()
    bundled = [Path(str(files("skyground.checkpoints"))) / name] if name in BUNDLED.values() else []
    for candidate in (*bundled, folder, folder / "model"):
        if (candidate / "config.json").is_file():
            return str(candidate)
    if folder.exists() or isinstance(name, Path) or name.count("/") != 1 or name.startswith((".", "/", "~")):
        choices = ", ".join(BUNDLED.values())
        raise FileNotFoundError(f"{name}: is not a folder with a config.json, a Hub id, or one of {choices}")
    return name


def read_config(name: str | Path, **hub: Any) -> dict[str, Any]:
    try:
        return PreTrainedConfig.get_config_dict(locate_model(name), **hub)[0]
    except FileNotFoundError:
        raise
    except (OSError, HFValidationError) as error:
        raise OSError(f"{name}: cannot be read as a folder or fetched from the Hub: {error}") from error


def load_model(name: str | Path, **options: Any) -> tuple[SkygroundModel, SkygroundProcessor]:
    """A model and its processor. Grounding DINO is converted. `options` go to `from_pretrained`."""
    location, hub = locate_model(name), {key: options[key] for key in HUB_OPTIONS if key in options}
    config = read_config(name, **hub)
    if config.get("model_type") in CONVERTIBLE_TYPES:
        return _with_config(*convert(location, **options))
    architecture = (config.get("architectures") or ["model of unknown type"])[0]
    if architecture not in FAMILIES:
        raise ValueError(f"{name}: is a {architecture}, which skyground cannot run")
    model_class, processor_class, _ = FAMILIES[architecture]
    try:
        model, report = model_class.from_pretrained(location, output_loading_info=True, **options)
    except (SafetensorError, RuntimeError) as error:
        raise OSError(f"{name}: its weights are damaged or do not fit its config: {error}") from error
    if report["missing_keys"]:
        raise ValueError(f"{name}: has no weights for {min(report['missing_keys'])}")
    return _with_config(model, processor_class.from_pretrained(location, trust_remote_code=False, **hub))


def _with_config(model: SkygroundModel, processor: SkygroundProcessor) -> tuple[SkygroundModel, SkygroundProcessor]:
    processor.model_config = model.config  # with the caller's changes, which the stored one lacks
    return model, processor


def _check_device(device: str) -> None:
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"the device {device!r} is not available; try cpu or cuda") from error


def _device_type(device: Device) -> str:
    """As transformers reads it: no device is the first GPU, and a negative number the CPU."""
    if isinstance(device, str | torch.device):
        return torch.device(device).type
    return "cuda" if torch.cuda.is_available() and (device or 0) >= 0 else "cpu"


def _class_of(model: Any, hub: dict[str, Any]) -> Any:
    """Of a model, a pipeline's model or a name; None if skyground has no such class."""
    if not isinstance(model, str | Path):
        return type(model.model if isinstance(model, Pipeline) else model)
    config = read_config(model, **hub)
    if config.get("model_type") in CONVERTIBLE_TYPES:
        return RSDinoForObjectDetection
    family = FAMILIES.get((config.get("architectures") or [""])[0])
    return family and family[0]


def own_detector(ranker: str | Path | SkygroundModel, **hub: Any) -> str:
    """The detector that a ranker's folder holds, or else the bundled one."""
    folder = stored_detector(locate_model(ranker), **hub) if isinstance(ranker, str | Path) else None
    return str(folder or BUNDLED[DETECTION])


def _ranking_pipeline(
    task: str | None,
    model: Any,
    device: Device,
    dtype: torch.dtype | str | None,
    processor: SkygroundProcessor | None,
    model_kwargs: dict[str, Any] | None,
    options: dict[str, Any],
) -> RankingPipeline | None:
    """None if another pipeline is meant. `device` and `dtype` are the detector's: the ranker is fastest on the CPU."""
    hub = {key: options[key] for key in HUB_OPTIONS if key in options}
    ranker = BUNDLED[GROUNDING] if model is None else model
    model_class = None if task == DETECTION else _class_of(ranker, hub)
    others = {key: value for key, value in options.items() if key not in (*HUB_OPTIONS, "detector")}
    load_detector = partial(_as_detector, device=device, dtype=dtype)
    if model_class is BoxRankerForVisualGrounding:
        given, downloading = options.get("detector"), {key: hub[key] for key in hub.keys() - {"revision"}}
        detector = load_detector(given) if given else lambda: load_detector(own_detector(ranker, **hub), **downloading)
    elif task == GROUNDING and getattr(model_class, "pipeline_task", None) == DETECTION:
        detector = load_detector(model, processor=processor, model_kwargs=model_kwargs, **hub)
        ranker, processor, model_kwargs = BUNDLED[GROUNDING], None, None
    else:
        return None
    if isinstance(ranker, str | Path):
        loaded, own_processor = load_model(ranker, **{"dtype": torch.float32, **hub, **(model_kwargs or {})})
    elif processor is None:
        raise ValueError("a model object needs its processor too")
    else:
        loaded, own_processor = ranker, processor
    return RankingPipeline(
        model=loaded,
        processor=processor or own_processor,
        task=GROUNDING,
        device=loaded.device,
        detector=detector,
        for_heat_maps=partial(pipeline, GROUNDING, BUNDLED[HEAT_MAPS], device, dtype) if model is None else None,
        **others,
    )


def _as_detector(model: Any, **options: Any) -> Any:
    return model if isinstance(model, Pipeline) else pipeline(DETECTION, model, **options)


def pipeline(
    task: str | None = None,
    model: str | Path | SkygroundModel | None = None,
    device: Device = None,
    dtype: torch.dtype | str | None = None,
    processor: SkygroundProcessor | None = None,
    model_kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> Any:
    """As `transformers.pipeline`. `model` is a bundled name, a folder, a Hub id, or a model with its `processor`.

    Without a `dtype`, a GPU works in half precision, and so does a CPU that has bfloat16 if the checkpoint allows.
    A detector grounds with the bundled ranker. A ranker uses the `detector` that is given, or that its folder holds,
    or else the bundled one.
    """
    if task not in TASKS and (task is not None or model is None):
        raise ValueError(f"the task must be {' or '.join(TASKS)}, not {task!r}")
    if isinstance(device, str):
        _check_device(device)
        device = torch.device(device)
    name = BUNDLED[str(task)] if model is None else model
    if ranking := _ranking_pipeline(task, model, device, dtype, processor, model_kwargs, options):
        return ranking
    if isinstance(name, str | Path):
        hub = {key: options.pop(key) for key in HUB_OPTIONS if key in options}
        if dtype is None and fast_paths_are_on():
            dtype = fast_dtype(torch.device(_device_type(device)), read_config(name, **hub))
        model, own_processor = load_model(name, **{"dtype": dtype or "auto", **hub, **(model_kwargs or {})})
        dtype = model.to(memory_format=torch.channels_last).dtype  # or each convolution would copy its weights
        processor = processor or own_processor
    elif processor is None:
        raise ValueError("a model object needs its processor too")
    else:
        model = name
    architecture = type(model).__name__
    if task not in (None, model.pipeline_task):
        raise ValueError(
            f"{name if isinstance(name, str | Path) else architecture}: is for {model.pipeline_task}, not {task}"
        )
    if isinstance(device, torch.device):
        model.to(device)  # among several processes, transformers leaves a model where it is
    return FAMILIES[architecture][2](
        model=model, processor=processor, task=model.pipeline_task, device=device, dtype=dtype or "auto", **options
    )
