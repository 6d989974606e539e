"""RS-DINO's configuration."""

from typing import Any, Literal, get_args, get_origin

from transformers import AutoConfig, PreTrainedConfig


class RSDinoConfig(PreTrainedConfig):
    """The defaults are RS-DINO-T: Swin-T and BERT at Grounding DINO-T's size. docs/architecture.md lists the fields."""

    model_type = "rs-dino"
    sub_configs = {"backbone_config": AutoConfig, "text_config": AutoConfig}

    backbone_config: Any = None
    timm_backbone: str | None = None
    frozen_stages: int = 0
    stage_attention: Literal["mslka", "cbam", "ema"] = "mslka"
    attention_stages: int = 4
    feature_strides: tuple[int, ...] = (8, 16, 32, 64)

    text_config: Any = None
    external_text_encoder: str | None = None
    freeze_text_encoder: bool = False
    standalone_phrases: bool = False
    cls_token_id: int = 101
    sep_token_id: int = 102
    separator_token_ids: tuple[int, ...] = (1012, 1029)
    max_text_len: int = 256

    d_model: int = 256
    activation_function: str = "relu"
    layer_norm_eps: float = 1e-5
    positional_embedding_temperature: float = 20.0
    geometry: Literal["normalized", "pixel"] = "normalized"

    encoder_layers: int = 6
    encoder_ffn_dim: int = 2048
    encoder_attention_heads: int = 8
    encoder_n_points: int = 4

    num_queries: int = 900
    num_training_queries: int | None = None
    num_learned_queries: int | None = None
    content_queries: Literal["learned", "selected"] = "learned"
    decoder_layers: int = 6
    decoder_ffn: Literal["ffn", "conv_ffn", "glu", "cgffn"] = "cgffn"
    decoder_ffn_dim: int = 2048
    decoder_attention_heads: int = 8
    decoder_n_points: int = 4
    share_box_heads: bool = False
    scale_logits: bool = True

    denoising_pairs: int = 64
    extra_matches: int = 0
    crowd_size: int | None = None
    class_cost: float = 2.0
    bbox_loss_coefficient: float = 5.0
    giou_loss_coefficient: float = 2.0

    tile_size: int = 800
    tile_overlap: int = 160
    threshold: float = 0.3
    nms_threshold: float = 0.7
    trained_labels: dict[str, list[str]] | None = None
    ground_resolutions: tuple[float, float] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        if self.timm_backbone is None:
            self.backbone_config = _sub_config(self.backbone_config, "swin")
        self.text_config = _sub_config(self.text_config, "bert")
        # Stored apart, so that raising `num_queries` on a trained checkpoint changes no weight's shape.
        self.num_learned_queries = self.num_learned_queries or self.num_queries
        self._check()
        super().__post_init__(**kwargs)

    def _check(self) -> None:
        for name, annotation in RSDinoConfig.__annotations__.items():
            if get_origin(annotation) is Literal and getattr(self, name) not in get_args(annotation):
                raise ValueError(f"{name} must be one of {get_args(annotation)}, not {getattr(self, name)!r}")
        for name in ("attention_stages", "frozen_stages"):
            if not 0 <= getattr(self, name) <= 4:
                raise ValueError(f"{name} must be from 0 to 4, not {getattr(self, name)}")
        strides = list(self.feature_strides)
        if 32 not in strides or strides[0] < 4 or strides != [strides[0] << level for level in range(len(strides))]:
            raise ValueError(f"feature_strides must double from 4, 8, 16 or 32 and include 32, not {strides}")
        if not 0 <= self.tile_overlap <= self.tile_size // 2:
            raise ValueError(f"tile_overlap must be from 0 to half of tile_size, not {self.tile_overlap}")


def _sub_config(config: Any, default_type: str) -> PreTrainedConfig:
    if isinstance(config, PreTrainedConfig):
        return config
    return AutoConfig.for_model(**{"model_type": default_type, **(config or {})})
