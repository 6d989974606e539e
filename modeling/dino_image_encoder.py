"""RS-DINO's visual branch (section 3.2.2): pixels to one sequence of tokens from several scales."""

import math
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .common_backbones import StagedEncoder
from .configuration_rs_dino import RSDinoConfig


class ImageFeatures(NamedTuple):
    tokens: Tensor  # B, N, D: each level in turn, row by row
    shapes: tuple[tuple[int, int], ...]  # each level's height and width, in cells
    size: tuple[int, int]  # the input's height and width, in pixels

    def from_level(self, first: int) -> "ImageFeatures":
        start = sum(height * width for height, width in self.shapes[:first])
        return ImageFeatures(self.tokens[:, start:], self.shapes[first:], self.size)

    def level(self, index: int) -> Tensor:
        tokens, (height, width) = self.from_level(index).tokens, self.shapes[index]
        return tokens[:, : height * width].unflatten(1, (height, width)).permute(0, 3, 1, 2)  # B, D, H, W


class ImageEncoder(StagedEncoder):
    def __init__(self, config: RSDinoConfig) -> None:
        super().__init__(config)
        width, channels = config.d_model, self.channels
        convolutions = [nn.Conv2d(count, width, 1) for count in channels]
        for extra in range(len(config.feature_strides) - len(channels)):
            convolutions.append(nn.Conv2d(width if extra else channels[-1], width, 3, stride=2, padding=1))
        # A group norm makes every cell depend on all of its tile; a batch norm does not.
        norm = nn.BatchNorm2d if config.projection_norm == "batch" else partial(nn.GroupNorm, math.gcd(32, width))
        self.projections = nn.ModuleList(nn.Sequential(convolution, norm(width)) for convolution in convolutions)

    def forward(self, pixels: Tensor) -> ImageFeatures:
        stages = self.backbone(pixels, self.refiners)
        levels = [project(stage) for project, stage in zip(self.projections, stages, strict=False)]
        coarsest = stages[-1]
        for project in self.projections[len(stages) :]:  # each further level halves the one before
            coarsest = project(coarsest)
            levels.append(coarsest)
        tokens = torch.cat([level.flatten(2).transpose(1, 2) for level in levels], 1)  # B, N, D
        shapes = tuple((level.shape[2], level.shape[3]) for level in levels)
        return ImageFeatures(tokens, shapes, (pixels.shape[2], pixels.shape[3]))
