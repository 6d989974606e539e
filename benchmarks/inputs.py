"""Labels, photos, scenes and a dataset to time the work on."""

from pathlib import Path

import numpy as np
from PIL import Image

from skyground.data.synthetic import demo_scene
from skyground.data.vocabulary import other_things

SENTENCE = "the large airplane on the upper left of the apron"


def labels(count: int) -> list[str]:
    return ["airplane", "storage tank", "ship", *other_things()][:count]


def picture(side: int) -> Image.Image:
    """The demo's scene, repeated."""
    pattern = np.asarray(demo_scene().image)
    return Image.fromarray(np.tile(pattern, (side // 600 + 1, side // 800 + 1, 1))[:side, :side])


def write_photo(folder: Path, side: int) -> Path:
    picture(side).save(path := folder / f"{side}.jpg", quality=90)
    return path


def write_scene(folder: Path, side: int) -> Path:
    """A tiled, compressed GeoTIFF at 0.5 m a pixel."""
    import rasterio

    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 5e5, 0, -0.5, 5e6)}
    path, form = folder / f"{side}.tif", {"dtype": "uint8", "tiled": True, "compress": "deflate"}
    with rasterio.open(path, "w", "GTiff", side, side, 3, **place, **form) as raster:
        raster.write(np.moveaxis(np.asarray(picture(side)), -1, 0))
    return path


def write_dataset(folder: Path, count: int) -> Path:
    """Copies of the demo's scene, in DOTA's layout."""
    scene, root = demo_scene(), folder / f"dataset-{count}"
    lines = [
        f"{left} {top} {right} {top} {right} {bottom} {left} {bottom} {label.replace(' ', '-')} 0\n"
        for label, (left, top, right, bottom) in zip(scene.labels, scene.boxes, strict=True)
    ]
    for name in ("images", "labelTxt"):
        (root / name).mkdir(parents=True)
    for number in range(count):
        scene.image.save(root / "images" / f"{number}.jpg", quality=90)
        (root / "labelTxt" / f"{number}.txt").write_text("".join(lines))
    return root
