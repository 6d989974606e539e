"""What must be unchanged for earlier work to be used again."""

import hashlib
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
import transformers

from skyground.processing import PHOTO_ENDINGS, is_url, sidecars, with_sidecars
from skyground.scene.areas import Area
from skyground.scene.journal import digest
from skyground.scene.sheets import Sheet

SELF_CONTAINED = (".tif", ".tiff", ".jp2", *PHOTO_ENDINGS)  # a VRT's pixels can change while it does not
CODE = ("skyground.modeling", "skyground.processing", "skyground.scene")


def of_pipeline(pipeline: Any) -> str:
    """Its weights, settings and precision, those of any pipeline that it runs, and the code."""
    hashed = hashlib.sha256(f"{torch.__version__} {transformers.__version__}".encode())
    for package in CODE:
        for path in sorted(Path(str(files(package))).glob("*.py")):
            hashed.update(path.read_bytes())
    for own in _with_inner(pipeline):
        model, processor = own.model, own.processor
        settings = (own._preprocess_params, own._forward_params, own._batch_size, own.device.type, own.autocast_dtype)
        parts = [getattr(processor, name, None) for name in ("image_processor", "tokenizer")]
        described = (model.config.to_json_string(), str(parts[0]), parts[1] and sorted(parts[1].get_vocab().items()))
        hashed.update(digest(type(own).__name__, described, settings).encode())
        # Its folder may hold other weights, which the pipeline loads when it needs them.
        folder = Path(model.name_or_path) if model.name_or_path else None
        stored = sorted(folder.glob("**/*.safetensors")) if folder and folder.is_dir() else []
        hashed.update(digest([(path.name, _state(path)) for path in stored]).encode())
        for tensor in model.state_dict().values():
            hashed.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return hashed.hexdigest()


def _with_inner(pipeline: Any) -> Iterator[Any]:
    yield pipeline
    for value in vars(pipeline).values():
        if isinstance(value, transformers.Pipeline):
            yield from _with_inner(value)


def of_area(area: Area | None) -> str:
    return digest(area.names, [shape.wkb_hex for shape in area.shapes], str(area.crs)) if area else ""


def of_files(sheets: Iterable[Sheet]) -> str | None:
    """None where that cannot be told without reading the pixels. No program can set a file's time of change back."""
    states = []
    for sheet in sheets:
        if is_url(sheet.location) or not sheet.location.lower().endswith(SELF_CONTAINED):
            return None
        try:
            path = with_sidecars(Path(sheet.location))
            states.append((sheet.name, {str(file): _state(file) for file in (path, *sidecars(path))}))
        except (OSError, ValueError):
            return None
    return digest(states)


def _state(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
