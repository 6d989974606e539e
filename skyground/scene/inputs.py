"""From the files, folders and URLs that a user names to the images to search."""

import os
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from skyground.console import notice
from skyground.data.folders import IMAGE_ENDINGS, files_in
from skyground.processing import is_url, public_name
from skyground.scene.picture_files import is_signed
from skyground.sharing import is_main_process

Inputs = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
EDGE_SHARE = 0.02  # of a file's side, which a mosaic may lack through rounding or warping


def list_inputs(inputs: Inputs) -> list[str]:
    """Each image once, by the path that was given. A folder stands for the images directly in it."""
    images: dict[str, str] = {}  # by their real paths
    for name in map(str, [inputs] if isinstance(inputs, str | os.PathLike) else inputs):
        for image in _images_in(name) if not is_url(name) and Path(name).is_dir() else [name]:
            images.setdefault(image if is_url(image) else os.path.realpath(image), image)
    if not images:
        raise ValueError("no images were given")
    if not any(is_url(image) or Path(image).exists() for image in images):
        raise FileNotFoundError(f"{public_name(next(iter(images.values())))}: no such file")
    for mosaic in [path for path in images if path.lower().endswith(".vrt") and not is_url(path)]:
        parts = _parts_of(mosaic, images) if mosaic in images and len(images) > 1 else []
        for part in parts:
            del images[part]
        if parts and is_main_process():
            notice(f"{images[mosaic]}: holds {len(parts):,} of the other inputs, which are not searched again")
    return list(images.values())


def by_public_name(images: Sequence[str]) -> dict[str, str]:
    """Each input by its name in the rows. URLs that differ only in their queries end in their place, as `#2`."""
    names = [public_name(image) if is_url(image) else image for image in images]
    uses = Counter(names)
    return {
        name if uses[name] == 1 else f"{name}#{number}": image
        for number, (name, image) in enumerate(zip(names, images, strict=True), 1)
    }


def _images_in(folder: str) -> list[str]:
    paths = [path for path in files_in(Path(folder), IMAGE_ENDINGS) if not is_signed(path)]
    if not paths:
        raise FileNotFoundError(f"{folder}: has no images ({', '.join(sorted(IMAGE_ENDINGS))})")
    return [os.path.join(folder, path.name) for path in paths]  # noqa: PTH118 (keeps the folder as it was typed)


def _parts_of(mosaic: str, candidates: Collection[str]) -> list[str]:
    """The candidates that a VRT reads whole, directly or through other VRTs. One that it only crops is no part."""
    import rasterio
    from rasterio.warp import transform_bounds

    def is_covered(path: str) -> bool:
        with rasterio.open(path) as part:
            if not (part.crs and whole.crs):
                return part.width <= whole.width and part.height <= whole.height
            left, bottom, right, top = transform_bounds(part.crs, whole.crs, *part.bounds)
        x_range, y_range = sorted(whole.bounds[0::2]), sorted(whole.bounds[1::2])
        return _is_within((left, right), x_range) and _is_within((bottom, top), y_range)

    # A file that cannot be opened is reported when it is searched.
    with suppress(OSError, ValueError), warnings.catch_warnings(action="ignore"), rasterio.open(mosaic) as whole:
        sources, unopened = {mosaic}, [mosaic]
        while unopened:
            with rasterio.open(unopened.pop()) as vrt:
                found = set(map(os.path.realpath, vrt.files)) - sources
            sources |= found
            unopened += [path for path in found if path.lower().endswith(".vrt") and Path(path).is_file()]
        return [path for path in sources - {mosaic} if path in candidates and is_covered(path)]
    return []


def _is_within(ends: Sequence[float], limits: Sequence[float]) -> bool:
    margin = EDGE_SHARE * abs(ends[1] - ends[0])
    return limits[0] - margin <= min(ends) and max(ends) <= limits[1] + margin
