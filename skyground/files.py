"""Outputs appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

SCRATCH_PREFIX = ".skyground-writing-"


def check_output(path: Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse an output file before any work is spent on it."""
    if path.is_dir():
        raise IsADirectoryError(f"{path}: is a folder, and the output is a file")
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise ValueError(f"{path}: the output would overwrite an input")
    _scratch_beside(path).rmdir()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a name to write a file or folder under. It takes the place of `path` if the block ends well."""
    path = path.resolve()
    scratch = _scratch_beside(path)
    try:
        written = scratch / path.name
        yield written
        if written.is_file():
            with written.open("rb+") as file:
                os.fsync(file.fileno())
        elif path.is_dir():
            path.replace(scratch / f"{path.name}.earlier")
        written.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_leftovers(folder: Path) -> None:
    """What a killed process was writing, in a folder that no other process writes to."""
    for scratch in folder.glob(f"{SCRATCH_PREFIX}*"):
        shutil.rmtree(scratch, ignore_errors=True)


def _scratch_beside(path: Path) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=path.parent))
    except OSError as error:
        raise OSError(f"{path}: cannot be written: {error.strerror}") from error
