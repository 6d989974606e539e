"""The grounding family's visual features (Eq. 1 and 4). They never see the text."""

from torch import Tensor, nn
from torch.nn import functional

from .common_backbones import StagedEncoder
from .configuration_fr import FRGroundingConfig
from .fr_maps import per_position


class PyramidEncoder(StagedEncoder):
    """A backbone and its feature pyramid, finest level first.

    Each position is normalised, as Eq. 11 normalises it later: a detector's heads then still fit after the fusion.
    """

    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__(config)
        width = config.pyramid_dim
        self.level_count = len(config.feature_strides)
        self.laterals = nn.ModuleList(nn.Conv2d(channels, width, 1) for channels in self.channels)
        self.smoothers = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in self.channels)
        self.norm = nn.LayerNorm(width, elementwise_affine=False)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        stages = self.backbone(pixels, self.refiners)
        merged = [lateral(stage) for lateral, stage in zip(self.laterals, stages, strict=True)]
        for level in reversed(range(len(merged) - 1)):
            merged[level] = merged[level] + functional.interpolate(merged[level + 1], merged[level].shape[2:])
        levels = [smooth(level) for smooth, level in zip(self.smoothers, merged, strict=True)]
        while len(levels) < self.level_count:
            levels.append(functional.avg_pool2d(levels[-1], 2, ceil_mode=True))
        return [per_position(self.norm, level) for level in levels]
