"""A top-down neck, our addition: the finest levels skip the enhancer and get its result by convolution.

Those levels hold most of the tokens, so this is where a CPU saves the most, as in RT-DETR (Zhao et al., 2024).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .configuration_rs_dino import RSDinoConfig
from .dino_image_encoder import ImageFeatures


class TopDownBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
        )

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        merged = fine + functional.interpolate(coarse.to(fine.dtype), fine.shape[2:])
        return merged + self.convolutions(merged)


class TopDownNeck(nn.Module):
    def __init__(self, config: RSDinoConfig) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(TopDownBlock(config.d_model) for _ in range(config.neck_levels))

    def forward(self, image: ImageFeatures, enhanced: ImageFeatures) -> ImageFeatures:
        """All of the image's levels, of which `enhanced` holds the coarser ones."""
        if not self.blocks:
            return enhanced
        features, tokens = enhanced.level(0), [enhanced.tokens]
        for level in reversed(range(len(self.blocks))):
            features = self.blocks[level](image.level(level), features)
            tokens.insert(0, features.flatten(2).transpose(1, 2))  # B, H * W, D
        return image._replace(tokens=torch.cat([part.to(features.dtype) for part in tokens], 1))
