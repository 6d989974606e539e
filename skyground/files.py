"""The one way to write: an output appears whole or not at all, and replaces only an earlier result of its kind."""

import csv
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

SCRATCH_PREFIX = ".skyground-writing-"
SET_ASIDE = ".earlier"  # in a scratch folder: the folder that is being replaced


def move_into_place(written: Path, path: Path) -> None:
    if not path.exists():
        written.replace(path)
    elif written.is_file():
        with suppress(OSError):  # some file systems have no permissions
            shutil.copymode(path, written)
        written.replace(path)
    else:  # no system swaps two folders in one step
        (written.parent / SET_ASIDE).mkdir()
        path.replace(written.parent / SET_ASIDE / path.name)
        written.replace(path)


@dataclass(frozen=True)
class OutputKind:
    """What an output may take the place of. Content decides, so the results of earlier versions count too."""

    name: str  # completes "exists and is not ..."
    recognise: Callable[[Path], bool]  # whether a file is a whole one of this kind
    put: Callable[[Path, Path], None] = move_into_place
    is_folder: bool = False

    def matches(self, path: Path) -> bool:
        try:
            return self.recognise(path)
        except (ValueError, LookupError, TypeError, AttributeError, csv.Error):  # it has some other structure
            return False


NEW_FOLDER = OutputKind("an empty folder", lambda path: not any(path.iterdir()), is_folder=True)


def check_output(path: Path, inputs: Iterable[str | Path] = (), kind: OutputKind | None = None) -> None:
    """Refuse an output before any work is spent on it."""
    check_outputs([path], inputs, kind)


def check_outputs(paths: Sequence[Path], inputs: Iterable[str | Path] = (), kind: OutputKind | None = None) -> None:
    protected = {_identity(source) for source in inputs} - {None}
    for path in paths:
        if _identity(path) in protected:
            raise ValueError(f"{path}: the output would overwrite an input")
        if path.is_dir() and not (kind and kind.is_folder):
            raise IsADirectoryError(f"{path}: is a folder, and the output is a file")
        _check_replaceable(path, kind)
    for path in {path.parent: path for path in paths}.values():
        with _naming_write_errors(path):
            _scratch_beside(path.resolve()).rmdir()


@contextmanager
def replacing(path: Path, kind: OutputKind | None = None) -> Iterator[Path]:
    """Yields a name to write a file or folder under. It takes the place of `path` if the block ends well.

    If it cannot, or may not, it is kept beside `path` and the error says where. Without a `kind`, the caller answers
    for what `path` holds, as a training run does for its own folder.
    """
    target = path.resolve()
    with _naming_write_errors(path):
        scratch = _scratch_beside(target)
    written, is_spent = scratch / target.name, True
    try:
        with _naming_write_errors(path):
            yield written
            _flush_to_disk(written)
        if not written.exists() or (kind and written.is_file() and not kind.matches(written)):
            raise OSError(f"{path}: cannot be written: the new file is incomplete")
        try:
            _check_replaceable(path, kind)
            with _naming_write_errors(path):
                (kind.put if kind else move_into_place)(written, target)
        except OSError as error:
            kept = _keep_beside(written, target)
            is_spent = kept != written
            raise type(error)(f"{error}. The new result is in {kept}") from error
    finally:
        _put_back(scratch)
        if is_spent:
            shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str, kind: OutputKind) -> None:
    with replacing(path, kind) as scratch:
        scratch.write_text(text, encoding="utf-8")


def remove_leftovers(folder: Path, names: Iterable[str] | None = None) -> None:
    """What a killed process was writing: under these names, or in a whole folder that no other process writes to."""
    prefixes = SCRATCH_PREFIX if names is None else tuple(map(_scratch_prefix, names))
    for scratch in folder.glob(f"{SCRATCH_PREFIX}*"):
        if scratch.name.startswith(prefixes):
            _put_back(scratch)
            shutil.rmtree(scratch, ignore_errors=True)


def _identity(path: str | Path) -> tuple[int, int] | None:
    """The same for every name of one file, and None for a URL or a missing file."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _check_replaceable(path: Path, kind: OutputKind | None) -> None:
    if not path.exists():
        return
    if not (path.is_file() or path.is_dir()):
        raise FileExistsError(f"{path}: is a device or a pipe; choose a file")
    if not os.access(path, os.W_OK):
        raise PermissionError(f"{path}: is read-only; choose another name")
    if kind is None or (path.is_file() and not kind.is_folder and path.stat().st_size == 0):
        return
    if path.is_dir() != kind.is_folder or not kind.matches(path):
        raise FileExistsError(f"{path}: exists and is not {kind.name}; remove it or choose another name")


@contextmanager
def _naming_write_errors(path: Path) -> Iterator[None]:
    """A refusal by the system, such as a full disk, becomes one line about the output."""
    try:
        yield
    except Exception as error:
        # safetensors and tokenizers raise their own kinds, with Rust's words for the system's error.
        from_rust = re.search(r"\(os error (\d+)\)", str(error))
        number = int(from_rust[1]) if from_rust else getattr(error, "errno", None)
        if number is None:
            raise
        raise OSError(f"{path}: cannot be written: {os.strerror(number)}") from error


def _scratch_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=_scratch_prefix(path.name), dir=path.parent))


def _scratch_prefix(name: str) -> str:
    return f"{SCRATCH_PREFIX}{zlib.crc32(os.fsencode(name)):08x}-"


def _flush_to_disk(written: Path) -> None:
    """Network and copy-on-write file systems may report a full disk only now."""
    for path in (written, *written.rglob("*")):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())


def _keep_beside(written: Path, path: Path) -> Path:
    """Where the result now is: `NAME-new-1` or the next free name, or still its scratch name."""
    names = (path.with_stem(f"{path.stem}-new-{number}") for number in count(1))
    try:
        return written.rename(next(name for name in names if not name.exists()))
    except OSError:
        return written


def _put_back(scratch: Path) -> None:
    """Restore a folder that was set aside, unless its successor has arrived."""
    for earlier in (scratch / SET_ASIDE).glob("*"):
        if not (scratch.parent / earlier.name).exists():
            earlier.replace(scratch.parent / earlier.name)
