"""Patches whose object is known pixel by pixel: a shape, textured like a real object, painted on real ground."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Generator, Tensor

from skyground.data.builder import LabelledSet
from skyground.modeling import LookTargets
from skyground.processing import PATCH_MARGIN, PATCH_SIDE, open_image, read_patches
from skyground.training.ranker.rules import Chance

MOST_IMAGES, PATCHES_FROM_AN_IMAGE = 60, 12  # of each source
FLAT_SHARE = 0.2  # with no texture, as in a drawing or a rendered map
EMPTY_SHARE = 0.04


def collect_patches(sets: Sequence[LabelledSet], seed: int) -> tuple[Tensor, Tensor]:
    """Patches of real objects, and of the ground beside them."""
    rng, objects, grounds = np.random.default_rng(seed), [], []
    for data in sets:
        for row in data.rows.shuffle(seed).take(min(len(data.rows), MOST_IMAGES)):
            if row["boxes"]:
                boxes = rng.choice(np.array(row["boxes"]), PATCHES_FROM_AN_IMAGE)
                shifts = rng.uniform(-2, 2, (len(boxes), 2)) * (boxes[:, 2:] - boxes[:, :2])
                with open_image(row["image"]) as source:
                    shifts = shifts.clip(-boxes[:, :2], [source.width, source.height] - boxes[:, 2:])
                    objects.append(read_patches(source, boxes))
                    grounds.append(read_patches(source, boxes + np.tile(shifts, 2)))
    if not objects:
        raise ValueError("the ranker needs a source with images, to learn what objects look like")
    return torch.from_numpy(np.concatenate(objects)), torch.from_numpy(np.concatenate(grounds))


def paint(objects: Tensor, grounds: Tensor, count: int, generator: Generator) -> tuple[Tensor, LookTargets]:
    """8-bit patches (N, H, W, 3), and what is true of them."""
    chance = Chance(count, generator)

    def sometimes(share: float) -> Tensor:
        return (chance.uniform(0, 1, 1, 1) < share).float()

    def some(patches: Tensor) -> Tensor:
        return patches[torch.randint(len(patches), (count,), generator=generator)] / 255

    def laid_on(picture: Tensor, colour: Tensor, cover: Tensor) -> Tensor:
        return picture.lerp(colour, cover[..., None])

    is_real, is_there = 1 - sometimes(FLAT_SHARE), 1 - sometimes(EMPTY_SHARE)
    shape, texture = Shape(chance), some(objects).mean(-1, keepdim=True)
    texture = (texture - texture.mean((1, 2), keepdim=True)) * chance.uniform(0, 0.7, 1, 1, 1) * is_real[..., None]
    picture = laid_on(_paints(chance), some(grounds), is_real)
    for _ in range(2):  # neighbours, as in a car park
        cover = shape.cover(shape.beside(chance)) * sometimes(0.25) * is_there
        picture = laid_on(picture, _paints(chance), cover)
    shadow = shape.cover(0.25 * chance.normal(2)) * chance.uniform(0.3, 0.85, 1, 1) * sometimes(0.6) * is_real
    picture = laid_on(picture, picture * torch.tensor([0.1, 0.13, 0.2]), shadow * is_there)
    body = shape.cover()
    paints = laid_on(_paints(chance), _paints(chance), shape.part(chance) * sometimes(0.25))
    picture = laid_on(picture, paints * (1 + texture) + 0.3 * texture, body * is_there)
    windows = shape.windows(chance) * body * sometimes(0.5) * is_real * is_there
    picture = laid_on(
        picture, torch.tensor([0.12, 0.15, 0.19]).expand_as(picture), windows * chance.uniform(0.5, 1, 1, 1)
    )
    blurred = (picture + picture.roll(1, 1) + picture.roll(-1, 1) + picture.roll(1, 2) + picture.roll(-1, 2)) / 5
    picture = laid_on(picture, blurred, chance.uniform(0, 1, 1, 1) * is_real)
    picture = (
        picture
        + chance.normal(PATCH_SIDE, PATCH_SIDE, 3) * chance.uniform(0, 0.02, 1, 1, 1) * sometimes(0.7)[..., None]
    )
    seen = is_there[:, 0, 0]
    targets: LookTargets = {
        "bodies": (2 * body - 1).relu() * (1 - windows),
        "roundness": 0.5 + (shape.roundness - 0.5) * seen,
        "slant": shape.slant(body) * seen,
    }
    return (255 * picture.clamp(0, 1)).round().byte(), targets


def _paints(chance: Chance) -> Tensor:
    """(N, 1, 1, 3). Half are nearly gray, as most things are."""
    gray, colour = chance.uniform(0.05, 1, 1, 1, 1), chance.uniform(0, 1, 1, 1, 3)
    return gray.lerp(colour, chance.uniform(-0.7, 1.2, 1, 1, 1).clamp(0.06, 1))


class Shape:
    """An ellipse, a rectangle, or a cross like an airplane's, turned and fitted loosely into each patch's box."""

    def __init__(self, chance: Chance) -> None:
        kinds = chance.uniform(0, 1)
        self.is_round, self.is_cross = kinds < 0.35, kinds > 0.85
        self.roundness = self.is_round + 0.5 * self.is_cross
        self.breadth = chance.factor(0.15, 1.6).clamp(max=1).where(~self.is_cross, 1.0)
        angle = chance.uniform(0, math.pi) * (chance.uniform(0, 1) < 0.65)
        self.cos, self.sin = angle.cos(), angle.sin()
        axes = torch.stack(
            [torch.stack([self.cos, self.sin], 1), torch.stack([self.sin, self.cos], 1) * self.breadth[:, None]]
        ).abs()
        bounds = (
            axes.norm(dim=0).where(self.is_round[:, None], axes.sum(0)).where(~self.is_cross[:, None], axes.amax(0))
        )
        self.bounds = bounds * chance.uniform(0.95, 1.12, 2) * (1 + 0.35 * chance.uniform(0, 1, 1) ** 4)
        steps = torch.linspace(-1, 1, PATCH_SIDE) * (1 + 2 * PATCH_MARGIN) * (1 - 1 / PATCH_SIDE)
        self.grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1) + 0.05 * chance.normal(1, 1, 2)

    def own_axes(self, shift: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Each pixel along and across the shape, from -1 to 1 within it."""
        x, y = ((self.grid if shift is None else self.grid - shift[:, None, None]) * self.bounds[:, None, None]).unbind(
            -1
        )
        cos, sin, breadth = (values[:, None, None] for values in (self.cos, self.sin, self.breadth))
        return x * cos + y * sin, (y * cos - x * sin) / breadth

    def cover(self, shift: Tensor | None = None) -> Tensor:
        along, across = (values.abs() for values in self.own_axes(shift))
        cross = along.maximum(across / 0.17).minimum(across.maximum(along / 0.22))
        depth = along.hypot(across).where(self.is_round[:, None, None], along.maximum(across))
        return (14 * (1 - cross.where(self.is_cross[:, None, None], depth))).sigmoid()

    def beside(self, chance: Chance) -> Tensor:
        distance = chance.uniform(2.15, 2.9) * chance.normal().sign() * self.breadth
        return distance[:, None] * torch.stack([-self.sin, self.cos], 1) / self.bounds

    def part(self, chance: Chance) -> Tensor:
        """Where a second colour lies: at one end, or all around, as on a court."""
        along, across = self.own_axes()
        end, rim = (
            along - chance.uniform(-0.3, 0.5, 1, 1),
            along.abs().maximum(across.abs()) - chance.uniform(0.45, 0.8, 1, 1),
        )
        return (12 * end.where(chance.uniform(0, 1, 1, 1) < 0.5, rim)).sigmoid()

    def windows(self, chance: Chance) -> Tensor:
        along, across = self.own_axes()
        front = (along - chance.uniform(0.15, 0.5, 1, 1)).abs() / chance.uniform(0.08, 0.28, 1, 1)
        rear = (along + chance.uniform(0.4, 0.75, 1, 1)).abs() / chance.uniform(0.03, 0.15, 1, 1)
        return (5 * (1 - front.minimum(rear).maximum(across.abs() / 0.85))).sigmoid()

    def slant(self, body: Tensor) -> Tensor:
        weights = (body / body.sum((1, 2), keepdim=True))[..., None]
        x, y = ((self.grid - (self.grid * weights).sum((1, 2), keepdim=True)) * weights.sqrt()).flatten(1, 2).unbind(-1)
        return torch.cosine_similarity(x, y)
