"""Images on web servers. No message repeats a client's own words, as they may quote a signed URL."""

import shutil
import time
from collections.abc import Callable
from http.client import responses
from pathlib import PurePosixPath
from typing import TypeVar

from .image_locations import TemporaryPath, public_name

try:  # the client that transformers uses, which depends on its version
    from huggingface_hub.utils import httpx
except ImportError:
    import httpx  # type: ignore[no-redef]

Result = TypeVar("Result")
RETRY_SECONDS = (0.5, 1.0, 2.0, 4.0)
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
HEAD_BYTES = 16


class PassingError(OSError):
    """A failure that a later try may not meet."""


def with_retries(attempt: Callable[[], Result]) -> Result:
    for seconds in RETRY_SECONDS:
        try:
            return attempt()
        except PassingError:
            time.sleep(seconds)
    try:
        return attempt()
    except PassingError as error:
        raise OSError(f"{error}; tried {len(RETRY_SECONDS) + 1} times") from None


def fetch(url: str, timeout: float | None, head_only: bool = False) -> TemporaryPath | bytes:
    """The whole file; or with `head_only` its first bytes, if the server can send parts."""
    name = public_name(url)
    headers = {"Range": f"bytes=0-{HEAD_BYTES - 1}", "Accept-Encoding": "identity"} if head_only else {}
    try:
        with httpx.stream("GET", url, headers=headers, timeout=timeout, follow_redirects=True) as response:
            if head_only and response.status_code == 206:
                return next(response.iter_bytes(HEAD_BYTES), b"")
            if (status := response.status_code) != 200:
                kind = PassingError if status in PASSING_STATUSES else OSError
                raise kind(f"{name}: the server answered {status} {responses.get(status, '')}".strip())
            return _save(name, response)
    except httpx.TransportError as error:
        raise PassingError(f"{name}: the connection failed ({type(error).__name__})") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise OSError(f"{name}: cannot be fetched ({type(error).__name__})") from None


def _save(name: str, response: httpx.Response) -> TemporaryPath:
    try:
        download = TemporaryPath(PurePosixPath(name).suffix)
        room = shutil.disk_usage(download.path.parent).free // 2
        with download.path.open("wb") as file:
            for chunk in response.iter_bytes():
                if max(file.tell(), int(response.headers.get("Content-Length", 0))) > room:
                    raise OSError("it would take over half of the free space")
                file.write(chunk)
    except OSError as error:
        raise OSError(f"{name}: cannot be downloaded to the temporary folder, which TMPDIR sets: {error}") from error
    return download
