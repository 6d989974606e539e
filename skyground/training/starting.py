"""The model that a recipe starts from: pretrained encoders, a checkpoint to continue, or one to transfer."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoConfig, AutoTokenizer, GroundingDinoImageProcessor, ViTImageProcessor
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from skyground.data.builder import LabelledSet
from skyground.hub.conversion import CONVERTIBLE_TYPES
from skyground.hub.loading import load_model, read_config
from skyground.modeling import FRForObjectDetection, FRForVisualGrounding, RSDinoForObjectDetection
from skyground.processing import FRGroundingProcessor, RSDinoProcessor, open_image
from skyground.training.ranker.running import start_ranker
from skyground.training.recipe import Recipe

MODELS: dict[str, Any] = {
    "rs-dino": RSDinoForObjectDetection,
    "fr-detector": FRForObjectDetection,
    "fr-grounding": FRForVisualGrounding,
}
BACKBONE_SETTINGS = ("backbone_config", "timm_backbone", "stage_attention", "attention_stages")
SAMPLED_IMAGES = 8  # of each source
DETECTOR_SETTINGS = ("feature_strides", "pyramid_dim", "anchor_cells", "roi_dim")


def start_model(recipe: Recipe, classes: list[str]) -> tuple[Any, Any]:
    if recipe.architecture == "box-ranker":
        return start_ranker(recipe)
    start, model_class = recipe.start, MODELS[recipe.architecture]
    settings = recipe.model
    source = None
    if start.checkpoint:
        stored = read_config(start.checkpoint)
        is_convertible = stored.get("model_type") in CONVERTIBLE_TYPES
        kind = RSDinoForObjectDetection.__name__ if is_convertible else (stored.get("architectures") or [""])[0]
        if kind == model_class.__name__ and model_class is not FRForObjectDetection:
            model, processor = load_model(start.checkpoint, dtype=torch.float32, **settings)
            return model, _processor(recipe, model.config, processor.tokenizer)
        source, _ = load_model(start.checkpoint, dtype=torch.float32)

    tokenizer = AutoTokenizer.from_pretrained(start.text_encoder, trust_remote_code=False)
    inherited = {"text_config": AutoConfig.from_pretrained(start.text_encoder, trust_remote_code=False)}
    if source is not None:
        names = BACKBONE_SETTINGS + (DETECTOR_SETTINGS if isinstance(source, FRForObjectDetection) else ())
        inherited |= {name: copy.deepcopy(getattr(source.config, name)) for name in names}
    elif start.backbone.startswith("timm/"):
        inherited["timm_backbone"] = start.backbone.removeprefix("timm/")
    else:
        inherited["backbone_config"] = AutoConfig.from_pretrained(start.backbone, trust_remote_code=False)
    if model_class is RSDinoForObjectDetection:
        inherited |= {name: getattr(tokenizer, name) for name in ("cls_token_id", "sep_token_id")}
        inherited["separator_token_ids"] = tuple(tokenizer.convert_tokens_to_ids([".", "?"]))
    if model_class is FRForObjectDetection:
        inherited["classes"] = classes

    model = model_class(model_class.config_class(**{**inherited, **settings})).float()
    if model_class is not FRForObjectDetection:
        model.load_text_encoder(start.text_encoder)
    if source is None:
        model.image_encoder.backbone.load_pretrained(start.backbone.removeprefix("timm/"))
    else:
        transfer(source, model)
    return model, _processor(recipe, model.config, tokenizer)


def widen_resolutions(known: tuple[float, float] | None, sets: Sequence[LabelledSet]) -> tuple[float, float] | None:
    """A checkpoint's range of metres a pixel, with the new data's in it: or such scenes would be resampled."""
    if known is None:
        return None
    resolutions = list(known)
    for data in sets:
        for row in data.rows.select(range(0, len(data.rows), len(data.rows) // SAMPLED_IMAGES + 1)):
            with open_image(row["image"]) as source:
                place = source.georeference
                resolutions.append(row["gsd"] or (place and place.resolution(source.width, source.height)) or known[0])
    return min(resolutions), max(resolutions)


def transfer(source: Any, model: Any) -> None:
    """The PRE route: a detector's backbone, pyramid, RPN and RoI head. Any other model gives just its backbone."""
    is_detector = isinstance(source, FRForObjectDetection) and not isinstance(model, RSDinoForObjectDetection)
    parts = ("image_encoder.", "rpn.") if is_detector else ("image_encoder.backbone.", "image_encoder.refiners.")
    weights = {name: tensor for name, tensor in source.state_dict().items() if name.startswith(parts)}
    for number, stage in enumerate(model.roi_heads.stages if is_detector else ()):
        for name, tensor in source.roi_heads.stages[0].state_dict().items():
            if name.startswith("classifier."):  # background, then "any object" for each new class
                tensor = torch.cat([tensor[:1], tensor[1:].mean(0).expand_as(stage.state_dict()[name][1:])])
            weights[f"roi_heads.stages.{number}.{name}"] = tensor
    wanted = model.state_dict()
    for name, tensor in weights.items():
        # Swin's output norms exist only for the stages that each model reads.
        if (name not in wanted and "hidden_states_norms" not in name) or wanted.get(name, tensor).shape != tensor.shape:
            raise ValueError(f"the checkpoint's {name} does not fit this recipe's model")
    model.load_state_dict(weights, strict=False)


def _processor(recipe: Recipe, config: Any, tokenizer: Any) -> Any:
    if recipe.architecture == "rs-dino":
        return RSDinoProcessor(GroundingDinoImageProcessor(do_resize=config.geometry == "normalized"), tokenizer)
    size = dict.fromkeys(("height", "width"), config.tile_size)
    image_processor = ViTImageProcessor(size=size, image_mean=IMAGENET_DEFAULT_MEAN, image_std=IMAGENET_DEFAULT_STD)
    return FRGroundingProcessor(image_processor, tokenizer)
