"""The model that a recipe starts from."""

from transformers import AutoConfig, AutoTokenizer, GroundingDinoImageProcessor

from skyground.modeling import RSDinoConfig, RSDinoForObjectDetection
from skyground.processing import RSDinoProcessor
from skyground.training.recipe import Recipe


def start_model(recipe: Recipe) -> tuple[RSDinoForObjectDetection, RSDinoProcessor]:
    start = recipe.start
    tokenizer = AutoTokenizer.from_pretrained(start.text_encoder)
    is_timm = start.backbone.startswith("timm/")
    backbone = start.backbone.removeprefix("timm/")
    config = RSDinoConfig(
        **{
            **({"timm_backbone": backbone} if is_timm else {"backbone_config": AutoConfig.from_pretrained(backbone)}),
            "text_config": AutoConfig.from_pretrained(start.text_encoder),
            "cls_token_id": tokenizer.cls_token_id,
            "sep_token_id": tokenizer.sep_token_id,
            "separator_token_ids": tuple(tokenizer.convert_tokens_to_ids([".", "?"])),
            **recipe.model,
        }
    )
    model = RSDinoForObjectDetection(config)
    model.image_encoder.backbone.load_pretrained(backbone)
    model.text_encoder.load_pretrained(start.text_encoder)
    image_processor = GroundingDinoImageProcessor(do_resize=config.geometry == "normalized")
    return model, RSDinoProcessor(image_processor, tokenizer)
