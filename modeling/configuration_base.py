"""The settings that both families share. docs/architecture.md lists every field."""

from typing import Any, Literal, get_args, get_origin

from transformers import AutoConfig, PreTrainedConfig


class SkygroundConfig(PreTrainedConfig):
    sub_configs = {"backbone_config": AutoConfig, "text_config": AutoConfig}

    backbone_config: Any = None
    timm_backbone: str | None = None
    frozen_stages: int = 0
    frozen_stem: bool = False
    stage_attention: Literal["mslka", "cbam", "ema"] = "mslka"
    attention_stages: int = 0
    feature_strides: tuple[int, ...] = (8, 16, 32, 64)

    text_config: Any = None
    external_text_encoder: str | None = None

    tile_size: int = 800
    tile_overlap: int = 160
    small_object_size: float = 0.0
    full_score_size: float = 0.0
    threshold: float = 0.3
    nms_threshold: float = 0.7
    trained_labels: dict[str, list[str]] | None = None
    kinds: dict[str, list[str]] | None = None
    class_nms_thresholds: dict[str, float] | None = None
    class_thresholds: dict[str, float] | None = None
    ground_resolutions: tuple[float, float] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        if self.timm_backbone is None:
            self.backbone_config = _sub_config(self.backbone_config, "swin")
        self.text_config = _sub_config(self.text_config, "bert")
        self._check()
        super().__post_init__(**kwargs)

    @classmethod
    def settings(cls) -> dict[str, Any]:
        """The name and type of each of our own fields."""
        ours = cls.__mro__[: cls.__mro__.index(PreTrainedConfig)]
        return {name: kind for base in reversed(ours) for name, kind in base.__annotations__.items()}

    def _check(self) -> None:
        for name, kind in self.settings().items():
            if get_origin(kind) is Literal and getattr(self, name) not in get_args(kind):
                raise ValueError(f"{name} must be one of {get_args(kind)}, not {getattr(self, name)!r}")
        for name in ("attention_stages", "frozen_stages"):
            if not 0 <= getattr(self, name) <= 4:
                raise ValueError(f"{name} must be from 0 to 4, not {getattr(self, name)}")
        strides = list(self.feature_strides)
        if 32 not in strides or strides[0] < 4 or strides != [strides[0] << level for level in range(len(strides))]:
            raise ValueError(f"feature_strides must double from 4, 8, 16 or 32 and include 32, not {strides}")
        if not 0 <= self.tile_overlap <= self.tile_size // 2:
            raise ValueError(f"tile_overlap must be from 0 to half of tile_size, not {self.tile_overlap}")


def _sub_config(config: PreTrainedConfig | dict[str, Any] | None, default_type: str) -> PreTrainedConfig:
    if isinstance(config, PreTrainedConfig):
        return config
    return AutoConfig.for_model(**{"model_type": default_type, **(config or {})})
