"""What a YOLO dataset says of itself: its class names and its splits, in Ultralytics' YAML or Darknet's files."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import yaml

from skyground.data.folders import files_in, part_name, written_path
from skyground.data.label_files import blaming, class_name, read_lines, read_text

USUAL_STEMS = ("data", "dataset")
CLASS_FILES = re.compile(r"(classes|predefined_classes|labels|labelmap)\.txt|.*\.(names|labels)", re.IGNORECASE)
SPLITS = ("train", "val", "test")


@dataclass
class YoloConfig:
    file: Path
    names: list[str]
    splits: dict[str, list[str]] = field(default_factory=dict)  # folders, or files that list images
    base: str = ""  # what those are relative to
    keypoint_values: int = 0  # how many numbers follow each box

    def sources_of(self, split: str) -> list[Path]:
        """The folders and lists that hold a split's images: all of them, or none if none is found."""
        entries = self.splits.get(part_name(split), [])
        found = {entry: self.locate(entry) for entry in entries}
        if any(found.values()) and (lost := [entry for entry, path in found.items() if path is None]):
            raise FileNotFoundError(f"{self.file}: {lost[0]!r} is no file or folder here")
        return [path for path in found.values() if path]

    def locate(self, entry: str) -> Path | None:
        """Paths are often those of the machine that the file was written on, so this folder's own files come first."""
        root, written = self.file.parent, written_path(entry)
        literal = Path(os.path.normpath(root / written_path(self.base) / written))
        parts = [part for part in written.parts if part not in ("..", "/")]
        # A lost `valid/images` is not `images`.
        last_start = max((at for at, part in enumerate(parts) if part_name(part) in SPLITS), default=len(parts) - 1)
        endings = [root.joinpath(*parts[start:]) for start in range(last_start + 1)]
        candidates = [literal, *endings] if literal.is_relative_to(root) else [*endings[:1], literal, *endings]
        return next((path for path in candidates if path.exists()), None)


def read_config(root: Path) -> YoloConfig | None:
    configs = [config for path in files_in(root, {".yaml", ".yml"}) if (config := _read_yaml(path))]
    configs = configs or [config for path in files_in(root, {".data"}) if (config := _read_darknet(path))]
    for stem in USUAL_STEMS:
        if usual := [config for config in configs if config.file.stem.lower() == stem]:
            return usual[0]
    # Sample files of other datasets often lie about, and their paths lead nowhere.
    fitting = [config for config in configs if any(map(config.locate, config.splits.get("train", [])))]
    if not configs:
        return None
    first, *others = fitting or configs
    rivals = {other.file: other.names for other in others}
    if not fitting:
        rivals |= {path: read_lines(path) for path in class_files(root)}
    for path, names in rivals.items():
        if names != first.names:
            raise ValueError(f"{first.file} and {path} name different classes; put the right ones in data.yaml")
    return first


def class_files(folder: Path) -> list[Path]:
    return [path for path in files_in(folder, {".txt", ".names", ".labels"}) if CLASS_FILES.fullmatch(path.name)]


def nearest_names(folders: Iterable[Path], root: Path) -> dict[Path, list[str]]:
    """LabelImg writes its classes into each folder, in the order that they were first used there."""
    names_in, nearest = cache(_names_in), {}
    for folder in folders:
        places = [folder, *(parent for parent in folder.parents if parent.is_relative_to(root)), root / "labels"]
        if not (names := next(filter(None, map(names_in, places)), None)):
            raise FileNotFoundError(f"{root}: no class names; add data.yaml with `names`, classes.txt or a .names file")
        nearest[folder] = names
    return nearest


def _names_in(folder: Path) -> list[str]:
    names: list[str] = []
    files = class_files(folder)
    for path in files:
        if not (found := read_lines(path)):
            raise ValueError(f"{path}: names no classes")
        if names and found != names:
            raise ValueError(f"{files[0]} and {path} name different classes; put the right ones in data.yaml")
        names = found
    return names


def _read_yaml(path: Path) -> YoloConfig | None:
    text = read_text(path)
    if not re.search(r"\bnames\b", text):
        return None
    try:
        content = yaml.load(text, yaml.BaseLoader)  # every name stays text, "no" and "747" too
    except yaml.YAMLError as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict) or not (names := content.get("names")):
        return None
    with blaming(path):
        if isinstance(names, str):
            raise ValueError("`names` is a list of classes, as in [car, ship]")
        ordered = [class_name(names[str(index) if isinstance(names, dict) else index]) for index in range(len(names))]
        splits = {
            part_name(key): [entries] if isinstance(entries, str) else list(entries)
            for key, entries in content.items()
            if part_name(key) in SPLITS and entries not in ("", "null", "None", "~")
        }
        count, values = map(int, content.get("kpt_shape") or (0, 0))
        return YoloConfig(path, ordered, splits, str(content.get("path", "")), count * values)


def _read_darknet(path: Path) -> YoloConfig | None:
    settings = dict(re.findall(r"^\s*(\w+)\s*=\s*([^#\n]*?)\s*(?:#.*)?$", read_text(path), re.MULTILINE))
    splits = {part_name(key): [entry] for key, entry in settings.items() if part_name(key) in SPLITS}
    config = YoloConfig(path, [], splits)
    if "names" not in settings or (names := config.locate(settings["names"])) is None:
        return None
    config.names = read_lines(names)
    return config
