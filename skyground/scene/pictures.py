"""Overview pictures: the image, its boxes and a legend; and the grounding paper's heat maps."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from skyground.console import printable
from skyground.processing import PixelSource
from skyground.scene.rows import pixel_boxes

SMALLEST_SIDE, LARGEST_SIDE = 640, 2400
COLOURS = ("#ffe119", "#00e5ff", "#ff4fd8", "#5cff5c", "#ff8c1a", "#ffffff", "#ff5252", "#82aaff", "#c8a2ff", "#b5f5d0")
PAPER = "#181818"
MOST_CAPTIONS, MOST_LEGEND_LINES = 40, 20


def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf", size)


def _whole(source: PixelSource, longest_side: int) -> Image.Image:
    scale = longest_side / max(source.width, source.height)
    size = (max(round(source.width * scale), 1), max(round(source.height * scale), 1))
    return source.read_resized((0, 0, source.width, source.height), size).convert("RGB")


def draw_overview(source: PixelSource, rows: Sequence[dict[str, Any]], labels: Sequence[str], key: str) -> Image.Image:
    view = _whole(source, min(max(source.width, source.height, SMALLEST_SIDE), LARGEST_SIDE))
    counts = Counter(row[key] for row in rows)
    listed = sorted(dict.fromkeys(labels), key=lambda label: not counts[label])
    colours = {label: COLOURS[index % len(COLOURS)] for index, label in enumerate(listed)}
    line = max(max(view.size) // 50, 20)
    legend = listed[:MOST_LEGEND_LINES]
    picture = Image.new("RGB", (max(view.width, SMALLEST_SIDE), view.height + line * len(legend) + line // 2), PAPER)
    picture.paste(view)
    draw, small = ImageDraw.Draw(picture), _font(line * 11 // 20)
    boxes = pixel_boxes(rows) * np.tile(np.divide(view.size, (source.width, source.height)), 2)
    for row, (left, top, right, bottom) in reversed(list(zip(rows, boxes.tolist(), strict=True))):
        colour, is_tiny = colours[row[key]], max(right - left, bottom - top) < 16
        draw.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline=colour, width=1 if is_tiny else 2)
        if len(rows) <= MOST_CAPTIONS:
            corner = (left, max(top - 2, small.size))
            draw.text(corner, f"{row['score']:.2f}", colour, small, "lb", stroke_width=2, stroke_fill="black")
    for index, label in enumerate(legend):
        text = f"■ {printable(label)[:120]}" + (f": {counts[label]:,}" if key == "label" else "")
        draw.text((line // 2, view.height + line // 4 + index * line), text, colours[label], _font(line * 3 // 4))
    return picture


def draw_heat_maps(overview: Image.Image, source: PixelSource, answers: Sequence[dict[str, Any]]) -> Image.Image:
    """Below the overview, two rows for each sentence, as in the paper's Figures 8-10: one column for each level."""
    panel = _whole(source, overview.width // len(answers[0]["feature_maps"]))
    titles = {"feature_maps": "after fusion", "objectness_maps": "after the RPN"}
    line = 22
    picture = Image.new("RGB", (overview.width, overview.height + 2 * len(answers) * (panel.height + line)), PAPER)
    picture.paste(overview)
    draw, top = ImageDraw.Draw(picture), overview.height
    for answer in answers:
        for name, title in titles.items():
            draw.text((4, top + 3), f"{title}: {printable(answer['text'])[:120]}", "white", _font(14))
            low, high = min(map(np.min, answer[name])), max(map(np.max, answer[name]))
            for column, level in enumerate(answer[name]):
                colours = matplotlib.colormaps["turbo"]((level - low) / max(high - low, 1e-9), bytes=True)[..., :3]
                heat = Image.fromarray(colours).resize(panel.size, Image.Resampling.BILINEAR)
                corner = (column * panel.width, top + line)
                picture.paste(Image.blend(panel, heat, 0.55), corner)
                draw.text(corner, f" {level.shape[1]}×{level.shape[0]}", "white", _font(12))
            top += panel.height + line
    return picture
