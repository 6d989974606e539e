"""Datasets on the Hub with an `image` column and an `objects` column of `bbox`, categories and perhaps `captions`."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets

from skyground.data.label_files import blaming, bounds, numbers
from skyground.data.listing import ImageLabels, LabelledBox, Listing
from skyground.files import replacing

BOX_FORMATS = ("xyxy", "xywh")
KNOWN_FORMATS = {"danielz01/DIOR-RSVG": "xyxy", "HichTala/dior": "xywh", "HichTala/dota": "xywh"}


def list_hub_dataset(name: str, split: str) -> Listing:
    """`name` is `owner/dataset:xyxy` or `owner/dataset:xywh`. Images are copied to the cache, to be read as files."""
    repo_id, _, box_format = name.rpartition(":") if name.endswith(BOX_FORMATS) else (name, "", KNOWN_FORMATS.get(name))
    if box_format not in BOX_FORMATS:
        raise ValueError(
            f"{name}: if this is a Hub id, say how it stores boxes, as {name}:xyxy or {name}:xywh;"
            " a folder of labels is given as the root, with its layout's name as the dataset"
        )
    rows = datasets.load_dataset(repo_id, split=split)
    by_image: dict[Path, ImageLabels] = {}
    with blaming(repo_id):
        fields = _inner(rows.features["objects"])
        category = "categories" if "categories" in fields else "category"
        names = getattr(_inner(fields[category]), "names", None)
        for row in rows.cast_column("image", datasets.Image(decode=False)):
            objects = row["objects"]
            if isinstance(objects, dict):
                objects = [dict(zip(objects, values, strict=True)) for values in zip(*objects.values(), strict=True)]
            items = by_image.setdefault(_as_file(row["image"]), ImageLabels(source=Path(repo_id))).objects
            for item in objects:
                x, y, third, fourth = numbers(item["bbox"])
                box = [x, y, third, fourth] if box_format == "xyxy" else bounds([x, y, x + third, y + fourth])
                if names is None and not isinstance(item[category], str):
                    raise ValueError("its categories are numbers with no names, so they cannot be prompts")
                label = names[item[category]] if names else item[category]
                items.append(LabelledBox(label, box, text=item.get("captions", "")))
    listing = Listing.parsed(by_image, names or ())
    return replace(listing, has_texts="captions" in fields, is_benchmark=repo_id in KNOWN_FORMATS)


def _inner(feature: Any) -> Any:
    return getattr(feature, "feature", feature)


def _as_file(image: dict[str, Any]) -> Path:
    if image["bytes"] is None:
        return Path(image["path"])
    path = (
        Path(datasets.config.HF_DATASETS_CACHE) / "skyground_images" / hashlib.sha256(image["bytes"]).hexdigest()[:32]
    )
    if not path.exists():
        with replacing(path) as scratch:
            scratch.write_bytes(image["bytes"])
    return path
