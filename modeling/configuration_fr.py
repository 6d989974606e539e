"""The configuration of the two-stage grounding family, and of the detector that pre-trains it."""

from typing import Any, Literal

from .configuration_base import SkygroundConfig


class FRGroundingConfig(SkygroundConfig):
    """The defaults are FR-CHAGAVLF with Swin-T and BERT.

    FR-AVLF is `fusion="concatenation", chag=False`. FR-RSVG is that with `feature_strides=(32,)`.
    """

    model_type = "fr-grounding"

    feature_strides: tuple[int, ...] = (4, 8, 16, 32, 64)
    pyramid_dim: int = 256
    freeze: Literal["nothing", "backbone", "pyramid", "heads"] = "nothing"  # each includes those before it

    text_rows: int = 40
    text_grid: int = 25

    fusion: Literal["concatenation", "multi_level"] = "multi_level"
    attention_heads: int = 8
    key_grid: int | None = 25
    chag: bool = True

    anchor_cells: float = 8.0
    rpn_samples: int = 256
    rpn_candidates: int = 2000
    num_proposals: int = 1000
    roi_samples: int = 512
    roi_dim: int = 1024
    cascade_ious: tuple[float, ...] = (0.55, 0.65, 0.75)
    giou_weight: float = 1.0
    rank_by_sentence: bool = False

    nms_threshold: float = 0.5
    classes: list[str] | None = None  # the detector's

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        if not getattr(self, "architectures", None):  # AutoModel chooses between the two by this name
            self.architectures = ["FRForObjectDetection" if self.classes else "FRForVisualGrounding"]
        if self.pyramid_dim % 4 or self.pyramid_dim % self.attention_heads:
            raise ValueError(f"pyramid_dim must be a multiple of 4 and of attention_heads, not {self.pyramid_dim}")
