"""What refines each backbone stage: MSLKA, or the two modules that the paper compares it with.

Each maps (B, C, H, W) to the same shape and starts as the identity, so a pretrained backbone is undisturbed.
"""

import math

import torch
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from .common_layers import Learned


class DepthwiseConv(nn.Conv2d):
    """A size-keeping depth-wise convolution."""

    def __init__(self, channels: int, kernel: int, dilation: int = 1) -> None:
        super().__init__(channels, channels, kernel, padding=kernel // 2 * dilation, dilation=dilation, groups=channels)

    def forward(self, features: Tensor) -> Tensor:
        is_learning = self.weight.requires_grad and torch.is_grad_enabled()
        if not (is_learning and self.dilation[0] > 1 and features.is_cpu and torch.is_autocast_enabled("cpu")):
            return super().forward(features)
        # On a CPU with native bfloat16, PyTorch's gradient for dilated weights is wrong in that precision.
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.to(self.weight.dtype)).to(torch.get_autocast_dtype("cpu"))


class GatedLargeKernel(nn.Module):
    """One scale of MSLKA (RS-DINO's Eq. 1-2): a factorised large kernel times a local gate."""

    def __init__(self, channels: int, kernel: int, dilation: int) -> None:
        super().__init__()
        self.local = DepthwiseConv(channels, kernel)
        self.dilated = DepthwiseConv(channels, kernel + 2, dilation)
        self.pointwise = nn.Conv2d(channels, channels, 1)
        self.gate = DepthwiseConv(channels, kernel)

    def forward(self, features: Tensor) -> Tensor:
        features = features.contiguous(memory_format=torch.channels_last)
        large_kernel_attention = self.pointwise(self.dilated(self.local(features)))  # Eq. 1
        return large_kernel_attention * self.gate(features)  # Eq. 2


class MSLKA(GradientCheckpointingLayer):
    """Multi-scale large-kernel attention (section 3.2.2)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.group_sizes = [(channels + group) // 3 for group in range(3)]
        self.norm = nn.LayerNorm(channels)
        self.expand = nn.Linear(channels, 2 * channels)
        self.scales = nn.ModuleList(
            GatedLargeKernel(size, kernel, dilation)
            for size, (kernel, dilation) in zip(self.group_sizes, [(3, 2), (5, 3), (7, 4)], strict=True)
        )
        self.project = nn.Linear(channels, channels)
        self.gain = Learned(channels)

    def forward(self, features: Tensor) -> Tensor:
        features = features.permute(0, 2, 3, 1)  # B, H, W, C
        *groups, value = self.expand(self.norm(features)).split([*self.group_sizes, features.shape[-1]], -1)
        maps = [
            scale(group.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            for scale, group in zip(self.scales, groups, strict=True)
        ]
        update = self.project(torch.cat(maps, -1) * value)
        return features.addcmul(update, self.gain.weight).permute(0, 3, 1, 2)  # features + gain * update


class CBAM(nn.Module):
    """Channel attention, then spatial attention (Woo et al., 2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 16, 8)
        self.channel = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels))
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)
        self.gain = Learned(channels, 1, 1)

    def forward(self, features: Tensor) -> Tensor:
        channel_logits = self.channel(features.mean((2, 3))) + self.channel(features.amax((2, 3)))
        attended = features * channel_logits.sigmoid()[..., None, None]
        attended = attended * self.spatial(torch.stack([attended.mean(1), attended.amax(1)], 1)).sigmoid()
        return features + self.gain.weight * attended


class EMA(nn.Module):
    """Efficient multi-scale attention (Ouyang et al., 2023): a 1×1 and a 3×3 branch weigh each other's maps."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.group_width = width = channels // math.gcd(channels, 8)
        self.strips = nn.Conv2d(width, width, 1)
        self.norm = nn.GroupNorm(width, width)
        self.local = nn.Conv2d(width, width, 3, padding=1)
        self.gain = Learned(channels, 1, 1)

    def forward(self, features: Tensor) -> Tensor:
        groups = features.reshape(-1, self.group_width, *features.shape[2:])  # B * groups, C / groups, H, W
        rows, columns = (self.strips(groups.mean(axis, keepdim=True)).sigmoid() for axis in (3, 2))
        coarse = self.norm(groups * rows * columns)
        fine = self.local(groups)
        logits = sum(
            torch.einsum("gc,gchw->ghw", weigher.mean((2, 3)).softmax(1), weighed)
            for weigher, weighed in ((coarse, fine), (fine, coarse))
        )
        attended = groups * torch.as_tensor(logits).sigmoid()[:, None]
        return features + self.gain.weight * attended.reshape(features.shape)


STAGE_ATTENTION: dict[str, type[nn.Module]] = {"mslka": MSLKA, "cbam": CBAM, "ema": EMA}
