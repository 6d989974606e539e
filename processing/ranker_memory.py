"""What is kept of the last image, so that a further sentence about it needs neither the detector nor its file."""

import os
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from .image_locations import is_url, sidecars
from .image_opening import open_image
from .image_pixels import PixelSource
from .pipeline_notices import SkygroundWarning
from .ranker_candidates import Pool

try:
    from xxhash import xxh3_128 as fast_hash
except ImportError:  # users of the Hub may lack it
    from hashlib import sha256 as fast_hash  # type: ignore[assignment]

MOST_BYTES_HASHED = 1 << 25  # of a file. A larger one takes longer to write than any clock's tick


class Search(NamedTuple):
    """One run of the detector."""

    pool: Pool
    notices: list[SkygroundWarning]


@dataclass
class Recollection:
    """Of one image, as it was."""

    key: tuple[Any, ...]
    frame: dict[str, Tensor] = field(default_factory=dict)
    searches: dict[Hashable, Search] = field(default_factory=dict)
    looks: dict[bytes, np.ndarray] = field(default_factory=dict)  # by a box's bytes


@dataclass
class OpenFile:
    source: PixelSource
    request: tuple[str, dict[str, Any]]  # the path, and how to read it
    parts: list[Path]  # the other files that it draws on
    stamps: list[Any]


class ImageMemory:
    def __init__(self) -> None:
        self.file: OpenFile | None = None
        self.last: Recollection | None = None

    def open(self, image: Any, reading: dict[str, Any]) -> Any:
        """The same source again for a local file that has not changed. Any other image stays as it is."""
        if not isinstance(image, str | os.PathLike) or is_url(name := os.fspath(image)):
            return image
        try:
            own, file = _stamps([Path(name), *sidecars(Path(name)), *sidecars(Path(name).resolve())]), self.file
            if not (file and file.request == (name, reading) and file.stamps == own + _stamps(file.parts)):
                self.file = None
                source = open_image(image, **reading)
                if (parts := _parts_of(source)) is None:
                    return source
                self.file = file = OpenFile(source, (name, dict(reading)), parts, own + _stamps(parts))
        except (OSError, ValueError):  # the pipeline opens it too, and reports that in this image's place
            return image
        file.source.region = None
        return file.source

    def recall(self, source: PixelSource) -> Recollection:
        """Pixels in memory are known by their content, since a caller may paint over them."""
        is_file = self.file is not None and source is self.file.source
        pixels = getattr(source, "array", None)
        identity = source if is_file or pixels is None else _digest(source, pixels)
        key, last = (identity, source.georeference, source.region), self.last
        if last is None or last.key != key:
            self.last = last = Recollection(key)
        return last


def _digest(source: Any, pixels: np.ndarray) -> tuple[Any, ...]:
    masks = [] if source.valid is None else [source.valid]
    hashes = [fast_hash(np.ascontiguousarray(array).data).digest() for array in (pixels, *masks)]
    return pixels.shape, pixels.dtype, hashes, repr(source.stretch)


def _stamps(paths: list[Path]) -> list[Any]:
    stamps = []
    for path in paths:
        status = path.stat()
        is_small = path is paths[0] and path.is_file() and status.st_size <= MOST_BYTES_HASHED
        content = fast_hash(path.read_bytes()).digest() if is_small else None
        stamps.append((path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, content))
    return stamps


def _parts_of(source: Any) -> list[Path] | None:
    """Such as a VRT's tiles. None if a change in them could go unseen."""
    file = getattr(getattr(source, "stored", source), "file", None)
    parts = [Path(name) for name in file.dataset.files[1:]] if file else []
    return parts if all(part.is_file() and part.suffix.lower() != ".vrt" for part in parts) else None
