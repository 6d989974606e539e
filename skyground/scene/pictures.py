"""Overview pictures: the image, its boxes and a legend; and the grounding paper's heat maps."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from skyground.processing import PixelSource, Row, areas, intersections
from skyground.scene.areas import outline_of
from skyground.scene.findings import Findings
from skyground.scene.rows import pixel_boxes
from skyground.text import printable, shortened

SMALLEST_SIDE, LARGEST_SIDE = 640, 2400
COLOURS = ("#ffe119", "#00e5ff", "#ff4fd8", "#5cff5c", "#ff8c1a", "#ffffff", "#ff5252", "#82aaff", "#c8a2ff", "#b5f5d0")
PAPER = "#181818"
NOTE_COLOUR = "#c0c0c0"
MOST_CAPTIONS, MOST_LEGEND_LINES, MOST_NOTE_LINES = 40, 20, 12
OUTWARD = np.array([-1, -1, 1, 1])
TINY_SIDE = 16  # a smaller box gets a thinner line
SPACING, DASH = 4, 6  # between the outlines of boxes that coincide; of a doubtful box's line


def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf", size)


def _whole(source: PixelSource, longest_side: int) -> Image.Image:
    scale = longest_side / max(source.width, source.height)
    size = (max(round(source.width * scale), 1), max(round(source.height * scale), 1))
    return source.read_resized((0, 0, source.width, source.height), size).convert("RGB")


def draw_overview(source: PixelSource, findings: Findings) -> Image.Image:
    """`findings` holds this image alone."""
    view = _whole(source, min(max(source.width, source.height, SMALLEST_SIDE), LARGEST_SIDE))
    counts, doubts = findings.counts(), findings.doubts()
    listed = sorted(counts, key=lambda label: not counts[label])
    colours = {label: COLOURS[index % len(COLOURS)] for index, label in enumerate(listed)}
    line, width = max(max(view.size) // 50, 20), max(view.width, SMALLEST_SIDE)
    scale = np.divide(view.size, (source.width, source.height))
    boxes = pixel_boxes(findings.rows) * np.tile(scale, 2)
    for ring in outline.rings() if (outline := outline_of(source)) else ():
        for colour, thickness in (("black", 4), ("white", 2)):
            ImageDraw.Draw(view).line((ring * scale).flatten().tolist(), colour, thickness)
    _draw_boxes(view, boxes, findings.rows, [colours[row[findings.key]] for row in findings.rows], line * 11 // 20)

    legend = []
    for label in listed[:MOST_LEGEND_LINES]:
        count = f": {counts[label]:,}" if findings.key == "label" else ""
        doubt = f"  ({doubts[label]})" if label in doubts else ""
        legend.append((f"■ {printable(label)[:120]}{count}{doubt}", colours[label]))
    font = _font(line * 3 // 4)
    columns = int((width - line) / font.getlength("n"))
    notes = [part for note in findings.notes for part in textwrap.wrap(printable(note), columns)]
    lines = [(part, colour) for text, colour in legend for part in textwrap.wrap(text, columns)]
    lines += [(part, NOTE_COLOUR) for part in shortened(notes, MOST_NOTE_LINES)]
    picture = Image.new("RGB", (width, view.height + line * len(lines) + line // 2), PAPER)
    picture.paste(view)
    draw = ImageDraw.Draw(picture)
    for index, (text, colour) in enumerate(lines):
        draw.text((line // 2, view.height + line // 4 + index * line), text, colour, font)
    return picture


def _draw_boxes(view: Image.Image, boxes: np.ndarray, rows: Sequence[Row], colours: list[str], font_size: int) -> None:
    """A black edge shows each box on any background. Doubtful ones are dashed."""
    draw, outlines = ImageDraw.Draw(view), _set_apart(boxes, colours, view.size).tolist()
    widths = [1 if max(right - left, bottom - top) < TINY_SIDE else 2 for left, top, right, bottom in outlines]
    for (left, top, right, bottom), width in zip(outlines, widths, strict=True):  # first, so that they hide no colour
        draw.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline="black", width=2 * width)
    for row, outline, colour, width in reversed(list(zip(rows, outlines, colours, widths, strict=True))):
        for piece in _dashes(outline, width) if "doubt" in row else [outline]:
            draw.rectangle(piece, outline=colour, width=width)
    if len(rows) > MOST_CAPTIONS:
        return
    font, taken = _font(font_size), np.zeros((0, 4))
    for row, (left, top, _, _), colour in zip(rows, outlines, colours, strict=True):
        text = f"{row['score']:.2f}" + ("?" if "doubt" in row else "")
        length = font.getlength(text) + SPACING
        left, bottom = max(min(left, view.width - length), 0), max(top - 3, font_size)
        place = np.array([left, bottom - font_size, left + length, bottom])
        while areas(intersections(taken, place)).any():
            place += (length, 0, length, 0) if place[2] + length <= view.width else (0, font_size, 0, font_size)
        taken = np.vstack([taken, place])
        draw.text((place[0], place[3]), text, colour, font, "lb", stroke_width=2, stroke_fill="black")


def _set_apart(boxes: np.ndarray, colours: list[str], size: tuple[int, int]) -> np.ndarray:
    """Outlines inside the picture. One that would coincide with an earlier one of another colour is drawn around it."""
    limits = np.tile(size, 2) - 1
    outlines = (boxes.round().astype(int) + OUTWARD).clip(0, limits)
    for index, outline in enumerate(outlines[:MOST_CAPTIONS]):
        rivals = outlines[:index][[colour != colours[index] for colour in colours[:index]]]
        # A box that fills the picture has room only on its inside.
        is_large = (outline[2:] - outline[:2] > limits[:2] / 2).all()
        step = SPACING * (-OUTWARD if is_large else OUTWARD)
        for _ in rivals:
            moved = (outline + step).clip(0, limits)
            if (np.abs(rivals - outline).max(1) < SPACING).any() and (moved[:2] <= moved[2:]).all():
                outline[:] = moved
    return outlines


def _dashes(outline: list[int], width: int) -> list[list[int]]:
    left, top, right, bottom = outline
    dashes = []
    for start in range(left, right + 1, 2 * DASH):
        dashes += [[start, y, min(start + DASH, right), y + width - 1] for y in (top, bottom - width + 1)]
    for start in range(top, bottom + 1, 2 * DASH):
        dashes += [[x, start, x + width - 1, min(start + DASH, bottom)] for x in (left, right - width + 1)]
    return dashes


def draw_heat_maps(overview: Image.Image, source: PixelSource, answers: Sequence[Row]) -> Image.Image:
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
