"""What pipelines and processors need of the classes in modeling/, which they cannot import."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")
Features = object  # what one of a model's methods returns and another takes back


class ModelConfig(Protocol):
    threshold: float
    nms_threshold: float
    trained_labels: dict[str, list[str]] | None
    kinds: dict[str, list[str]] | None
    class_thresholds: dict[str, float] | None
    full_score_size: float
    class_nms_thresholds: dict[str, float] | None


class NamingConfig(ModelConfig, Protocol):
    naming_model: str | None
    naming_revision: str | None
    naming_threshold: float


class DetectorConfig(ModelConfig, Protocol):
    max_text_len: int


class FixedClassConfig(ModelConfig, Protocol):
    classes: list[str]


class DetectorOutput(Protocol):
    label_logits: Tensor  # B, Q, L
    pred_boxes: Tensor  # B, Q, 4: centre and size, as fractions of the image
    input_ids: Tensor
    label_ids: Tensor


class GrounderOutput(Protocol):
    scores: Tensor  # E, P: best first
    pred_boxes: Tensor  # E, P, 4
    feature_maps: list[Tensor]
    objectness_maps: list[Tensor]


class FastPath(Protocol):
    def run(
        self, fast: Callable[..., Result], plain: Callable[..., Result], *arguments: object, case: Hashable = None
    ) -> Result:
        """`fast`, once it has agreed with `plain` on this case and unless fast paths are off. Otherwise `plain`."""


class Model(Protocol):
    device: torch.device

    def encode_images(self, pixel_values: Tensor) -> Features: ...
    def expect_passes(self, count: int) -> None: ...
    def drop_graphs(self) -> None: ...
    def fast_paths_are_on(self) -> bool: ...
    def fast_path(self, name: str, agree: Callable[[Any, Any], bool] = ...) -> FastPath: ...


class Detector(Model, Protocol):
    config: DetectorConfig
    text_encoder: Callable[..., Features]

    def __call__(
        self,
        pixel_values: Tensor,
        input_ids: Tensor,
        *,
        image_features: Features,
        text_features: Features,
        with_lessons: bool,
    ) -> DetectorOutput: ...
    def detect(self, image: Features, text: Features) -> DetectorOutput: ...


class FixedClassDetector(Model, Protocol):
    config: FixedClassConfig

    def __call__(self, pixel_values: Tensor) -> DetectorOutput: ...


class Grounder(Model, Protocol):
    config: ModelConfig

    def __call__(
        self,
        pixel_values: Tensor,
        input_ids: Tensor,
        attention_mask: Tensor,
        image_ids: Tensor,
        *,
        output_heat_maps: bool,
        image_features: Features,
    ) -> GrounderOutput: ...
