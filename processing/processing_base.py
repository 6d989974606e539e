"""What both processors share."""

from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_convert
from transformers import ProcessorMixin


class SkygroundProcessor(ProcessorMixin):
    """Holds one of transformers' image processors and the text encoder's tokenizer."""

    pipeline_class: type  # importing it makes `save_pretrained` store the pipeline's code too

    def __init__(self, image_processor: Any, tokenizer: Any) -> None:
        super().__init__(image_processor, tokenizer)

    def normalize(self, pixels: Tensor) -> Tensor:
        """The model's input for 8-bit images (B, H, W, 3) that already have their final size."""
        settings = self.image_processor
        mean, std = (torch.tensor(values).expand(3) for values in (settings.image_mean, settings.image_std))
        # Whole rows, as three values at a time would not be vectorised.
        terms = torch.stack([settings.rescale_factor / std, -mean / std]).repeat(1, pixels.shape[2])
        factors, shifts = terms.to(pixels.device, non_blocking=pixels.is_cuda)
        return shifts.addcmul(pixels.flatten(2), factors).unflatten(2, (-1, 3)).permute(0, 3, 1, 2)


def pixel_corners(pred_boxes: Tensor, size: Any) -> Tensor:
    """The models' boxes as corners inside an image of (height, width)."""
    corners = box_convert(pred_boxes.detach().float(), "cxcywh", "xyxy").clamp(0, 1)
    return corners * corners.new_tensor([float(size[1]), float(size[0])] * 2)


def best_labels(label_logits: Tensor) -> tuple[Tensor, Tensor]:
    """Each query's score, and its label's place in the prompt."""
    logits, places = label_logits.detach().max(-1)
    return logits.sigmoid(), places
