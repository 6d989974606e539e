"""Pictures as files. Ours are signed, so that they are replaced, and not searched, when a command is run again."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from skyground.files import OutputKind, replacing

PICTURE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
PLOT_SIGNATURE = "skyground plot"


def check_picture_name(path: Path) -> None:
    if path.suffix.lower() not in PICTURE_FORMATS:
        raise ValueError(f"{path}: a picture's name must end in {', '.join(PICTURE_FORMATS)}")


def save_picture(picture: Image.Image, path: Path, kind: OutputKind, signature: str = PLOT_SIGNATURE) -> None:
    tags = Image.Exif()
    tags[ExifTags.Base.Software] = signature
    # Given a file, Pillow does not notice that the last piece of a JPEG did not fit on the disk.
    picture.save(content := io.BytesIO(), PICTURE_FORMATS[path.suffix.lower()], exif=tags)
    with replacing(path, kind) as scratch:
        scratch.write_bytes(content.getbuffer())


def open_picture(path: Path) -> Image.Image | None:
    """Only the header is read. None for what cannot be one of our pictures."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about large images and odd tags
            return Image.open(path, formats=list(PICTURE_FORMATS.values()))
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def is_signed(path: Path, signature: str = PLOT_SIGNATURE) -> bool:
    if path.suffix.lower() not in PICTURE_FORMATS or (picture := open_picture(path)) is None:
        return False
    with picture:
        return signature.encode() in picture.info.get("exif", b"")


def _has_our_legend(path: Path) -> bool:
    """Version 0.2.0 did not sign its plots. Their legend is a flat dark band that begins with a yellow square."""
    if (picture := open_picture(path)) is None:
        return False
    with picture:
        if not 640 <= picture.width <= 2400:
            return False
        pixels, brightness = (np.asarray(picture.convert(mode), np.int16) for mode in ("RGB", "L"))
    # JPEG and WebP shift the values, and blur colour more than brightness.
    is_band = np.abs(brightness - 0x18) <= 6
    is_yellow = np.abs(pixels[:, 10:64] - (0xFF, 0xE1, 0x19)).max(2) <= 48
    square_rows = np.flatnonzero((is_yellow.sum(1) >= 6) & is_band[:, :4].all(1))
    return len(square_rows) >= 6 and is_band[square_rows[0] :].mean(1).max() > 0.95


PLOT = OutputKind("a plot of skyground's", lambda path: is_signed(path) or _has_our_legend(path))
