"""Parsers for label files. Boxes are (xmin, ymin, xmax, ymax) in pixels."""

import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from skyground.processing import spoken

NWPU_CLASSES = (
    "airplane",
    "ship",
    "storage tank",
    "baseball diamond",
    "tennis court",
    "basketball court",
    "ground track field",
    "harbor",
    "bridge",
    "vehicle",
)
_files_read: ContextVar[list[Path] | None] = ContextVar("files_read", default=None)


class LabelledBox(NamedTuple):
    label: str
    box: Sequence[float]
    difficult: bool = False
    text: str = ""  # in grounding sets
    kind: str = ""
    point: bool = False  # the label is a point, and the box only a nominal square around it
    crowd: bool = False  # one box around many objects


@contextmanager
def blaming(place: str | Path) -> Iterator[None]:
    """Put a file's name, and perhaps a line, before whatever is wrong with its content."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"{place}: is not UTF-8 text; save it as UTF-8") from error
    except KeyError as error:
        raise ValueError(f"{place}: {error} is missing or unknown") from error
    except (ValueError, TypeError, ElementTree.ParseError) as error:
        raise ValueError(f"{place}: {error}") from error


@contextmanager
def noting_reads() -> Iterator[list[Path]]:
    """Collects the files that `read_bytes` and `read_text` open, so that no reader can forget to report one."""
    files: list[Path] = []
    token = _files_read.set(files)
    try:
        yield files
    finally:
        _files_read.reset(token)


def read_bytes(path: Path) -> bytes:
    if (files := _files_read.get()) is not None:
        files.append(path)
    return path.read_bytes()


def read_text(path: Path) -> str:
    with blaming(path):
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig").read()


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def numbers(fields: Iterable[str | float]) -> list[float]:
    values = [float(field) for field in fields]
    if not all(map(math.isfinite, values)):
        raise ValueError("a coordinate is not a finite number")
    return values


def class_name(name: object) -> str:
    if not isinstance(name, str | int) or not spoken(str(name)):
        raise ValueError(f"a class needs a name, and one is {name!r}")
    return str(name)


def parse_nwpu(path: Path) -> list[LabelledBox]:
    def parse(line: str) -> LabelledBox:
        found = re.fullmatch(r"\(([^,]+),([^,]+)\),\(([^,]+),([^,]+)\),([^,]+),?", "".join(line.split()))
        if not found:
            raise ValueError(f"expected (x1,y1),(x2,y2),class but found {line[:80]!r}")
        *box, number = numbers(found.groups())
        return LabelledBox(_numbered_class(NWPU_CLASSES, number, first=1), box)

    return _parse_lines(path, parse)


def parse_dota(path: Path) -> list[LabelledBox]:
    def parse(line: str) -> LabelledBox | None:
        if re.match(r"(imagesource|gsd|acquisition dates?)\s*:", line, re.IGNORECASE):
            return None
        fields = line.split()
        if len(fields) < 9:
            raise ValueError(f"expected eight coordinates and a class but found {line[:80]!r}")
        words, flag = (fields[8:-1], fields[-1]) if len(fields) > 9 and fields[-1].isdigit() else (fields[8:], "0")
        return LabelledBox(" ".join(words), _bounds(numbers(fields[:8])), int(flag) > 0)

    return _parse_lines(path, parse)


def dota_gsd(path: Path) -> float | None:
    found = re.search(r"^\s*gsd\s*:(.*)", read_text(path), re.IGNORECASE | re.MULTILINE)
    return stated_gsd(found[1]) if found else None


def stated_gsd(value: str | float | None) -> float | None:
    """Metres a pixel. Files write an unknown value in many ways: "null", "None", 0 or nothing."""
    try:
        metres = float(value or 0)
    except (ValueError, TypeError):
        return None
    return metres if 0 < metres < math.inf else None


def parse_yolo(path: Path, classes: Sequence[str], size: tuple[int, int]) -> list[LabelledBox]:
    """Boxes, or the bounds of polygons. `size` is the image's width and height."""

    def parse(line: str) -> LabelledBox:
        number, *values = numbers(line.split())
        if len(values) == 4:
            x, y, width, height = values
            box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        elif len(values) >= 6 and len(values) % 2 == 0:
            box = _bounds(values)
        else:
            raise ValueError(f"expected class x y width height but found {line[:80]!r}")
        if max(values) > 2:
            raise ValueError("YOLO coordinates are fractions of the image, and these look like pixels")
        pixels = [value * size[axis % 2] for axis, value in enumerate(box)]
        return LabelledBox(_numbered_class(classes, number, first=0), pixels)

    return _parse_lines(path, parse)


def parse_voc(path: Path, described: bool = False) -> list[LabelledBox]:
    with blaming(path):
        elements = ElementTree.fromstring(read_bytes(path).lstrip()).findall("object")
    objects = []
    for number, element in enumerate(elements, 1):
        with blaming(f"{path}, object {number}"):
            box = numbers(_child_text(element, f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax"))
            difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
            text = _child_text(element, "description") if described else ""
            objects.append(LabelledBox(_child_text(element, "name"), box, difficult, text))
    return objects


def _child_text(element: ElementTree.Element, name: str) -> str:
    if text := element.findtext(name, "").strip():
        return text
    raise KeyError(name)


def _parse_lines(path: Path, parse: Callable[[str], LabelledBox | None]) -> list[LabelledBox]:
    objects = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        with blaming(f"{path}, line {number}"):
            if line.strip() and (found := parse(line.strip())):
                objects.append(found)
    return objects


def _numbered_class(classes: Sequence[str], number: float, first: int) -> str:
    if number not in range(first, first + len(classes)):
        raise ValueError(f"class {number:g} is not from {first} to {first + len(classes) - 1}")
    return classes[int(number) - first]


def _bounds(polygon: Sequence[float]) -> list[float]:
    xs, ys = polygon[0::2], polygon[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]
