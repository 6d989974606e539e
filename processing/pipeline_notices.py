"""What a pipeline has to tell its caller beside the boxes.

A notice is a Python warning. If it has a `doubt`, those few words also go into the rows that it is about, and from
there into plots, layers and counts. A new kind of doubt needs only a subclass.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

Row = dict[str, Any]
DOUBT_SEPARATOR = "; "
MOST_NAMED = 8  # labels in one notice

# The readers' and the scanner's notes are plain sentences. These words mark the ones that cast doubt on a result.
DOUBTS_IN_NOTES = {
    "too coarse to trust": "coarse pixels",
    "distorts objects": "distorted pixels",
    "may be missing": "objects may be missing",
    "small objects are lost": "objects may be missing",
}
URL_PARTS = re.compile(r"""://(?:[^/?\s]*@)?([^?\s]*)(?:\?[^\s'"]*[^\s'":,)])?""")


class SkygroundWarning(UserWarning):
    doubt = ""  # empty if the result is as sure as any other

    def __init__(self, message: str, about: Iterable[str] = (), doubt: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.about = tuple(about)  # labels or sentences; none stands for all
        self.doubt = self.doubt if doubt is None else doubt
        self.image = ""  # its name, unless the notice holds for any image

    def __str__(self) -> str:
        return f"{self.image}: {self.message}" if self.image else self.message


class UntrainedLabelWarning(SkygroundWarning):
    doubt = "untrained label"


class IgnoredWordWarning(SkygroundWarning):
    doubt = "ignored word"


class LowScoreWarning(SkygroundWarning):
    """The best box is returned all the same, but is not to be trusted."""

    doubt = "low score"


class NothingFitsWarning(LowScoreWarning):
    """No object is as the sentence describes. A box that is returned is only the nearest miss."""

    doubt = "nothing fits"


class ImageWarning(SkygroundWarning):
    """The image does not suit the model, or could not be searched in full."""


class ReadingWarning(SkygroundWarning):
    """A choice that was made in reading the image, such as its bands or its stretch."""


def listed(texts: Sequence[str]) -> str:
    more = f" and {len(texts) - MOST_NAMED:,} more" if len(texts) > MOST_NAMED else ""
    return ", ".join(map(repr, texts[:MOST_NAMED])) + more


def notice_from_note(note: str) -> SkygroundWarning:
    doubt = next((doubt for words, doubt in DOUBTS_IN_NOTES.items() if words in note), None)
    return ImageWarning(note, doubt=doubt) if doubt else ReadingWarning(note)


def asked_text(row: Row) -> str:
    """The label or sentence that a row answers."""
    return row["text" if "text" in row else "label"]


def join_doubts(doubts: Iterable[str]) -> str:
    parts = (part for doubt in doubts for part in doubt.split(DOUBT_SEPARATOR) if part)
    return DOUBT_SEPARATOR.join(dict.fromkeys(parts))


def doubts_by_text(texts: Iterable[str], notices: Iterable[SkygroundWarning]) -> dict[str, list[str]]:
    doubts: dict[str, list[str]] = {text: [] for text in texts}
    for doubt, about in dict.fromkeys((notice.doubt, notice.about) for notice in notices if notice.doubt):
        for text in about or doubts:
            if text in doubts:
                doubts[text].append(doubt)
    return doubts


def mark_rows(rows: Sequence[Row], notices: Iterable[SkygroundWarning]) -> None:
    """Add `doubt` to the rows that have one. A pipeline may have given single rows one already."""
    doubts = doubts_by_text(map(asked_text, rows), notices)
    for row in rows:
        if found := doubts[asked_text(row)]:
            row["doubt"] = join_doubts([row.get("doubt", ""), *found])


def without_secrets(text: str) -> str:
    """The text with each URL's password and query left out, since a signed URL's token lies there."""
    return URL_PARTS.sub(r"://\1", text)
