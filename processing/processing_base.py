"""What both processors share."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_convert
from transformers import AutoConfig, BaseImageProcessor, PreTrainedTokenizerBase, ProcessorMixin

from .pipeline_protocols import ModelConfig

LOADING_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "subfolder", "trust_remote_code")


class SkygroundProcessor(ProcessorMixin):
    """Holds one of transformers' image processors and the text encoder's tokenizer."""

    pipeline_class: type  # importing it makes `save_pretrained` store the pipeline's code too
    model_type: str

    def __init__(self, image_processor: BaseImageProcessor, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(image_processor, tokenizer)

    @cached_property
    def model_config(self) -> ModelConfig:
        """The source of post-processing's defaults: the config.json beside a loaded processor, or else a new config."""
        return AutoConfig.for_model(self.model_type)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | Path, *args: Any, **kwargs: Any) -> Any:
        loaded = super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        options = {"trust_remote_code": False, **{key: kwargs[key] for key in LOADING_OPTIONS if key in kwargs}}
        with suppress(OSError, ValueError):  # a processor may have been saved alone
            processor = loaded[0] if isinstance(loaded, tuple) else loaded
            processor.model_config = AutoConfig.from_pretrained(pretrained_model_name_or_path, **options)
        return loaded

    def normalize(self, pixels: Tensor) -> Tensor:
        """The model's input for 8-bit images (B, H, W, 3) that already have their final size."""
        settings = self.image_processor
        mean, std = (torch.tensor(values).expand(3) for values in (settings.image_mean, settings.image_std))
        # Whole rows, as three values at a time would not be vectorised.
        terms = torch.stack([settings.rescale_factor / std, -mean / std]).repeat(1, pixels.shape[2])
        factors, shifts = terms.to(pixels.device, non_blocking=pixels.is_cuda)
        return shifts.addcmul(pixels.flatten(2), factors).unflatten(2, (-1, 3)).permute(0, 3, 1, 2)


def pixel_corners(pred_boxes: Tensor, size: Sequence[float] | Tensor) -> Tensor:
    """The models' boxes as corners inside an image of (height, width)."""
    corners = box_convert(pred_boxes.detach().float(), "cxcywh", "xyxy").clamp(0, 1)
    return corners * corners.new_tensor([float(size[1]), float(size[0])] * 2)
