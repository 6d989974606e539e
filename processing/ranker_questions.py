"""One sentence about one image: the boxes that it may speak of, and what to say of its answer."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .pipeline_base import box_dict
from .pipeline_notices import IgnoredWordWarning, NothingFitsWarning, Row, SkygroundWarning
from .ranker_candidates import BELIEVED, Pool
from .ranker_finders import Finder, Named, Noun
from .ranker_words import Sentence, singular
from .text_vocabulary import ANY_OBJECT


class Mention(Protocol):
    start: int  # of its noun's words
    end: int
    slots: dict[str, str]
    flags: set[str]
    is_plural: bool


class Reading(Protocol):
    """The model's, whose class cannot be imported here."""

    mentions: list[Mention]  # the first is sought
    unread: list[int]  # words
    needs_pixels: bool


def nouns_of(sentence: Sentence, reading: Reading) -> dict[int, Noun]:
    """By the place of their mention."""
    nouns = (_noun(sentence, mention, place == 0) for place, mention in enumerate(reading.mentions))
    return {place: noun for place, noun in enumerate(nouns) if noun}


def _noun(sentence: Sentence, mention: Mention, is_sought: bool) -> Noun | None:
    """None for a mention that needs no boxes of its own."""
    words = sentence.noun_at(mention.start, mention.end)
    is_label = any(span.start < words.stop and words.start < span.end for span in sentence.spans)
    if "pronoun" in mention.flags and not is_label:
        return Noun(ANY_OBJECT, ANY_OBJECT) if is_sought else None
    if not is_sought and "relation" not in mention.slots:
        return None
    typed = " ".join(sentence.typed[words])
    return Noun(singular(typed) if mention.is_plural else typed, " ".join(sentence.words[words]))


class Question:
    def __init__(self, text: str, sentence: Sentence, reading: Reading, finder: Finder) -> None:
        self.text, self.sentence, self.reading = text, sentence, reading
        self.nouns = nouns_of(sentence, reading)
        self.found = dict(zip(self.nouns, finder.find(list(self.nouns.values())), strict=True))
        self.pool, self.named = self._gather()

    @property
    def is_plural(self) -> bool:
        return self.reading.mentions[0].is_plural

    def _gather(self) -> tuple[Pool, np.ndarray]:
        """The boxes that some noun names, and for each the words that do."""
        pools, parts, columns = {id(found.pool): found.pool for found in self.found.values()}, [], []
        for pool in pools.values():
            named = np.zeros((len(pool), len(self.sentence.words) + 1), bool)
            for place, found in self.found.items():
                if found.pool is pool:
                    named[pool.has_label(found.match.labels), self.reading.mentions[place].start] = True
            rows = np.flatnonzero(named.any(1))
            parts.append(pool[rows])
            columns.append(named[rows])
        gathered = Pool.join(parts), np.concatenate(columns)
        return _each_once(*gathered) if len(parts) > 1 else gathered

    def row(self, place: int, score: float) -> Row:
        label = self.found[0].name if self.pool.labels[place] in self.found[0].match.labels else None
        box, doubt = box_dict(self.pool.boxes[place].tolist()), self.pool.doubts[place]
        row = {"score": score, "text": self.text, "label": label or self.pool.labels[place], "box": box}
        return row | {"doubt": doubt} if doubt else row

    def placeholder(self, frame: Sequence[float]) -> Row:
        """For the form that always has a box."""
        return {"score": 0.0, "text": self.text, "label": self.nouns[0].typed, "box": box_dict(frame)}

    def nothing_fits(self, has_miss: bool) -> SkygroundWarning:
        missing = [repr(self.nouns[place].typed) for place, found in self.found.items() if not _is_present(found)]
        message = f"nothing fits {self.text!r}"
        message += f": no {' and no '.join(dict.fromkeys(missing))} was found" if missing else ""
        return NothingFitsWarning(message + ("; the box is only the nearest miss" if has_miss else ""), [self.text])

    def notices(self) -> list[SkygroundWarning]:
        """What the answer leaves out of account."""
        notices: list[SkygroundWarning] = []
        for place, found in self.found.items():
            notices += [type(notice)(notice.message, [self.text], notice.doubt) for notice in found.notices]
            if found.match.is_loose:
                labels = ", ".join(map(repr, found.match.labels))
                message = f"{self.nouns[place].typed!r} in {self.text!r} was taken to mean {labels}"
                notices.append(IgnoredWordWarning(message, [self.text], "similar label"))
        if unused := self._unused_words():
            reason = "the ranker goes by class, place, order, size, shape, colour and neighbours"
            notices.append(IgnoredWordWarning(f"{unused!r} in {self.text!r} was ignored: {reason}", [self.text]))
        return notices

    def _unused_words(self) -> str:
        sought, *landmarks = self.reading.mentions
        if sought.start == sought.end and not sought.slots and sought.flags <= {"pronoun", "plural"}:
            return self.text
        unrelated = [
            word for other in landmarks if "relation" not in other.slots for word in range(other.start, other.end)
        ]
        labelled = {word for span in self.sentence.spans for word in range(span.start, span.end)}
        return " ".join(
            self.sentence.typed[word] for word in sorted({*unrelated, *set(self.reading.unread) - labelled})
        )


def _each_once(pool: Pool, named: np.ndarray) -> tuple[Pool, np.ndarray]:
    """A box that two searches gave is one object with both names, or a yacht would be the ship nearest itself."""
    _, firsts, twins = np.unique(pool.boxes, axis=0, return_index=True, return_inverse=True)
    np.logical_or.at(named, firsts[twins.ravel()], named.copy())
    kept = np.sort(firsts)
    return pool[kept], named[kept]


def _is_present(found: Named) -> bool:
    return bool((found.pool.has_label(found.match.labels) & (found.pool.confidences >= BELIEVED)).any())
