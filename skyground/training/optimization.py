"""The optimizer, its schedule, and the running average of the weights."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from skyground.modeling import TEXT_ENCODER_PREFIX
from skyground.training.recipe import Optimization

FINAL_RATE = 0.02


def make_optimizer(model: nn.Module, settings: Optimization) -> torch.optim.AdamW:
    rates = {
        "image_encoder.backbone.": settings.backbone_learning_rate,
        TEXT_ENCODER_PREFIX: settings.text_learning_rate,
        "": settings.learning_rate,
    }
    groups: dict[tuple[float, bool], list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            rate = next(rate for prefix, rate in rates.items() if name.startswith(prefix))
            groups.setdefault((rate, parameter.ndim > 1), []).append(parameter)
    return torch.optim.AdamW(
        [
            {"params": parameters, "peak_lr": rate, "weight_decay": settings.weight_decay * decays}
            for (rate, decays), parameters in groups.items()
        ],
        fused=True,
    )


def rate_factor(step: int, progress: float, settings: Optimization) -> float:
    """A warm-up, then either tenfold drops or a plateau and a cosine. `progress` runs from 0 to 1."""
    warmup = min((step + 1) / (settings.warmup_steps + 1), 1.0)
    if settings.drops is not None:
        return warmup * 0.1 ** sum(progress >= drop for drop in settings.drops)
    decay = max(progress - settings.decay_from, 0) / (1 - settings.decay_from)
    return warmup * (FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * decay)) / 2)


class WeightAverage:
    """An exponential moving average of the trained parameters and the normalisation statistics."""

    def __init__(self, model: nn.Module, decay: float) -> None:
        self.decay = decay
        self.live = {name: tensor.detach() for name, tensor in model.named_parameters() if tensor.requires_grad}
        self.live |= {name: tensor for name, tensor in model.named_buffers() if tensor.is_floating_point()}
        self.values = {name: tensor.clone() for name, tensor in self.live.items()}

    def update(self, step: int) -> None:
        decay = min(self.decay, step / (step + 10))
        torch._foreach_lerp_(list(self.values.values()), list(self.live.values()), 1 - decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside this block the model holds the averages."""
        trained = [tensor.clone() for tensor in self.live.values()]
        torch._foreach_copy_(list(self.live.values()), list(self.values.values()))
        try:
            yield
        finally:
            torch._foreach_copy_(list(self.live.values()), trained)
