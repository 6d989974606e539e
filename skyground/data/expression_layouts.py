"""Where each kind of grounding dataset keeps its images and expressions."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skyground.data.folders import IMAGE_ENDINGS, ImageFinder, files_in, first_folder
from skyground.data.label_files import blaming, numbers, parse_voc, read_text
from skyground.data.layouts import expected_images
from skyground.data.listing import ImageLabels, LabelledBox, Listing
from skyground.data.pairing import pair_files
from skyground.data.splits import pick_listed, split_file
from skyground.data.vocabulary import natural_name

RSVG_SPLITS = ("train", "val", "test")
REWRITES_FILE = "rewrites.jsonl"
SHARED_CLASSES = ("airplane", "basketball court", "ship", "storage tank", "tennis court", "vehicle")
SHARED_SAMPLE = 0.2


class Expression(NamedTuple):
    image: Path
    place: int  # among the objects of its label file
    item: LabelledBox


def json_lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object, after the name of its place in the file."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            with blaming(place := f"{path}, line {number}"):
                if not isinstance(row := json.loads(line), dict):
                    raise ValueError("expected one JSON object a line")
            yield place, row


def read_rsvg(root: Path, split: str) -> list[Expression]:
    """A split's lines count objects over the sorted label files, so one missing file would shift all later ones."""
    images = files_in(first_folder(root / "JPEGImages", root / "Image"), IMAGE_ENDINGS)
    label_files = files_in(folder := first_folder(root / "Annotations"), {".xml"})
    pairing = pair_files(images, label_files)
    image_of = {path: image for image, path in (pairing.label_of | expected_images(root, folder, pairing)).items()}
    everything = [
        Expression(image_of[path], place, item)
        for path in label_files
        for place, item in enumerate(parse_voc(path, described=True).objects)
    ]
    official = {name: _indices(path) for name in RSVG_SPLITS if (path := split_file(root, name))}
    listed = [index for indices in official.values() for index in indices]
    if len(set(listed)) != len(listed):
        raise ValueError(f"{root}: the split files overlap or repeat a line")
    if split == "all":
        return everything
    if (listing := split_file(root, split)) is None:
        raise ValueError(f"{root}: has no split {split!r}; use {', '.join([*official, 'all'])}")
    chosen = _indices(listing)
    expected = max([*listed, *chosen], default=-1) + 1
    if expected > len(everything) or (len(official) == len(RSVG_SPLITS) and len(listed) != len(everything)):
        raise ValueError(
            f"{root}: the splits list {max(expected, len(listed)):,} objects and the XML files hold {len(everything):,}"
            "; a label file is missing or extra"
        )
    return [everything[index] for index in sorted(chosen)]


def list_rsvg(root: Path, split: str) -> Listing:
    """`SPLIT:shared` is our seeded 20% sample of each class that DIOR-RSVG and OPT-RSVG share."""
    expressions = read_rsvg(root, split.removesuffix(":shared"))
    if split.endswith(":shared"):
        rng, by_class = np.random.default_rng(0), defaultdict(list)
        for index, expression in enumerate(expressions):
            by_class[natural_name(expression.item.label)].append(index)
        samples = (
            rng.permutation(by_class[name])[: round(SHARED_SAMPLE * len(by_class[name]))] for name in SHARED_CLASSES
        )
        expressions = [expressions[index] for index in sorted(index for sample in samples for index in sample)]
    return _listing(expressions)


def list_rewritten(root: Path, split: str) -> Listing:
    """DIOR-RSVG's objects that have a rewrite. `SPLIT:original` gives the same objects with their first captions."""
    if not (root / REWRITES_FILE).is_file():
        raise FileNotFoundError(f"{root / REWRITES_FILE}: no such file; make it with `skyground rewrite`")
    rewrites = {}
    for place, row in json_lines(root / REWRITES_FILE):
        with blaming(place):
            rewrites[Path(row["image"]).stem, row["object"]] = row["text"]
    return _listing(
        Expression(image, number, item if split.endswith(":original") else item._replace(text=text))
        for image, number, item in read_rsvg(root, split.removesuffix(":original"))
        if (text := rewrites.get((image.stem, number)))
    )


def list_expressions(root: Path, split: str) -> Listing:
    """Our JSON Lines. `split` names the file; if `root` is the file, `split` may list the images to keep."""
    candidates = [root, root / split, root / f"{split}.jsonl", root / f"expressions_{split}.jsonl", Path(split)]
    if (path := next((path for path in candidates if path.is_file()), None)) is None:
        raise FileNotFoundError(f"{root / split}.jsonl: no such file")
    expressions, finder = [], ImageFinder(path.parent.resolve())
    for place, row in json_lines(path):
        with blaming(place):
            box = numbers(row["box"])
            if len(box) != 4 or not isinstance(row["text"], str) or not row["text"].strip():
                raise ValueError("expected a text, and a box of four numbers")
            text = unicodedata.normalize("NFC", " ".join(row["text"].split()))
            item = LabelledBox(str(row.get("label") or ""), box, text=text, kind=str(row.get("kind") or ""))
            expressions.append(Expression(finder.locate(str(row["image"])), 0, item))
    if root.is_file() and (listing := split_file(root.parent, split)):
        images = {image for image, _, _ in expressions}
        siblings = {
            sibling for folder in {image.parent for image in images} for sibling in files_in(folder, IMAGE_ENDINGS)
        }
        kept = set(pick_listed(listing, sorted(images | siblings)))
        expressions = [expression for expression in expressions if expression.image in kept]
    elif root.is_file() and split not in ("all", *RSVG_SPLITS):
        raise ValueError(f"{root.parent}: has no split {split!r}; use all or a file that lists images")
    return _listing(expressions, path)


def _indices(path: Path) -> list[int]:
    indices = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip():
            if not line.strip().isdecimal():
                raise ValueError(f"{path}, line {number}: expected an object's running number, not {line[:80]!r}")
            indices.append(int(line))
    return indices


def _listing(expressions: Iterable[Expression], source: Path | None = None) -> Listing:
    """`source` is the user's own file. Without one, these are a benchmark's expressions."""
    by_image: dict[Path, ImageLabels] = defaultdict(lambda: ImageLabels(source=source))
    for image, _, item in expressions:
        by_image[image].objects.append(item)
    return replace(Listing.parsed(dict(by_image)), has_texts=True, is_benchmark=source is None)
