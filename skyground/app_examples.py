"""The web page's examples. They are drawn here, so they show no real place and need no one's permission."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skyground.data.synthetic import GROUNDS, Placed, demo_scene, draw_scene

PORT_SIZE = (1500, 1000)


class Example(NamedTuple):
    title: str
    path: Path
    preview: Path
    text: str
    is_sentence: bool = False


def write_examples(folder: Path) -> list[Example]:
    import rasterio

    airfield, port, preview = (folder / name for name in ("airfield.png", "port.tif", "port.jpg"))
    demo_scene().image.save(airfield)
    picture = draw_scene(PORT_SIZE, _port_objects(), [((700, 0, *PORT_SIZE), GROUNDS["ship"])]).image
    picture.reduce(4).save(preview)
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(1, 0, 170_000, 0, -1, 5000)}  # in the open sea
    with rasterio.open(port, "w", "GTiff", *PORT_SIZE, 3, dtype="uint8", **place) as raster:
        raster.write(np.moveaxis(np.asarray(picture), -1, 0))
    return [
        Example("Count", airfield, airfield, "airplane, storage tank, ship, tennis court"),
        Example("GeoTIFF", port, preview, "ship, storage tank"),
        Example("Describe", airfield, airfield, "the leftmost airplane", is_sentence=True),
    ]


def _port_objects() -> list[Placed]:
    rng = np.random.default_rng(0)
    tanks = [
        Placed("storage tank", x + dx, y + dy, 42)
        for x, y in ((130, 140), (400, 420), (160, 720))
        for dx in (0, 52, 104)
        for dy in (0, 52)
    ]
    ships = [
        Placed(
            "ship", x + rng.uniform(-50, 50), y + rng.uniform(-50, 50), rng.uniform(80, 130), rng.uniform(0, math.pi)
        )
        for x in (850, 1100, 1350)
        for y in (140, 380, 620, 860)
    ]
    return tanks + ships
