"""Write checkpoints: complete Hub folders, the compact form that we bundle, and uploads."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi
from safetensors.torch import save_file

from skyground.files import NEW_FOLDER, check_output, replacing
from skyground.hub.cards import find_card, write_card
from skyground.hub.loading import load_model, own_detector
from skyground.hub.onnx import export_onnx
from skyground.modeling import TEXT_ENCODER_PREFIX, BoxRankerForVisualGrounding
from skyground.processing import DETECTOR_FOLDER

ONNX_FILE = "model.onnx"


def save_complete(model: Any, processor: Any, folder: Path) -> None:
    """Weights, code and processor: the folder works offline, and without skyground."""
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def export(name: str, folder: Path, external_text_encoder: str | None = None, onnx: bool = False) -> None:
    """With `external_text_encoder`, the compact form: float16, no code, and that encoder named rather than stored."""
    check_output(folder, kind=NEW_FOLDER)
    model, processor = load_model(name)
    with replacing(folder, NEW_FOLDER) as scratch:
        save_complete(model, processor, scratch)
        if onnx:
            export_onnx(model, processor, scratch / ONNX_FILE)
        if external_text_encoder:
            _compact(model, scratch, external_text_encoder)
            return
        if isinstance(model, BoxRankerForVisualGrounding):
            export(own_detector(name), scratch / DETECTOR_FOLDER)
        if (card := find_card(name)) and "skyground" in card.read_text(encoding="utf-8"):
            shutil.copyfile(card, scratch / "README.md")
        else:
            write_card(scratch, model, origin=name)


def push(name: str, repo_id: str, public: bool = False) -> str:
    """Upload a complete folder in one commit. Returns the commit's address."""
    with tempfile.TemporaryDirectory() as scratch:
        export(name, Path(scratch) / "model")
        api = HfApi()
        try:
            repo_id = api.create_repo(repo_id, private=not public, exist_ok=True).repo_id
            if public or api.model_info(repo_id).private:
                return api.upload_folder(repo_id=repo_id, folder_path=Path(scratch) / "model").commit_url
        except Exception as error:  # the HTTP client's errors share no base with OSError
            raise OSError(f"{repo_id}: the upload failed, and {name} is unchanged: {error}") from error
    raise ValueError(f"{repo_id}: exists and is public; pass --public to upload to it")


def _compact(model: Any, folder: Path, text_encoder: str) -> None:
    weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    model.load_text_encoder(text_encoder)
    if not all(tensor.equal(weights[name]) for name, tensor in model.state_dict().items()):
        raise ValueError(f"the model's text encoder differs from {text_encoder}, so it has to be stored")
    stored = {
        name: (tensor.half() if tensor.is_floating_point() else tensor).contiguous()
        for name, tensor in weights.items()
        if not name.startswith(TEXT_ENCODER_PREFIX)
    }
    if not all(tensor.isfinite().all() for tensor in stored.values()):
        raise ValueError("the weights do not fit in float16")
    for path in [*folder.glob("*.py"), *folder.glob("model*.safetensors*")]:
        path.unlink()
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    for path in folder.glob("*config.json"):
        settings = json.loads(path.read_text(encoding="utf-8"), object_hook=_without_code_references)
        if path.name == "config.json":
            settings["external_text_encoder"] = text_encoder
        path.write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")


def _without_code_references(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in ("auto_map", "custom_pipelines")}
