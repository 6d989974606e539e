"""Where tokens and queries are.

Inside the model a box is (centre x, centre y, width, height) as fractions of the input, in float32.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .common_bilinear import level_layout
from .common_boxes import MAX_LOG_SCALE
from .common_constants import cell_indices, constant, extent_of
from .common_layers import sine_encoding
from .configuration_rs_dino import RSDinoConfig
from .dino_image_encoder import ImageFeatures

ANCHOR_CELLS = 4
POSITION_PERIOD = 512


Shapes = tuple[tuple[int, int], ...]


class TokenGrid(NamedTuple):
    centres: Tensor  # N, 2
    levels: Tensor  # N
    cells: Tensor  # N, 2: the centres in whole half-cells of the finest level, for exact sorting
    far_corners: Tensor  # N, 2
    extents: Tensor  # levels, 2: width and height, in cells
    references: Tensor  # 1, N, levels, 4: each token's reference point, for deformable attention
    layout: Tensor  # levels, 3

    def references_of(self, boxes: Tensor, points: int) -> Tensor:
        """A query samples from its box's centre, and an offset of `points` reaches the box's edge."""
        centres, sizes = boxes[:, :, None].chunk(2, -1)
        return torch.cat([centres * self.extents - 0.5, sizes * self.extents / (2 * points)], -1)


@constant
def token_grid(shapes: Shapes, device: torch.device) -> TokenGrid:
    indices = torch.cat([cell_indices(shape) for shape in shapes])
    levels = torch.cat([torch.full((height * width,), level) for level, (height, width) in enumerate(shapes)])
    extents = torch.tensor(shapes, dtype=torch.float32).flip(-1)
    centres, far_corners = (indices + 0.5) / extents[levels], (indices + 1.0) / extents[levels]
    cells = (2 * indices + 1) * 2 ** levels[:, None]
    references = functional.pad(centres[None, :, None] * extents - 0.5, (0, 2), value=1.0)
    fields = (centres, levels, cells, far_corners, extents, references, level_layout(shapes, device))
    return TokenGrid(*(field.to(device) for field in fields))


@constant
def _token_positions(shapes: Shapes, width: int, temperature: float, device: torch.device) -> Tensor:
    return sine_encoding(token_grid(shapes, device).far_corners.flip(-1), width // 2, temperature)


class Geometry:
    """Grounding DINO's: anchors, positions and box deltas are all fractions of the input, whatever its size."""

    def __init__(self, config: RSDinoConfig, image: ImageFeatures) -> None:
        self.config, self.shapes, self.size = config, image.shapes, image.size
        self.grid = token_grid(image.shapes, image.tokens.device)

    def token_positions(self) -> Tensor | float:
        temperature = self.config.positional_embedding_temperature
        return _token_positions(self.shapes, self.config.d_model, temperature, self.grid.levels.device)

    def anchors(self) -> tuple[Tensor, Tensor]:
        """Each token's first box, and whether the token may propose one."""
        sizes = (0.05 * 2.0**self.grid.levels)[:, None].expand(-1, 2)
        anchors = torch.cat([self.grid.centres, sizes], -1)
        return anchors, ((anchors > 0.01) & (anchors < 0.99)).all(-1, keepdim=True)

    def box_positions(self, boxes: Tensor) -> Tensor:
        return sine_encoding(torch.cat([boxes[..., :2].flip(-1), boxes[..., 2:]], -1), self.config.d_model // 2)

    def refine(self, boxes: Tensor, deltas: Tensor) -> Tensor:
        return (boxes.logit(1e-5) + deltas.float()).sigmoid()


class PixelGeometry(Geometry):
    """Nothing depends on the input's size, so a model trained on small crops runs on large tiles."""

    def __init__(self, config: RSDinoConfig, image: ImageFeatures, training: bool) -> None:
        super().__init__(config, image)
        self.periods = extent_of(image.size, image.tokens.device) / POSITION_PERIOD
        self.origin = self.periods.new_zeros(len(image.tokens), 1, 4)
        if training:  # a crop stands for any part of a tile
            self.origin[..., :2].uniform_(-0.25, 1.0)

    def token_positions(self) -> Tensor | float:
        return 0.0

    def anchors(self) -> tuple[Tensor, Tensor]:
        anchors = torch.cat([self.grid.centres, ANCHOR_CELLS / self.grid.extents[self.grid.levels]], -1)
        return anchors, torch.ones_like(anchors[:, :1], dtype=torch.bool)

    def box_positions(self, boxes: Tensor) -> Tensor:
        return super().box_positions(boxes * self.periods + self.origin)

    def refine(self, boxes: Tensor, deltas: Tensor) -> Tensor:
        centres, sizes = boxes.chunk(2, -1)
        shifts, log_scales = deltas.float().chunk(2, -1)
        log_scales = log_scales.clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE)
        return torch.cat([centres + 0.5 * shifts * sizes, sizes * log_scales.exp()], -1)


def make_geometry(config: RSDinoConfig, image: ImageFeatures, training: bool) -> Geometry:
    return PixelGeometry(config, image, training) if config.geometry == "pixel" else Geometry(config, image)
