"""The optimizer, its schedule, and the running average of the weights."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from skyground.modeling import TEXT_ENCODER_PREFIX
from skyground.training.recipe import OneCycle, Optimization

FINAL_RATE = 0.02


def make_optimizer(model: nn.Module, settings: Optimization) -> torch.optim.AdamW:
    rates = {
        "image_encoder.backbone.": settings.backbone_learning_rate,
        **dict.fromkeys((TEXT_ENCODER_PREFIX, "text_encoder.tuned."), settings.text_learning_rate),
        **dict.fromkeys(("rpn.", "roi_heads.stages."), settings.head_learning_rate),
        "": settings.learning_rate,
    }
    groups: dict[tuple[float, bool], list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            rate = next(rate for prefix, rate in rates.items() if name.startswith(prefix) and rate is not None)
            groups.setdefault((rate, parameter.ndim > 1), []).append(parameter)
    return torch.optim.AdamW(
        [
            {"params": parameters, "peak_lr": rate, "weight_decay": settings.weight_decay * decays}
            for (rate, decays), parameters in groups.items()
        ],
        betas=(0.9, settings.beta2),
        fused=True,
    )


def follow_schedule(optimizer: torch.optim.Optimizer, step: int, progress: float, settings: Optimization) -> None:
    """`progress` runs from 0 to 1."""
    factor, momentum = (
        _one_cycle(progress, settings.one_cycle) if settings.one_cycle else (_rate(step, progress, settings), 0.9)
    )
    for group in optimizer.param_groups:
        group["lr"], group["betas"] = group["peak_lr"] * factor, (momentum, settings.beta2)


def _one_cycle(progress: float, cycle: OneCycle) -> tuple[float, float]:
    """The rate rises for 30% of the cycle and falls for the rest, while the momentum goes from 0.9 to 0.8 and back."""
    phase = progress / cycle.length
    if phase >= 1:
        return cycle.final_rate, 0.9
    height = (1 - math.cos(math.pi * min(phase / 0.3, (1 - phase) / 0.7))) / 2
    return cycle.lowest_rate + (1 - cycle.lowest_rate) * height, 0.9 - 0.1 * height


def _rate(step: int, progress: float, settings: Optimization) -> float:
    """A warm-up, then either tenfold drops or a plateau and a cosine."""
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
