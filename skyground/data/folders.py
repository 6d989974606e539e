"""Finding a dataset's files. Every listing is sorted, so no result depends on the order of a directory."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

IMAGE_ENDINGS = frozenset({".bmp", ".jp2", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".vrt", ".webp"})
# These say what kind of file a folder holds, not which part of the dataset.
KIND_FOLDERS = re.compile(
    r"images?|imgs?|jpegimages.*|data|labels?|labeltxt.*|annotations?|horizontal bounding boxes|xmls?|txts?"
)
VALIDATION_NAMES = ("val", "valid", "validation")


def files_in(folder: Path, endings: Collection[str], recursive: bool = False) -> list[Path]:
    """Hidden files, such as the copies that macOS leaves in archives, are passed over."""
    found: list[Path] = []

    def walk(folder: Path, above: frozenset[Path]) -> None:
        if (real := folder.resolve()) in above:  # a link back up the tree
            return
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            if not entry.is_dir():
                if (path := folder / entry.name).suffix.lower() in endings:
                    found.append(path)
            elif recursive:
                walk(folder / entry.name, above | {real})

    if folder.is_dir():
        walk(folder, frozenset())
    return found


def first_folder(*candidates: Path) -> Path:
    for candidate in candidates:
        if candidate.is_dir():
            return candidate
    raise FileNotFoundError(f"{candidates[0]}: no such folder; check the dataset's name and root")


def plain(name: str) -> str:
    """A name without what systems and web tools change in it: letter case, Unicode form and percent escapes."""
    return unicodedata.normalize("NFC", unquote(name)).casefold()


def folder_of(path: Path) -> str:
    """As text, which is several times quicker than `path.parent` to make and to look up."""
    return str(path).removesuffix(path.name)


def place_of(path: Path) -> tuple[str, ...]:
    """The folders that a file lies in, so that `images/day1/a.jpg` and `labels/Day1/a.txt` have the same place."""
    return folder_place(folder_of(path))


@lru_cache(4096)
def folder_place(folder: str | Path) -> tuple[str, ...]:
    names = [plain(part) for part in Path(folder).parts if part != ".."]
    return tuple(part_name(name) for name in names if not KIND_FOLDERS.fullmatch(name))


def part_name(name: str) -> str:
    """One name for a part of a dataset, whichever tool wrote it. CVAT's folder for `train` is `obj_train_data`."""
    name = re.sub(r"^obj_(.+)_data$", r"\1", plain(name))
    return VALIDATION_NAMES[0] if name in VALIDATION_NAMES else name


def written_path(name: str) -> PurePosixPath:
    """A path as a label file or a list gives it, from any system."""
    return PurePosixPath(name.strip().strip('"').replace("\\", "/"))


class FileIndex:
    """Finds the file that a written name means: a stem, a name, or a path from this machine or another."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)  # a stem, after none or more folders
        self.folders: set[str] = set()
        for path in paths:
            place, stem = place_of(path), plain(path.stem)
            self.folders.update(place[-1:])
            for start in range(len(place) + 1):
                self.by_ending[*place[start:], stem].append(path)

    def find(self, name: str) -> list[Path]:
        """The files whose paths end most like `name`."""
        written = written_path(name)
        place = folder_place(str(written.parent))
        # A name that gives one of the dataset's folders cannot mean a file in another.
        fewest = 1 if place and place[-1] in self.folders else 0
        for depth in range(len(place), fewest - 1, -1):
            for stem in (written.name, written.stem):
                if matches := self.by_ending.get((*place[len(place) - depth :], plain(stem))):
                    return matches if len(matches) == 1 else _closest(matches, written)
        return []


class ImageFinder:
    """Finds the images that one label file names. `part` is the file's split, and `names` are all that it names."""

    def __init__(self, root: Path, folders: Sequence[Path] = (), part: str = "", names: Sequence[str] = ()) -> None:
        self.root, self.folders, self.part, self.names = root, [*folders, root], part_name(part), names
        self.found_by: dict[Path, str] = {}
        self.holds_all: dict[Path, bool] = {}

    @cached_property
    def index(self) -> FileIndex:
        return FileIndex(files_in(self.root, IMAGE_ENDINGS, recursive=True))

    def locate(self, name: str) -> Path:
        """An image that is not there keeps its written path, for `check_images` to name."""
        written = written_path(name)
        found = next((path for folder in self.folders if (path := folder / written).is_file()), None)
        image = Path(os.path.normpath(found or self._search(written) or self.root / written))
        earlier = self.found_by.setdefault(image, name)
        if earlier != name and not (could_be_one_file(earlier, name) and written_path(earlier).name == written.name):
            raise ValueError(f"{earlier!r} and {name!r} both lead to {image}; one of the images is missing")
        return image

    def _search(self, written: PurePosixPath) -> Path | None:
        matches = self.index.find(str(written))
        if self.part in self.index.folders and self.index.folders.isdisjoint(folder_place(str(written.parent))):
            matches = [path for path in matches if self.part in place_of(path)]
        if len(matches) > 1:
            matches = [path for path in matches if self._has_every_image(path.parent)] or matches
        if len(matches) > 1:
            raise ValueError(f"{str(written)!r} could be {matches[0]} or {matches[1]}; add its folder")
        return matches[0] if matches else None

    def _has_every_image(self, folder: Path) -> bool:
        if folder not in self.holds_all:
            self.holds_all[folder] = all((folder / written_path(name).name).is_file() for name in self.names)
        return self.holds_all[folder]


def could_be_one_file(first: str, second: str) -> bool:
    """Whether two written paths name the same folders, as far back as both go."""
    places = [folder_place(str(written_path(name).parent))[::-1] for name in (first, second)]
    return all(one == other for one, other in zip(*places, strict=False))


def _closest(matches: list[Path], written: PurePosixPath) -> list[Path]:
    def likeness(path: Path) -> tuple[bool, bool, int]:
        folders = zip(reversed(path.parent.parts), reversed(written.parent.parts), strict=False)
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], folders)))
        return written.name in (path.name, path.stem), plain(path.name) == plain(written.name), shared

    best = max(map(likeness, matches))
    return [path for path in matches if likeness(path) == best]
