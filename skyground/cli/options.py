"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Precision(StrEnum):
    FLOAT32 = "float32"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"


class LabelFormat(StrEnum):
    COCO = "coco"
    YOLO = "yolo"


Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Files, folders or URLs.")]
Model = Annotated[str, Option(help="A bundled name, a folder or a Hub id.")]
OptionalModel = Annotated[str | None, Option(help="A bundled name, a folder or a Hub id. By default the bundled one.")]
Out = Annotated[Path | None, Option(help="A .json, .csv, .geojson, .gpkg or .html file. Without it, JSON is printed.")]
Format = Annotated[
    LabelFormat | None, Option(help="Write labels to correct and train on. --out is then a folder, or a COCO .json.")
]
Plot = Annotated[Path | None, Option(help="Also draw the boxes, to a .png or .jpg file.")]
Area = Annotated[
    str | None,
    Option(help="Search only here: a vector file, or west,south,east,north in degrees. Each polygon is counted."),
]
Mosaic = Annotated[
    bool | None,
    Option(
        "--mosaic/--no-mosaic",
        help="Join all files that touch, or none. By default, pictures of different dates stay apart.",
        show_default=False,
    ),
]
Resume = Annotated[bool, Option(help="Keep finished work, and go on from it after an interruption.")]
Bands = Annotated[str | None, Option(help="The red, green and blue bands, such as 5,3,2, or one grey band.")]
Stretch = Annotated[str | None, Option(help="What becomes black and white: 0,2047 or 2%,98%.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda:1. By default the fastest.")]
Dtype = Annotated[Precision | None, Option(help="By default half precision on a GPU, and the stored one elsewhere.")]
Dataset = Annotated[
    str, Option(help="nwpu, dior, dota, dior-rsvg(-c), opt-rsvg, coco, voc, yolo, vector, expressions or a Hub id.")
]
Root = Annotated[Path, Option(help="The dataset's folder.")]
Split = Annotated[str, Option(help="A split's name, `all`, or a file that lists its images.")]
Seed = Annotated[int, Option(min=0)]


def band_numbers(bands: str | None) -> list[int] | None:
    parts = (bands or "").replace(",", " ").split()
    if bands is not None and not (parts and all(part.isdecimal() for part in parts)):
        raise ValueError(f"--bands takes numbers such as 5,3,2, not {bands!r}")
    return [int(part) for part in parts] or None
