"""Parsers for label files. Boxes are (xmin, ymin, xmax, ymax) in pixels."""

import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from xml.etree import ElementTree

from skyground.data.listing import ImageLabels, LabelledBox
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
SIDES = ("xmin", "ymin", "xmax", "ymax")
_files_read: ContextVar[list[Path] | None] = ContextVar("files_read", default=None)


@contextmanager
def blaming(place: str | Path) -> Iterator[None]:
    """Put a file's name, and perhaps a line, before whatever is wrong with its content."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"{place}: is not {error.encoding.upper()} text; save it as UTF-8") from error
    except KeyError as error:
        raise ValueError(f"{place}: {error} is missing or unknown") from error
    except (ValueError, TypeError, LookupError, AttributeError, ElementTree.ParseError) as error:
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


def note_read(path: Path) -> None:
    if (files := _files_read.get()) is not None:
        files.append(path.absolute())


def read_bytes(path: Path) -> bytes:
    note_read(path)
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
        return LabelledBox(numbered_class(NWPU_CLASSES, number, first=1), box)

    return parse_lines(path, parse)


def parse_dota(path: Path) -> list[LabelledBox]:
    def parse(line: str) -> LabelledBox | None:
        if re.match(r"(imagesource|gsd|acquisition dates?)\s*:", line, re.IGNORECASE):
            return None
        fields = line.split()
        if len(fields) < 9:
            raise ValueError(f"expected eight coordinates and a class but found {line[:80]!r}")
        words, flag = (fields[8:-1], fields[-1]) if len(fields) > 9 and fields[-1].isdigit() else (fields[8:], "0")
        return LabelledBox(" ".join(words), bounds(numbers(fields[:8])), int(flag) > 0)

    return parse_lines(path, parse)


def dota_gsd(path: Path) -> float | None:
    found = re.search(r"^\s*gsd\s*:(.*)", read_text(path), re.IGNORECASE | re.MULTILINE)
    return positive_number(found[1]) if found else None


def positive_number(value: str | float | None) -> float | None:
    """Files write an unknown value in many ways: "null", "None", 0 or nothing."""
    try:
        number = float(value or 0)
    except (ValueError, TypeError):
        return None
    return number if 0 < number < math.inf else None


def declared_size(width: str | float | None, height: str | float | None) -> tuple[float, float] | None:
    sides = positive_number(width), positive_number(height)
    return (sides[0], sides[1]) if sides[0] and sides[1] else None


def parse_voc(path: Path, described: bool = False) -> ImageLabels:
    content = read_bytes(path).lstrip()
    with blaming(path):
        # The XML parser reads no multi-byte encoding but Unicode's, whatever the file declares.
        encoding = re.match(rb"<\?xml[^>]*encoding\s*=\s*[\"']([\w-]+)", content)
        document = ElementTree.fromstring(content.decode(encoding[1].decode()) if encoding else content)
        elements = document.findall("object")
        if not elements and document.tag.lower() != "annotation":
            raise ValueError(f"is not a Pascal VOC file: it starts with <{document.tag}>, not <annotation>")
    objects = []
    for number, element in enumerate(elements, 1):
        with blaming(f"{path}, object {number}"):
            difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
            text = _child_text(element, "description") if described else ""
            objects.append(LabelledBox(_child_text(element, "name"), _voc_box(element), difficult, text))
    return ImageLabels(objects, declared_size(document.findtext("size/width"), document.findtext("size/height")))


def _voc_box(element: ElementTree.Element) -> list[float]:
    if element.find("bndbox") is None and element.find("robndbox") is not None:  # roLabelImg's turned box
        x, y, width, height, angle = numbers(
            _child_text(element, f"robndbox/{name}") for name in ("cx", "cy", "w", "h", "angle")
        )
        return turned_bounds([x - width / 2, y - height / 2, x + width / 2, y + height / 2], math.degrees(angle))
    sides = {side.tag: side.text for side in element.iterfind("bndbox/*")}
    box = numbers(sides.get(name) or _child_text(element, f"bndbox/{name}") for name in SIDES)
    for attribute in element.iterfind("attributes/attribute"):  # CVAT's turned box
        if attribute.findtext("name") == "rotation":
            return turned_bounds(box, *numbers([attribute.findtext("value") or 0]))
    return box


def turned_bounds(box: Sequence[float], degrees: float) -> list[float]:
    """The bounds of a box that is turned about its centre."""
    if not degrees:
        return list(box)
    left, top, right, bottom = bounds(box)
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width = (right - left) * cos + (bottom - top) * sin
    height = (right - left) * sin + (bottom - top) * cos
    x, y = (left + right) / 2, (top + bottom) / 2
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _child_text(element: ElementTree.Element, name: str) -> str:
    if text := element.findtext(name, "").strip():
        return text
    raise KeyError(name)


def parse_lines(path: Path, parse: Callable[[str], LabelledBox | None]) -> list[LabelledBox]:
    objects = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        with blaming(f"{path}, line {number}"):
            if line.strip() and (found := parse(line.strip())):
                objects.append(found)
    return objects


def numbered_class(classes: Sequence[str], number: float, first: int) -> str:
    if number not in range(first, first + len(classes)):
        raise ValueError(f"class {number:g} is not from {first} to {first + len(classes) - 1}")
    return classes[int(number) - first]


def bounds(polygon: Sequence[float]) -> list[float]:
    xs, ys = polygon[0::2], polygon[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]
