"""A sentence as words: its numerals, its slips of the keyboard, and the places where it names a known label."""

import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)?|[^\w\s\-–]|(?<=\s)[-–](?=\s)")
DIGITS = re.compile(r"(?:no|nr)?([0-9]{1,6})(?:st|nd|rd|th|d)?")
PLURAL_ENDING = re.compile(r"((?<=ss|ch|sh)|(?<=x))es$|(?<![su])s$")
MOST_LABEL_WORDS = 12
ENDINGS = {"'s": "", "s": "", "es": "", "ies": "y", "ves": "f", "men": "man", "people": "person"}  # and the singular's

_SMALL = """
    one:first two:second three:third four:fourth five:fifth six:sixth seven:seventh eight:eighth nine:ninth ten:tenth
    eleven:eleventh twelve:twelfth thirteen:thirteenth fourteen:fourteenth fifteen:fifteenth sixteen:sixteenth
    seventeen:seventeenth eighteen:eighteenth nineteen:nineteenth
"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
# For each number that is one word, its cardinal and its ordinal.
NUMBER_WORDS = {number: tuple(pair.split(":")) for number, pair in enumerate(_SMALL.split(), 1)}
NUMBER_WORDS |= {10 * tens: (word, f"{word[:-1]}ieth") for tens, word in enumerate(_TENS.split(), 2)}
NUMBER_WORDS[100] = ("hundred", "hundredth")
VALUES = {word: number for number, words in NUMBER_WORDS.items() for word in words}
VALUES |= {"pair": 2, "couple": 2, "both": 2, "trio": 3, "dozen": 12, "forth": 4}


class Span(NamedTuple):
    start: int
    end: int
    labels: tuple[str, ...]


class Sentence(NamedTuple):
    typed: list[str]
    words: list[str]  # the same, mended
    spans: list[Span]

    def noun_at(self, start: int, end: int) -> slice:
        """A noun's words, with the whole of any label that they are part of."""
        touched = [span for span in self.spans if span.start < end and start < span.end]
        return slice(min([start, *(span.start for span in touched)]), max([end, *(span.end for span in touched)]))


def split_words(text: str) -> list[str]:
    """In lower case. Hyphens and underscores part words, and each other sign is a word."""
    plain = unicodedata.normalize("NFKC", text).replace("’", "'").lower()
    invisible = {ord(sign): None for sign in set(plain) if not sign.isspace() and _is_invisible(sign)}
    return WORD.findall(plain.translate(invisible))


@lru_cache(maxsize=1024)
def _is_invisible(sign: str) -> bool:
    """To BERT's tokenizer, which would leave a word of such signs without a token."""
    return sign == "\ufffd" or unicodedata.category(sign).startswith(("C", "Mn"))


def squashed(text: str) -> str:
    """What "Storage-Tank", "storagetank" and "storage tank" have in common."""
    words = split_words(text)
    return "".join(word for word in words if word[0].isalnum()) or "".join(words)


def singulars(name: str) -> list[str]:
    """The name, and each singular that it may be the plural of."""
    return [name, *(name.removesuffix(old) + new for old, new in ENDINGS.items() if name.endswith(old) and name != old)]


def singular(name: str) -> str:
    """The likeliest, so that "kilns" and "kiln" ask a detector for the same thing."""
    return name.removesuffix("ies") + "y" if name.endswith("ies") else PLURAL_ENDING.sub("", name)


def numbers_of(words: Sequence[str]) -> list[int]:
    """Each word's value as a numeral, or 0. All the words of "twenty third" have 23."""
    numbers = [int(found[1]) if (found := DIGITS.fullmatch(word)) else VALUES.get(word, 0) for word in words]
    start = 0
    for place, word in enumerate(words):
        before = place - 2 if place > 1 and words[place - 2 : place] == ["hundred", "and"] else place - 1
        total, own = numbers[before] if place and words[before] in VALUES else 0, VALUES.get(word, 0)
        # "The twentieth one" is no sum.
        is_open = total > 0 and not words[before].endswith(("th", "st", "rd", "second"))
        if is_open and own == 100 and total < 10:
            numbers[start : place + 1] = [100 * total] * (place + 1 - start)
        elif is_open and own and ((total % 100 == 0 and own < 100) or (total % 10 == 0 and total > 10 and own < 10)):
            numbers[start : place + 1] = [total + own] * (place + 1 - start)
        elif own:
            start = place
    return numbers


def label_spans(words: Sequence[str], labels: Sequence[str]) -> list[Span]:
    """Where the words spell a label or its plural. Of two spans that overlap, the longer stays."""
    by_spelling, spans = _by_spelling(tuple(labels)), []
    is_solid = [word[0].isalnum() or word in by_spelling for word in words]
    for start in compress(range(len(words)), is_solid):
        spelt = ""
        for last in range(start, min(start + MOST_LABEL_WORDS, len(words))):
            if is_solid[last]:
                spelt += words[last]
                if found := by_spelling.get(spelt):
                    spans.append(Span(start, last + 1, found))
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: span.start - span.end):
        if all(span.end <= other.start or other.end <= span.start for other in kept):
            kept.append(span)
    return sorted(kept)


@lru_cache(maxsize=8)
def _by_spelling(labels: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for label in labels:
        found[squashed(label)] = (*found.get(squashed(label), ()), label)
    forms: dict[str, tuple[str, ...]] = {}
    for spelling, own in found.items():
        plurals = (spelling.removesuffix(old) + new for new, old in ENDINGS.items() if spelling.endswith(old))
        forms |= {form: own for form in (*plurals, *singulars(spelling)) if len(form) > 2}
    return forms | found


class Speller:
    """Mends a word that is one slip away from a familiar one, unless it is a word itself."""

    def __init__(self, familiar: Iterable[str], real_words: Container[str]) -> None:
        self.real_words = real_words
        self.ranks = {word: rank for rank, word in enumerate(dict.fromkeys(familiar))}  # the commonest first
        self.by_deletion: dict[str, list[str]] = {}
        for word in self.ranks:
            for form in _deletions(word):
                self.by_deletion.setdefault(form, []).append(word)

    def __contains__(self, word: str) -> bool:
        return word in self.ranks

    def mend(self, word: str) -> str:
        is_real = word in self.ranks or any(form in self.real_words for form in singulars(word))
        if is_real or len(word) < 3 or not word.isalpha():
            return word
        near = {other for form in _deletions(word) for other in self.by_deletion.get(form, ())}
        costs = {other: cost for other in near if (cost := _slip_cost(word, other))}
        return min(costs, key=lambda other: (costs[other], self.ranks[other]), default=word)


def is_slip_of(typed: str, meant: str) -> bool:
    """By a letter left out or two swapped. A wrong letter too often makes another word that was meant."""
    if len(typed) == len(meant):
        return _slip_cost(typed, meant) == 1
    return len(meant) > 3 and typed in _deletions(meant)


def _deletions(word: str) -> set[str]:
    return {word, *(word[:place] + word[place + 1 :] for place in range(len(word)))}


def _slip_cost(typed: str, meant: str) -> int:
    """The lower, the likelier: two letters swapped, one too many or too few, one wrong. 0 if it takes more."""
    if len(typed) != len(meant):
        return 2 if len(meant) > 2 else 0
    wrong = [place for place, (one, other) in enumerate(zip(typed, meant, strict=True)) if one != other]
    if len(wrong) == 2 and wrong[1] == wrong[0] + 1 and sorted(typed) == sorted(meant):
        return 1
    return 3 if len(wrong) == 1 and len(meant) > 3 else 0
