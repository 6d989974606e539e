"""The finished work of a search that may be interrupted. docs/large-jobs.md says where it is kept."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Self

from skyground.console import notice
from skyground.sharing import is_main_process

PREFIX = ".skyground-unfinished-"
SECONDS_AT_RISK = 1.0  # of work, which a kill may cost. A shorter search writes nothing
SECONDS_KEPT = 30 * 24 * 3600  # in the user's cache
TABLE = "CREATE TABLE IF NOT EXISTS work (search TEXT, key TEXT, value BLOB, PRIMARY KEY (search, key))"


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class Journal:
    """One SQLite file for all processes, which goes when the `with` block ends well. Its faults stop no search."""

    def __init__(self, folder: Path, name: str) -> None:
        self.path = folder / f"{PREFIX}{digest(name)[:16]}"
        self.describe_search: Callable[[], str] = str
        self.database: sqlite3.Connection | None = None
        self.waiting: list[tuple[str, bytes]] = []
        self.written_at = time.monotonic()
        self.has_earlier_work = self.is_broken = False

    @classmethod
    def beside(cls, output: Path) -> Self:
        return cls(output.resolve().parent, output.resolve().name)

    @classmethod
    def in_cache(cls, name: str) -> Self:
        cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (never raises)
        folder = Path(os.environ.get("SKYGROUND_JOBS") or Path(cache_home, "skyground"))
        with suppress(OSError):
            for path in folder.glob(f"{PREFIX}*"):
                if time.time() - path.stat().st_mtime > SECONDS_KEPT:
                    path.unlink()
        return cls(folder, name)

    def begin(self, describe_search: Callable[[], str]) -> None:
        """Work is shared only between searches with one description. That is costly, and is asked for if needed."""
        self.describe_search, self.written_at = cache(describe_search), time.monotonic()
        if not os.path.isfile(self.path):  # noqa: PTH113 (Path's raises in a folder that may not be read)
            return
        try:
            query = "SELECT 1 FROM work WHERE search = ?"
            self.has_earlier_work = bool(self._connect().execute(query, (self.describe_search(),)).fetchone())
        except (sqlite3.Error, OSError):
            self._remove()
        if is_main_process() and self.has_earlier_work:
            notice("going on from the work of an interrupted search")
        elif is_main_process():
            notice("starting afresh: an interrupted search left no work for this model and these settings")

    def get(self, key: str) -> bytes | None:
        if self.has_earlier_work and not self.is_broken:
            with self._tolerating_faults():
                query = "SELECT value FROM work WHERE search = ? AND key = ?"
                found = self._connect().execute(query, (self.describe_search(), key)).fetchone()
                return found[0] if found else None
        return None

    def put(self, key: str, value: bytes) -> None:
        self.waiting.append((key, value))
        if time.monotonic() - self.written_at >= SECONDS_AT_RISK:
            self._write()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        is_interrupted = kind is not None and not issubclass(kind, Exception)
        if is_interrupted or (kind is not None and self.database is not None):
            self._write()
        self._close()
        if kind is None and is_main_process():
            self._remove()

    def _write(self) -> None:
        if self.waiting and not self.is_broken:
            rows = [(self.describe_search(), key, value) for key, value in self.waiting]
            with self._tolerating_faults(), self._connect() as database:
                database.executemany("INSERT OR REPLACE INTO work VALUES (?, ?, ?)", rows)
        self.waiting, self.written_at = [], time.monotonic()

    def _connect(self) -> sqlite3.Connection:
        if self.database is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.database = sqlite3.connect(self.path, timeout=60)
            self.database.execute(TABLE)
        return self.database

    def _close(self) -> None:
        if self.database is not None:
            self.database.close()
            self.database = None

    def _remove(self) -> None:
        self._close()
        for path in (self.path, Path(f"{self.path}-journal")):
            with suppress(OSError):
                path.unlink()

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self.is_broken = True
            notice(f"{self.path}: {error}; the search goes on, but would lose its work if it were interrupted")
