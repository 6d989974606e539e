"""RS-DINO's configuration."""

from typing import Any, Literal

from .configuration_base import SkygroundConfig


class RSDinoConfig(SkygroundConfig):
    """The defaults are RS-DINO-T: Swin-T and BERT at Grounding DINO-T's size."""

    model_type = "rs-dino"

    attention_stages: int = 4

    freeze_text_encoder: bool = False
    standalone_phrases: bool = False
    cls_token_id: int = 101
    sep_token_id: int = 102
    separator_token_ids: tuple[int, ...] = (1012, 1029)
    max_text_len: int = 256
    full_prompt: bool = False
    cpu_bfloat16: bool = False

    naming_model: str | None = None
    naming_revision: str | None = None
    naming_threshold: float = 0.42

    d_model: int = 256
    activation_function: str = "relu"
    layer_norm_eps: float = 1e-5
    positional_embedding_temperature: float = 20.0
    geometry: Literal["normalized", "pixel"] = "normalized"
    projection_norm: Literal["group", "batch"] = "group"
    neck_levels: int = 0

    encoder_layers: int = 6
    encoder_ffn_dim: int = 2048
    encoder_attention_heads: int = 8
    encoder_n_points: int = 4

    dense_proposals: bool = False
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
    extra_match_iou: float = 0.5
    score_margin: float = 0.0
    crowd_size: int | None = None
    class_cost: float = 2.0
    bbox_loss_coefficient: float = 5.0
    giou_loss_coefficient: float = 2.0

    lessons: list[dict[str, Any]] | None = None
    taught_labels: list[str] | None = None
    # Only a lesson sets these.
    prompt_label_ids: list[int] | None = None
    lesson_roles: dict[str, str] | None = None
    lesson_tokens: dict[str, list[list[int]]] | None = None
    lesson_scale: float = 1.0
    drops_below: float = 1.0

    def __post_init__(self, **kwargs: Any) -> None:
        # Stored apart, so that raising `num_queries` on a trained checkpoint changes no weight's shape.
        self.num_learned_queries = self.num_learned_queries or self.num_queries
        super().__post_init__(**kwargs)
