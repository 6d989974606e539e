"""Synthetic aerial scenes with exact boxes, for the demo and the tests."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

Outline = Sequence[tuple[float, float]]  # within a unit circle
Parts = list[tuple[Outline, str]]
OVERSAMPLING = 3
GROUNDS = {"airplane": "#99958b", "storage tank": "#7d7566", "ship": "#1d3c46", "tennis court": "#46573a"}


class Placed(NamedTuple):
    label: str
    x: float
    y: float
    size: float
    angle: float = 0.0


class DrawnScene(NamedTuple):
    image: Image.Image
    labels: list[str]
    boxes: np.ndarray  # N, 4: corners in pixels


def _mirrored(half: Outline) -> Outline:
    return [*half, *((x, -y) for x, y in reversed(half))]


def _rectangle(left: float, top: float, right: float, bottom: float) -> Outline:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _circle(radius: float) -> Outline:
    return [(radius * math.cos(turn), radius * math.sin(turn)) for turn in np.linspace(0, 2 * math.pi, 48)]


def _airplane() -> Parts:
    wings = _mirrored([(0.28, 0.08), (-0.26, 0.92), (-0.37, 0.92), (-0.13, 0.32), (-0.13, 0.08)])
    tail = _mirrored([(-0.72, 0.04), (-0.93, 0.35), (-1.0, 0.35), (-0.93, 0.03)])
    body = _mirrored([(1.0, 0.01), (0.93, 0.06), (0.78, 0.095), (-0.55, 0.095), (-1.0, 0.015)])
    engines = [(_rectangle(0.08, side - 0.05, 0.32, side + 0.05), "#dcdcde") for side in (-0.33, 0.33)]
    return [*engines, (wings, "#d6d8dc"), (tail, "#dfe0e3"), (body, "#fafafa")]


def _storage_tank() -> Parts:
    return [(_circle(1.0), "#bdbab2"), (_circle(0.94), "#f1efe9"), (_circle(0.05), "#c8c5bd")]


def _ship() -> Parts:
    hull = _mirrored([(1.0, 0.0), (0.88, 0.1), (0.68, 0.17), (-0.9, 0.17), (-1.0, 0.11)])
    hatches = [(_rectangle(left, -0.11, left + 0.2, 0.11), "#a8695a") for left in np.arange(-0.55, 0.6, 0.26)]
    return [(hull, "#7c4238"), *hatches, (_rectangle(-0.86, -0.15, -0.66, 0.15), "#ecebe6")]


def _tennis_court() -> Parts:
    lines = [_rectangle(-0.9, y - 0.009, 0.9, y + 0.009) for y in (-0.42, -0.31, 0.31, 0.42)]
    lines += [
        _rectangle(x - 0.009, -y, x + 0.009, y) for x, y in ((-0.9, 0.42), (0.9, 0.42), (-0.48, 0.31), (0.48, 0.31))
    ]
    lines += [_rectangle(-0.48, -0.009, 0.48, 0.009)]
    surface = [(_rectangle(-1.0, -0.54, 1.0, 0.54), "#9a6052"), (_rectangle(-0.9, -0.42, 0.9, 0.42), "#4d7c68")]
    return [*surface, *((line, "#dfe8e2") for line in lines), (_rectangle(-0.012, -0.46, 0.012, 0.46), "#35433d")]


SHAPES: dict[str, tuple[Callable[[], Parts], float]] = {  # with the length of each one's shadow
    "airplane": (_airplane, 0.05),
    "storage tank": (_storage_tank, 0.11),
    "ship": (_ship, 0.02),
    "tennis court": (_tennis_court, 0.0),
}


def draw_scene(
    size: tuple[int, int],
    objects: Sequence[Placed],
    grounds: Sequence[tuple[tuple[int, int, int, int], str]] = (),
    seed: int = 0,
) -> DrawnScene:
    """`grounds` are coloured rectangles under the objects."""
    canvas = Image.new("RGB", (size[0] * OVERSAMPLING, size[1] * OVERSAMPLING), GROUNDS["storage tank"])
    draw, boxes = ImageDraw.Draw(canvas), []
    for area, colour in grounds:
        draw.rectangle([side * OVERSAMPLING for side in area], colour)
    for label, x, y, length, angle in objects:
        shape, shadow = SHAPES[label]
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]) * length / 2
        parts = [(np.array(outline) @ turn + (x, y), colour) for outline, colour in shape()]
        for points, colour in [(points + shadow * length, "#26282b") for points, _ in parts] + parts:
            draw.polygon((points * OVERSAMPLING).flatten().tolist(), colour)
        points = np.concatenate([points for points, _ in parts])
        boxes.append([*points.min(0), *points.max(0)])
    rng, pixels = np.random.default_rng(seed), np.asarray(canvas.reduce(OVERSAMPLING), np.float32)
    for grain, strength in ((64, 4.0), (12, 2.0), (1, 3.0)):
        noise = rng.normal(0, strength, (size[1] // grain + 1, size[0] // grain + 1)).astype(np.float32)
        pixels = pixels + np.asarray(Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC))[..., None]
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).filter(ImageFilter.GaussianBlur(0.6))
    return DrawnScene(image, [item.label for item in objects], np.array(boxes).reshape(-1, 4))


def demo_scene() -> DrawnScene:
    """An apron, a tank farm, courts and a coast."""
    objects = [
        *(Placed("airplane", *place) for place in ((90, 110, 84, 0.9), (230, 190, 96, 1.2), (380, 105, 76, 2.3))),
        *(Placed("storage tank", x, y, 40) for x in (110, 156, 202) for y in (430, 476)),
        *(Placed("tennis court", x, 470, 72, math.pi / 2) for x in (375, 419)),
        *(Placed("ship", *place) for place in ((640, 150, 110, 1.0), (700, 440, 90, 2.0))),
    ]
    areas = {"airplane": (0, 0, 490, 300), "tennis court": (320, 320, 490, 600), "ship": (510, 0, 800, 600)}
    return draw_scene((800, 600), objects, [(area, GROUNDS[label]) for label, area in areas.items()])
