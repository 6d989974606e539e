"""Dividing a split into `fit` and `holdout`, for datasets with no validation split."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path

import datasets
import numpy as np

from skyground.data.checks import Checker, exif_orientation
from skyground.data.folders import place_of
from skyground.data.listing import ImageLabels, Listing
from skyground.files import replacing
from skyground.processing import image_size

HOLDOUT_EVERY = 10
# What Roboflow, augmenting scripts and file managers add to the name of a copy.
COPY_ENDING = re.compile(
    r"((_(jpe?g|png|tiff?|bmp|webp))?\.rf\.\w+|[-_](aug(mented)?([-_]?\d+)?|[hv]?flip(ped)?|rot(90|180|270))"
    r"|( -)? copy( ?\(?\d+\)?)?)+$",
    re.IGNORECASE,
)
STRIP_SHARES = (0.1, 0.3)  # of a lone scene's boxes, the least and the most to hold out


def take_part(listing: Listing, part: str) -> Listing:
    """Every tenth of the sorted images is held out, with its copies; of fewer than six, the last."""
    originals = {sample: _original_of(sample.image) for sample in listing.samples}
    ordered = list(dict.fromkeys(originals[sample] for sample in sorted(originals, key=lambda sample: sample.image)))
    if len(ordered) == 1:
        return _take_strip(listing, part)
    held_out = set(ordered[HOLDOUT_EVERY // 2 :: HOLDOUT_EVERY] or ordered[-1:])
    samples = [sample for sample in listing.samples if (originals[sample] in held_out) == (part == "holdout")]
    return replace(listing, samples=samples)


def _original_of(image: Path) -> tuple[str, ...]:
    return *place_of(image), COPY_ENDING.sub("", image.stem)


def _take_strip(listing: Listing, part: str) -> Listing:
    """A lone scene is cut in two, so that the parts share no ground."""
    sample = listing.samples[0]
    refusal = f"{sample.image}: is the split's only picture, and cannot be divided into fit and holdout"
    # Expressions speak of the whole picture, and GDAL does not turn a photo by its tag.
    if listing.has_texts or len(listing.samples) > 1 or exif_orientation(sample.image) != 1:
        raise ValueError(f"{refusal}; label another image, or leave out validation")
    labels = listing.read(sample)
    checker = Checker(sample, labels, listing)
    objects = checker.checked() or []
    size = image_size(sample.image)
    cut = _choose_cut(np.reshape([item.box for item in objects if not item.wrong], (-1, 4)))
    if cut is None:
        raise ValueError(f"{refusal}, as no straight line parts its boxes; label more, or leave out validation")
    axis, position = cut
    window = [0, 0, *size]
    window[axis if part == "holdout" else axis + 2] = position
    origin, kept = np.tile(window[:2], 2), []
    for item in objects:
        inside = np.clip(item.box, origin, np.tile(window[2:], 2))
        if (inside[2:] > inside[:2]).all():
            is_cut = item.box[axis] < position < item.box[axis + 2]
            kept.append(item._replace(box=(inside - origin).tolist(), difficult=item.difficult or is_cut))
    strip = _write_window(sample.image, window, part)
    whole = Listing.parsed({strip: ImageLabels(kept, gsd=labels.gsd, remarks=checker.remarks)})
    remarks = [remark._replace(image=None) for remark in listing.remarks]
    return replace(listing, samples=whole.samples, read=whole.read, content=whole.content, remarks=remarks)


def _choose_cut(boxes: np.ndarray) -> tuple[int, int] | None:
    """The axis and position that cross the fewest boxes, of those that leave a fair share beyond them."""
    choices = []
    for axis in (0, 1):
        starts, ends = np.sort(boxes[:, axis]), np.sort(boxes[:, axis + 2])
        edges = np.sort([*starts, *ends])
        positions = np.unique(((edges[1:] + edges[:-1]) / 2).round())
        before = np.searchsorted(ends, positions, "right")
        beyond = len(boxes) - np.searchsorted(starts, positions)
        for position, fitted, held in zip(positions.tolist(), before.tolist(), beyond.tolist(), strict=True):
            if fitted and held:
                share = held / len(boxes)
                unfairness = max(STRIP_SHARES[0] - share, share - STRIP_SHARES[1], 0)
                crossed = len(boxes) - fitted - held
                choices.append((unfairness, crossed, abs(share - sum(STRIP_SHARES) / 2), axis, int(position)))
    return min(choices)[-2:] if choices else None


def _write_window(image: Path, window: list[int], part: str) -> Path:
    """A VRT in the cache: it holds no pixels, and opens wherever an image does."""
    import rasterio.shutil

    left, top, right, bottom = window
    state = image.stat()
    key = hashlib.sha256(ascii((str(image), state.st_size, state.st_mtime_ns, window)).encode()).hexdigest()[:32]
    path = Path(datasets.config.HF_DATASETS_CACHE) / "skyground_images" / key / f"{image.stem}-{part}.vrt"
    if not path.exists():
        whole = path.with_name("whole.vrt")  # the image's own name may hold a `?`, which would end the address below
        with replacing(whole) as scratch:
            rasterio.shutil.copy(image, scratch, "VRT")
        with replacing(path) as scratch:
            rasterio.shutil.copy(f"vrt://{whole}?srcwin={left},{top},{right - left},{bottom - top}", scratch, "VRT")
    return path
