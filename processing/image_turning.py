"""Images that a tag says to turn or mirror, shown as a viewer shows them."""

from dataclasses import replace

import numpy as np
from PIL import Image

from .image_pixels import Bands, PixelSource, Window

Transpose = Image.Transpose
# For each EXIF orientation: Pillow's name, and the same as a swap of the axes followed by a mirror of x and of y.
ORIENTATIONS = {
    2: (Transpose.FLIP_LEFT_RIGHT, False, True, False),
    3: (Transpose.ROTATE_180, False, True, True),
    4: (Transpose.FLIP_TOP_BOTTOM, False, False, True),
    5: (Transpose.TRANSPOSE, True, False, False),
    6: (Transpose.ROTATE_270, True, True, False),
    7: (Transpose.TRANSVERSE, True, True, True),
    8: (Transpose.ROTATE_90, True, False, True),
}


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation in (5, 6, 7, 8) else size


def turned(stored: PixelSource, orientation: int) -> PixelSource:
    return TurnedSource(stored, orientation) if orientation in ORIENTATIONS else stored


class TurnedSource(PixelSource):
    def __init__(self, stored: PixelSource, orientation: int) -> None:
        super().__init__(stored.name, *turned_size((stored.width, stored.height), orientation))
        self.stored, self.stretch, self.notes = stored, stored.stretch, stored.notes
        self.method, is_swapped, *mirrors = ORIENTATIONS[orientation]
        self.is_swapped = is_swapped
        self.steps = [-1 if is_mirrored else 1 for is_mirrored in mirrors]
        unmirror = np.column_stack([np.diag(np.where(mirrors, -1, 1)), np.multiply(mirrors, (self.width, self.height))])
        self.to_stored = unmirror[::-1] if is_swapped else unmirror  # an affine map, 2 × 3
        if place := stored.georeference:  # a world file speaks of the pixels as they are stored
            matrix = np.reshape(place.transform[:6], (2, 3)) @ np.vstack([self.to_stored, [0, 0, 1]])
            self.georeference = replace(place, transform=type(place.transform)(*matrix.flatten().tolist()))

    def read(self, window: Window) -> Image.Image:
        return self.stored.read(self._stored_window(window)).transpose(self.method)

    def read_bands(self, window: Window) -> Bands:
        def turn(values: np.ndarray) -> np.ndarray:
            return (values.swapaxes(0, 1) if self.is_swapped else values)[:: self.steps[1], :: self.steps[0]]

        bands, valid = self.stored.read_bands(self._stored_window(window))
        return turn(bands), None if valid is None else turn(valid)

    def _stored_window(self, window: Window) -> Window:
        corners = np.reshape(window, (2, 2)) @ self.to_stored[:, :2].T + self.to_stored[:, 2]
        left, top, right, bottom = np.sort(corners, 0).flatten().tolist()
        return left, top, right, bottom

    def close(self) -> None:
        self.stored.close()
