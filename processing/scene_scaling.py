"""The size at which a detector sees an image."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from .image_pixels import PixelSource

MAX_ENLARGEMENT = 4.0
NEARLY_SQUARE = 1.05  # up to this ratio of a pixel's sides, resampling would only blur it
NEARLY_UPRIGHT = 15  # degrees


class InputSize(NamedTuple):
    """The size that a Grounding DINO's processor gives every image."""

    shortest_edge: int
    longest_edge: int

    @classmethod
    def of(cls, image_processor: Any) -> Self | None:
        edges = [image_processor.size.get(name) for name in cls._fields]
        return cls(*edges) if image_processor.do_resize and all(edges) else None

    def scale_for(self, size: Sequence[float]) -> float:
        return min(self.shortest_edge / min(size), self.longest_edge / max(size))


def square_size(source: PixelSource) -> tuple[float, float]:
    """A source's width and height in pixels that are square on the ground, and as coarse as its own coarser side."""
    pixel = source.georeference and source.georeference.pixel(source.width, source.height)
    if pixel and pixel.skew > NEARLY_UPRIGHT:
        source.note(f"its grid is skewed by {pixel.skew:.0f}° on the ground, which distorts objects; warp it to UTM")
    if not pixel or 1 / NEARLY_SQUARE <= pixel.width / pixel.height <= NEARLY_SQUARE:
        return source.width, source.height
    source.note(f"pixels of {pixel.width:.3g} × {pixel.height:.3g} m, made square")
    side = max(pixel.width, pixel.height)
    return source.width * pixel.width / side, source.height * pixel.height / side


def choose_scale(
    source: PixelSource,
    trained_resolutions: Sequence[float] | None,
    input_size: InputSize | None = None,
    usual_scale: float = 1.0,
) -> float:
    """The factor that brings a scene into the model's range of metres a pixel, or a small image to its input size."""
    if source.georeference is None or trained_resolutions is None:
        return max(input_size.scale_for(square_size(source)), 1.0) if input_size else usual_scale
    resolution = source.georeference.resolution(source.width, source.height)
    finest, coarsest = trained_resolutions
    scale = resolution / min(max(resolution, finest), coarsest)
    known = f"the model knows {finest:.3g} to {coarsest:.3g} m"
    if scale > MAX_ENLARGEMENT:
        source.note(f"{resolution:.3g} m a pixel is too coarse to trust, as {known}; searched at its own size")
        return 1.0
    if scale != 1:
        source.note(f"{resolution:.3g} m a pixel, resampled by {scale:.3g} as {known}")
    return scale
