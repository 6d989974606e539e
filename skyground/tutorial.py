"""`python -m skyground.tutorial FOLDER` draws the survey that docs/tutorial.md works on."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio
import typer
from PIL import Image, ImageDraw

from skyground.data.synthetic import Placed, draw_scene
from skyground.files import NEW_FOLDER, check_output, replacing
from skyground.processing import WGS84, Georeference

TILE_SIDE, CELL, SIDE = 300, 87, 600
PLACE = Georeference(rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000), "EPSG:32633")
DISTRICTS = {"West": (0, 0, 290, 490), "East": (290, 0, SIDE, 490)}
EXAMPLE_COUNT = 10


def draw_survey() -> tuple[Image.Image, np.ndarray]:
    """Airplanes and landing pads, some of them across the joins of the tiles. Returns the pads' boxes too."""
    rng = np.random.default_rng(0)
    centres = rng.permutation(np.mgrid[40:SIDE:CELL, 40:SIDE:CELL].reshape(2, -1).T).astype(float)
    centres += rng.uniform(-10, 10, centres.shape)
    airplanes, pads = centres[:14], centres[14:36]
    image = draw_scene((SIDE, SIDE), [Placed("airplane", x, y, 64, angle=x) for x, y in airplanes]).image
    halves = rng.uniform(14, 18, (len(pads), 1))
    boxes, draw = np.hstack([pads - halves, pads + halves]).round(), ImageDraw.Draw(image)
    for (x, y), box in zip(pads.tolist(), boxes.tolist(), strict=True):
        draw.rectangle(box, "#7a3b30", "#d9d2b0", 2)
        draw.line([(x - 5, y - 7), (x - 5, y + 7), (x - 5, y), (x + 5, y), (x + 5, y - 7), (x + 5, y + 7)], "white", 2)
    return image, boxes


def write_layer(path: Path, boxes: np.ndarray, fields: Sequence[dict[str, str]]) -> None:
    features = [
        {"type": "Feature", "properties": own, "geometry": {"type": "Polygon", "coordinates": [[ring[0], *ring[::-1]]]}}
        for ring, own in zip(PLACE.corners(boxes, WGS84).tolist(), fields, strict=True)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")


def write_survey(folder: Path) -> None:
    """Four adjoining tiles, two districts, and boxes on some of the landing pads."""
    check_output(folder, kind=NEW_FOLDER)
    image, pads = draw_survey()
    with replacing(folder, NEW_FOLDER) as scratch:
        (scratch / "tiles").mkdir(parents=True)
        for left, top in np.mgrid[0:SIDE:TILE_SIDE, 0:SIDE:TILE_SIDE].reshape(2, -1).T.tolist():
            place = PLACE.transform * rasterio.Affine.translation(left, top)
            path = scratch / "tiles" / f"{left}-{top}.tif"
            with rasterio.open(path, "w", "GTiff", TILE_SIDE, TILE_SIDE, 3, PLACE.crs, place, "uint8") as tile:
                tile.write(np.moveaxis(np.asarray(image.crop((left, top, left + TILE_SIDE, top + TILE_SIDE))), -1, 0))
        write_layer(
            scratch / "districts.geojson", np.array([*DISTRICTS.values()]), [{"name": own} for own in DISTRICTS]
        )
        write_layer(scratch / "examples.geojson", pads[:EXAMPLE_COUNT], [{"label": "landing pad"}] * EXAMPLE_COUNT)


if __name__ == "__main__":
    try:
        typer.run(write_survey)
    except OSError as error:
        raise SystemExit(f"error: {error}") from None
