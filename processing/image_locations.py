"""Where an image lies: its name in messages, the files beside it, and temporary stand-ins for it."""

import os
import re
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Self

from .pipeline_notices import without_secrets

SIDECAR_ENDINGS = (".wld", ".jpw", ".tab", ".prj")
SIDECAR_ADDITIONS = (".aux.xml", ".msk")


def is_url(name: str) -> bool:
    return re.match(r"[a-z][a-z0-9+]+://", name, re.IGNORECASE) is not None


def public_name(name: str) -> str:
    """A name that is safe to print and to store: a URL loses its password and its query, which may be a signature."""
    if name.startswith("data:image/"):
        return re.split("[;,]", name[:50])[0]
    if is_url(name):
        name = without_secrets(re.split("[?#]", name)[0])
    return name.encode(errors="backslashreplace").decode()


def sidecars(path: Path) -> list[Path]:
    """The files beside an image that may say where it lies, or which of its pixels hold data."""
    ending = path.suffix
    world_files = (f"{ending}w", f"{ending[:2]}{ending[-1]}w") if ending else ()
    names = [path.stem + case for own in (*SIDECAR_ENDINGS, *world_files) for case in (own.lower(), own.upper())]
    names += [path.name + addition for addition in SIDECAR_ADDITIONS]
    found = (path.with_name(name) for name in dict.fromkeys(names))
    return [sidecar for sidecar in found if os.path.isfile(sidecar)]  # noqa: PTH113 (Path's raises if a name is too long)


def with_sidecars(path: Path) -> Path:
    """The absolute path. A link is followed, unless the sidecars lie beside the link."""
    return path.resolve() if path.is_symlink() and not sidecars(path) else path.absolute()


class TemporaryPath:
    """A path in a folder of its own, which is removed when the object is no longer used."""

    def __init__(self, ending: str = "") -> None:
        folder = tempfile.mkdtemp(prefix="skyground-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder, "image" + (ending if re.fullmatch(r"\.[A-Za-z0-9]{1,8}", ending) else ""))

    def __fspath__(self) -> str:
        return str(self.path)

    @classmethod
    def linked_to(cls, path: Path) -> Self:
        """A plain name for a file and its sidecars."""
        link = cls(path.suffix)
        link.path.symlink_to(path)
        for sidecar in sidecars(path):
            link.path.with_name(link.path.stem + sidecar.name.removeprefix(path.stem)).symlink_to(sidecar)
        return link
