"""Finding a dataset's files. Every listing is sorted, so no result depends on the order of a directory."""

from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from skyground.data.label_files import read_lines

IMAGE_ENDINGS = frozenset({".bmp", ".jp2", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".vrt", ".webp"})


def files_in(folder: Path, endings: Collection[str], recursive: bool = False) -> list[Path]:
    """Hidden files, such as the copies that macOS leaves in archives, are passed over."""
    if not folder.is_dir():
        return []
    found = []
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.suffix.lower() in endings:
            found.append(path)
        elif recursive and path.is_dir():
            found += files_in(path, endings, recursive)
    return found


def by_stem(paths: Iterable[Path]) -> dict[str, Path]:
    return {path.stem: path for path in paths}


def first_folder(*candidates: Path) -> Path:
    for candidate in candidates:
        if candidate.is_dir():
            return candidate
    raise FileNotFoundError(f"{candidates[0]}: no such folder; check the dataset's name and root")


def split_file(root: Path, split: str, *folders: str) -> Path | None:
    """The file that lists a split's images, given its name or the file's own path."""
    candidates = [*(root / folder / f"{split}.txt" for folder in (*folders, "splits", ".")), root / split, Path(split)]
    return next((path for path in candidates if path.is_file()), None)


def pick_listed(listing: Path, paths: Iterable[Path]) -> list[Path]:
    """The files that `listing` names, one a line: by stem, by name or by a path that ends in the right folders."""
    candidates: dict[str, list[Path]] = {}
    for path in paths:
        candidates.setdefault(path.stem, []).append(path)
    picked: dict[Path, None] = {}
    for line in read_lines(listing):
        name = PurePosixPath(line.strip('"').replace("\\", "/"))
        matches = candidates.get(name.name) or candidates.get(name.stem, [])
        for depth in range(2, len(name.parts) + 1):
            if len(matches) > 1:
                matches = [path for path in matches if path.parts[-depth:-1] == name.parts[-depth:-1]]
        if len(matches) != 1:
            problem = f"could be {matches[0]} or {matches[1]}; add its folder" if matches else "is not in the dataset"
            raise ValueError(f"{listing}: {line[:200]!r} {problem}")
        picked[matches[0]] = None
    return list(picked)


def pick_split(root: Path, split: str, paths: list[Path], *folders: str) -> list[Path]:
    if listing := split_file(root, split, *folders):
        return pick_listed(listing, paths)
    if split != "all":
        known = sorted({path.stem for folder in (*folders, "splits") for path in files_in(root / folder, {".txt"})})
        raise ValueError(
            f"{root}: has no split {split!r}; use {', '.join([*known, 'all'])} or a file that lists images"
        )
    return paths
