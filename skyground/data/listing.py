"""What every layout's reader hands to the builder. Boxes are (xmin, ymin, xmax, ymax) in pixels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self


class LabelledBox(NamedTuple):
    label: str
    box: Sequence[float]
    difficult: bool = False
    text: str = ""  # in grounding sets
    kind: str = ""
    point: bool = False  # the label is a point, and the box only a nominal square around it
    crowd: bool = False  # one box around many objects
    wrong: bool = False  # marked as not being what its label says


class Remark(NamedTuple):
    """Something that was left out, mended or assumed in reading one file."""

    what: str  # a clause with a gap for the number and its unit, such as "left out {} with no area"
    file: Path
    unit: str = "image"
    number: int = 1
    image: Path | None = None  # the one that it is about
    is_left_out: bool = False  # that image has no row


@dataclass
class ImageLabels:
    """What the label files say of one image."""

    objects: list[LabelledBox] = field(default_factory=list)
    size: tuple[float, float] | None = None  # the width and height that the boxes were drawn at
    gsd: float | None = None  # metres a pixel
    source: Path | None = None  # the file to name, where one file labels many images
    remarks: list[Remark] = field(default_factory=list)
    real_size: tuple[int, int] | None = None  # if the reader had to open the image anyway


class Sample(NamedTuple):
    image: Path
    label_file: Path | None


@dataclass
class Listing:
    """One split. Nothing is parsed until `read` is called, so a cached split costs only the listing."""

    samples: Sequence[Sample]
    read: Callable[[Sample], ImageLabels]
    classes: Sequence[str] = ()  # those that the dataset declares, even if this split has none of one
    remarks: Sequence[Remark] = ()
    content: str = ""  # what the rows depend on, besides the files in `samples`
    has_texts: bool = False
    has_negatives: bool = False
    clips_boxes: bool = True
    is_benchmark: bool = False  # its boxes stay as published, so that scores compare with others'

    @classmethod
    def parsed(cls, labels: Mapping[Path, ImageLabels], classes: Sequence[str] = ()) -> Self:
        """For formats that have to be read whole to be listed."""
        samples = [Sample(image, None) for image in labels]
        return cls(samples, lambda sample: labels[sample.image], classes, content=repr(labels))
