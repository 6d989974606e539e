"""A transformers Grounding DINO or MM-Grounding-DINO as an RS-DINO that computes the same function."""

import copy
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor, PreTrainedConfig, PreTrainedModel
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME, cached_file

from skyground.modeling import SAFE_LOADING, RSDinoConfig, RSDinoForObjectDetection
from skyground.processing import RSDinoProcessor

CONVERTIBLE_TYPES = ("grounding-dino", "mm-grounding-dino")
HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only")

SAME_SETTINGS = (
    *("d_model", "activation_function", "layer_norm_eps", "positional_embedding_temperature", "max_text_len"),
    *("encoder_layers", "encoder_ffn_dim", "encoder_attention_heads", "encoder_n_points", "num_queries"),
    *("decoder_layers", "decoder_ffn_dim", "decoder_attention_heads", "decoder_n_points"),
)

# Applied in order, each to the result of those before.
RENAMES = (
    (r"^model\.backbone\.conv_encoder\.model\.", "image_encoder.backbone.network."),
    (r"^model\.input_proj_vision\.", "image_encoder.projections."),
    (r"^model\.text_backbone\.", "text_encoder.network."),
    (r"^model\.text_projection\.", "text_encoder.projection."),
    (r"^model\.level_embed$", "enhancer.level_embedding.weight"),
    (r"^model\.encoder\.", "enhancer."),
    (r"fusion_layer\.(attn\.)?", "fusion."),
    (r"fusion\.layer_norm_(vision|text)", r"fusion.\1_norm"),
    (r"fusion\.(vision|text)_param", r"fusion.\1_gain.weight"),
    (r"fusion\.values_(vision|text)_proj", r"fusion.\1_value"),
    (r"fusion\.out_(vision|text)_proj", r"fusion.\1_out"),
    (r"fusion\.vision_proj", "fusion.image_query"),
    (r"fusion\.text_proj", "fusion.text_key"),
    (r"fusion\.vision_", "fusion.image_"),
    (r"text_enhancer_layer\.self_attn", "text_attention"),
    (r"text_enhancer_layer\.layer_norm_before", "text_attention_norm"),
    (r"text_enhancer_layer\.layer_norm_after", "text_ffn_norm"),
    (r"text_enhancer_layer\.", "text_ffn."),
    (r"deformable_layer\.self_attn", "image_attention"),
    (r"deformable_layer\.final", "image_ffn"),
    (r"deformable_layer\.", "image_ffn."),
    (r"^model\.query_position_embeddings\.", "query_selection.content."),
    (r"^model\.enc_output\.", "query_selection.projection."),
    (r"^model\.enc_output_norm\.", "query_selection.norm."),
    (r"^model\.encoder_output_bbox_embed\.", "query_selection.box_head."),
    (r"^model\.encoder_output_class_embed\.bias", "query_selection.class_head.bias.weight"),
    (r"^(model\.decoder\.)?bbox_embed\.", "decoder.box_heads."),
    (r"^(model\.decoder\.)?class_embed\.(\d+)\.bias", r"decoder.class_heads.\2.bias.weight"),
    (r"^model\.decoder\.reference_points_head\.", "decoder.position_head."),
    (r"^model\.decoder\.layer_norm\.", "decoder.norm."),
    (r"^model\.(decoder\.layers\.\d+)\.self_attn", r"\1.self_attention"),
    (r"^model\.(decoder\.layers\.\d+)\.encoder_attn_text", r"\1.text_attention"),
    (r"^model\.(decoder\.layers\.\d+)\.encoder_attn", r"\1.image_attention"),
    (r"^model\.(decoder\.layers\.\d+)\.final", r"\1.ffn"),
    (r"^model\.(decoder\.layers\.\d+)\.", r"\1.ffn."),
    (r"(attention|ffn)_layer_norm", r"\1_norm"),
)
NEW_MODULES = re.compile(r"\.refiners\.|\.(second_query|second_key|lambda_factors|head_norm)\.|\.ffn\.(conv|value)\.")
NEVER_USED = re.compile(r"\.swin\.layernorm\.")  # Swin's classifier norm
HEADS = re.compile(r"^(model\.decoder\.)?(bbox|class)_embed\.")


def convert(
    name: str | Path, dtype: torch.dtype | str = "auto", **options: Any
) -> tuple[RSDinoForObjectDetection, RSDinoProcessor]:
    """The model and processor for a folder or Hub id. `options` are RSDinoConfig's fields or `from_pretrained`'s."""
    changes = {key: options.pop(key) for key in RSDinoConfig.settings() if key in options}
    options["trust_remote_code"] = False
    source, report = AutoModelForZeroShotObjectDetection.from_pretrained(
        name, dtype=dtype, output_loading_info=True, **{**options, **SAFE_LOADING}
    )
    if missing := [key for key in report["missing_keys"] if not NEVER_USED.search(key)]:
        raise ValueError(f"{name}: has no weights for {min(missing)}")
    processor = AutoProcessor.from_pretrained(name, **options)
    heads = _stored_heads(name, **{key: options[key] for key in (*HUB_OPTIONS, "subfolder") if key in options})
    model = convert_model(source, heads, **changes).to(source.dtype)
    return model, RSDinoProcessor(processor.image_processor, processor.tokenizer)


def convert_model(
    source: PreTrainedModel, stored: Mapping[str, Tensor] | None = None, **changes: Any
) -> RSDinoForObjectDetection:
    """MSLKA, differential attention and CGFFN start as no-ops, ready to train. `changes` go to the config.

    `stored` holds weights of the checkpoint's file, which win over the loaded ones.
    """
    model = RSDinoForObjectDetection(_convert_config(source.config, changes))
    wanted = model.state_dict()
    weights = {**_place(source.state_dict(), model), **_place(stored or {}, model)}
    for name, tensor in wanted.items():
        if name.endswith("blend.weight") or (name not in weights and ".class_head" in name):
            weights[name] = torch.zeros_like(tensor)
        elif name not in weights and not NEW_MODULES.search(name):
            raise ValueError(f"the checkpoint has no weight for {name}")
    model.load_state_dict({**wanted, **weights})
    return model.eval()


def _stored_heads(name: str | Path, **hub: Any) -> dict[str, Tensor]:
    """transformers 5.17 to 5.20 load one head for all of MM-Grounding-DINO's layers, even where each has its own."""
    files = {SAFE_WEIGHTS_NAME}
    if not cached_file(name, SAFE_WEIGHTS_NAME, _raise_exceptions_for_missing_entries=False, **hub):
        index = Path(cached_file(name, SAFE_WEIGHTS_INDEX_NAME, **hub))
        files = set(json.loads(index.read_text(encoding="utf-8"))["weight_map"].values())
    heads: dict[str, Tensor] = {}
    for file_name in files:
        with safe_open(cached_file(name, file_name, **hub), "pt") as file:
            heads |= {key: file.get_tensor(key) for key in filter(HEADS.match, file.keys())}
    return heads


def _place(theirs: Mapping[str, Tensor], model: RSDinoForObjectDetection) -> dict[str, Tensor]:
    """Their weights under our names and in our shapes."""
    wanted = model.state_dict()
    weights: dict[str, Tensor] = {}
    for old_name, tensor in theirs.items():
        name = _rename(old_name, model.config.share_box_heads)
        if name in wanted and tensor.numel() == wanted[name].numel():
            tensor = tensor.reshape(wanted[name].shape)
            if not torch.equal(weights.setdefault(name, tensor), tensor):
                raise ValueError(f"the checkpoint has two different values for {old_name}, which should be shared")
        elif not NEVER_USED.search(old_name):
            raise ValueError(f"the checkpoint's weight {old_name} has no place in this RS-DINO")
    return weights


def _convert_config(source: PreTrainedConfig, changes: dict[str, Any]) -> RSDinoConfig:
    if source.model_type not in CONVERTIBLE_TYPES:
        raise ValueError(f"a {source.model_type} model cannot be converted, only {' and '.join(CONVERTIBLE_TYPES)}")
    stages = list(source.backbone_config.out_indices)
    requirements = {
        "a Swin backbone": source.backbone_config.model_type == "swin" and stages == list(range(stages[0], 5)),
        "two stages": source.two_stage,
        "sine position encodings": source.position_embedding_type == "sine",
    }
    if unmet := [requirement for requirement, is_met in requirements.items() if not is_met]:
        raise ValueError(f"only checkpoints with {' and '.join(unmet)} can be converted")
    settings = {
        **{name: getattr(source, name) for name in SAME_SETTINGS},
        "backbone_config": copy.deepcopy(source.backbone_config),
        "text_config": copy.deepcopy(source.text_config),
        "feature_strides": tuple(2 << (stages[0] + level) for level in range(source.num_feature_levels)),
        "num_learned_queries": source.num_queries,
        "share_box_heads": getattr(source, "decoder_bbox_embed_share", False),
        "scale_logits": source.model_type == "mm-grounding-dino",
    }
    return RSDinoConfig(**{**settings, **changes})


def _rename(name: str, share_box_heads: bool) -> str:
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    # Our heads are sequences that count their activations too.
    name = re.sub(r"(head|heads\.\d+)\.layers\.(\d)", lambda found: f"{found[1]}.{2 * int(found[2])}", name)
    return re.sub(r"box_heads\.\d+", "box_heads.0", name) if share_box_heads else name
