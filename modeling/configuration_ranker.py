"""The configuration of the ranker, which grounds a sentence by choosing among a detector's boxes."""

from typing import Any

from transformers import AutoConfig, BertConfig, PreTrainedConfig


class BoxRankerConfig(PreTrainedConfig):
    """docs/grounding.md lists the fields."""

    model_type = "box-ranker"
    sub_configs = {"text_config": AutoConfig}
    # The classes and the imagery that it knows are those of the detector that it is used with.
    backbone_config = trained_labels = kinds = ground_resolutions = None

    text_config: Any = None
    external_text_encoder: str | None = None
    pointer_dim: int = 96
    condition_dim: int = 96
    patch_dim: int = 24
    threshold: float = 0.5

    def __post_init__(self, **kwargs: Any) -> None:
        if not isinstance(self.text_config, PreTrainedConfig):
            self.text_config = AutoConfig.for_model(**{"model_type": "bert", **(self.text_config or {})})
        if not isinstance(self.text_config, BertConfig):
            raise ValueError(f"the ranker's text encoder must be a BERT, not {self.text_config.model_type}")
        super().__post_init__(**kwargs)

    @classmethod
    def settings(cls) -> dict[str, Any]:
        """The name and type of each of our own fields."""
        return dict(cls.__annotations__)
