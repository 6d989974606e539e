"""Choosing a split's images, by a file that lists them or by the folder that they lie in."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from skyground.data.folders import VALIDATION_NAMES, FileIndex, files_in, folder_place, place_of, written_path
from skyground.data.label_files import read_lines

LIST_FOLDERS = ("ImageSets/Main", "splits", "split", ".")


def split_file(root: Path, split: str) -> Path | None:
    """The file that lists a split's images, given its name or the file's own path."""
    names = [split, *VALIDATION_NAMES] if split in VALIDATION_NAMES else [split]
    candidates = [root / folder / f"{name}.txt" for name in names for folder in LIST_FOLDERS]
    return next((path for path in (*candidates, root / split, Path(split)) if path.is_file()), None)


def pick_listed(listing: Path, paths: Iterable[Path]) -> list[Path]:
    """The files that `listing` names, one a line: by stem, by name or by a path that ends in the right folders."""
    index = FileIndex(paths)
    picked: dict[Path, None] = {}
    for line in read_lines(listing):
        matches = index.find(line)
        if len(matches) > 1:  # it may be a whole path, from the list's own folder or from the root
            matches = [path for path in matches if _is_whole_path(line, path, listing)] or matches
        if len(matches) != 1:
            problem = f"could be {matches[0]} or {matches[1]}; add its folder" if matches else "is not in the dataset"
            raise ValueError(f"{listing}: {line[:200]!r} {problem}")
        picked[matches[0]] = None
    return list(picked)


def _is_whole_path(line: str, path: Path, listing: Path) -> bool:
    written = written_path(line)
    place = folder_place(str(written.parent))
    start = place_of(path)[: len(place_of(path)) - len(place)]
    return (*start, *place) == place_of(path) and place_of(listing.absolute())[: len(start)] == start


def in_part(root: Path, split: str, paths: Iterable[Path]) -> list[Path]:
    """The files under `SPLIT/`, `images/SPLIT/`, `SPLIT/labels/` and the like."""
    part = folder_place(root / split)
    if part == folder_place(root):  # a name such as `images`
        return [path for path in paths if path.is_relative_to(root / split)]
    return [path for path in paths if place_of(path)[: len(part)] == part]


def pick_split(root: Path, split: str, paths: Sequence[Path]) -> list[Path]:
    if listing := split_file(root, split):
        return pick_listed(listing, paths)
    if split == "all":
        return list(paths)
    if picked := in_part(root, split, paths):
        return picked
    depth = len(folder_place(root))
    lists = {path.stem for folder in LIST_FOLDERS[:-1] for path in files_in(root / folder, {".txt"})}
    folders = {name for path in paths for name in place_of(path)[depth : depth + 1]}
    known = ", ".join([*sorted(lists | folders)[:20], "all"])
    raise ValueError(f"{root}: has no split {split!r}; use {known} or a file that lists images")


def picked_beside(root: Path, split: str, paths: Sequence[Path]) -> list[Path]:
    """Which of the files that a split's images leave over belong to it. A list leaves out files on purpose."""
    if split_file(root, split):
        return []
    return list(paths) if split == "all" else in_part(root, split, paths)
