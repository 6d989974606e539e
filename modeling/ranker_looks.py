"""What an object looks like, from a small patch around its box. A network tells its body from ground and shadow."""

from typing import NamedTuple, TypedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from .ranker_meaning import COLOURS

RIM = 2  # pixels of a patch that lie outside the box, on each side


class Looks(NamedTuple):
    colours: Tensor  # N, colours: the share of the body that may be called so
    lightness: Tensor  # N
    roundness: Tensor  # N: the chance that the outline is round rather than angular
    slant: Tensor  # N: the correlation of x and y in the body; near 1 or -1 for a bar along a diagonal

    @classmethod
    def unpacked(cls, rows: Tensor) -> "Looks":
        return cls(rows[:, : len(COLOURS)], *rows[:, len(COLOURS) :].unbind(1))

    @classmethod
    def unseen(cls, boxes: Tensor) -> "Looks":
        half = boxes.new_full((len(boxes),), 0.5)
        return cls(half[:, None].expand(-1, len(COLOURS)), half, half, half * 0)


class LookTargets(TypedDict):
    bodies: Tensor  # N, H, W: how much of each pixel is the object's paint
    roundness: Tensor
    slant: Tensor


class LookNetwork(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2d(9, width, 3), nn.ReLU(), nn.Conv2d(width, width, 3), nn.ReLU())
        self.coarse = nn.Sequential(
            nn.Conv2d(width, 2 * width, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(32 * width, 4 * width), nn.ReLU()
        )
        self.outline = nn.Linear(4 * width, 2)
        self.context = nn.Linear(4 * width, width)
        self.body = nn.Sequential(nn.Conv2d(width, width, 1), nn.ReLU(), nn.Conv2d(width, 1, 1))
        self.expected_body = nn.Linear(4 * width, 16 * 16)

    def forward(self, patches: Tensor) -> Tensor:
        """From (N, 3, 20, 20) values between 0 and 1, a row for each patch with the fields of `Looks`."""
        body, roundness, slant = self._predict(patches)
        weights = body.sigmoid().square().flatten(1) + 1e-6
        weights = weights / weights.sum(1, keepdim=True)
        pixels = patches[..., RIM:-RIM, RIM:-RIM].float().flatten(2)
        colours = (name_colours(pixels) * weights[:, None]).sum(-1)
        return torch.column_stack([colours, (_luma(pixels) * weights).sum(-1), roundness.sigmoid(), slant])

    def loss(self, patches: Tensor, targets: LookTargets) -> Tensor:
        body, roundness, slant = self._predict(patches)
        outline = functional.binary_cross_entropy_with_logits(roundness, targets["roundness"])
        painted = functional.binary_cross_entropy_with_logits(body, targets["bodies"][:, RIM:-RIM, RIM:-RIM])
        return 3 * painted + outline + 3 * functional.mse_loss(slant, targets["slant"])

    def _predict(self, patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rim = torch.cat([patches[..., 0], patches[..., -1], patches[..., 0, :], patches[..., -1, :]], -1)
        core = patches[..., 7:13, 7:13].flatten(2)
        contrasts = [(patches - part.median(-1).values[..., None, None]).abs().sqrt() for part in (rim, core)]
        fine = self.fine(3 * torch.cat([patches - 0.5, *contrasts], 1).to(self.outline.weight.dtype))
        whole = self.coarse(fine)
        body = self.body(fine + self.context(whole)[..., None, None])[:, 0]
        roundness, slant = self.outline(whole).float().unbind(-1)
        return (body + self.expected_body(whole).view_as(body)).float(), roundness, slant.tanh()


def name_colours(pixels: Tensor) -> Tensor:
    """How well each of `COLOURS` names (N, 3, P) pixels. The names overlap, and allow for the haze of aerial images."""
    red, green, blue = pixels.unbind(1)
    value, lowest, luma = pixels.amax(1), pixels.amin(1), _luma(pixels)
    chroma = value - lowest
    saturation = chroma / value.clamp(min=0.05)
    hue = torch.atan2(3**0.5 * (green - blue), 2 * red - green - blue).rad2deg()

    def above(values: Tensor, limit: float, softness: float = 0.035) -> Tensor:
        return ((values - limit) / softness).sigmoid()

    def hues(first: float, last: float) -> Tensor:
        offset = ((hue - (first + last) / 2 + 180) % 360 - 180).abs()
        return (((last - first) / 2 - offset) / 3.5).sigmoid()

    tint = (
        chroma * (1 + 0.9 * hues(60, 160) - 0.25 * hues(180, 260)) - 0.05 * value
    )  # plants are dull, and haze is blue
    coloured, neutral = above(tint, 0.085, 0.018), 1 - above(tint, 0.11, 0.022)
    names = {
        "red": coloured * hues(-28, 19) * above(saturation, 0.24) * (1 - 0.7 * above(lowest, 0.55)),
        "orange": coloured * hues(15, 42) * above(saturation, 0.4) * above(value, 0.55),
        "yellow": coloured * hues(41, 70) * above(saturation, 0.28) * above(value, 0.5),
        "green": coloured * hues(64, 172),
        "cyan": coloured * hues(165, 200),
        "blue": coloured * hues(184, 256),
        "purple": coloured * hues(256, 322),
        "pink": coloured * hues(-55, 10) * above(luma, 0.52),
        "brown": coloured * hues(10, 48) * (1 - above(value, 0.66)),
        "beige": above(chroma, 0.08, 0.018) * hues(20, 60) * above(value, 0.55) * (1 - above(saturation, 0.42)),
        "black": neutral * (1 - above(value, 0.36)),
        "gray": neutral * above(value, 0.28) * (1 - above(luma, 0.75)),
        "silver": neutral * above(luma, 0.5) * (1 - above(luma, 0.87)),
        "white": neutral * above(luma, 0.69, 0.045),
        "dark": 1 - above(luma, 0.36, 0.06),
        "light": above(luma, 0.6, 0.06),
    }
    return torch.stack([names[name] for name in COLOURS], 1)


def _luma(pixels: Tensor) -> Tensor:
    red, green, blue = pixels.unbind(1)
    return 0.3 * red + 0.59 * green + 0.11 * blue
