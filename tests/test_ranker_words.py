"""Numerals, labels, slips and synonyms: what the ranker does to a sentence before any network sees it."""

import numpy as np
import pytest
from skyground.processing.ranker_thesaurus import Match, Thesaurus
from skyground.processing.ranker_words import Speller, label_spans, numbers_of, singular, split_words

from skyground.training.ranker import nouns


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("the twenty-third ship", [0, 23, 23, 0]),
        ("#4, 21st, 3th", [0, 4, 0, 21, 0, 3]),
        ("two hundred and first", [201] * 4),
        ("the twentieth one", [0, 20, 1]),
        ("second of three", [2, 0, 3]),
        ("ninety nine", [99, 99]),
    ],
)
def test_numerals(text, numbers):
    assert numbers_of(split_words(text)) == numbers


@pytest.mark.parametrize(
    ("text", "label", "words"),
    [
        ("the Storage-Tanks on the left", "storagetank", "storage tanks"),
        ("the second class 7", "Class_7", "class 7"),
        ("all ferries", "ferry", "ferries"),
        ("the c++ up top", "C++", "c"),
        ("the 船 on the left", "船", "船"),
        ("a ship", "ships", "ship"),
    ],
)
def test_a_label_is_found_however_it_is_spelt(text, label, words):
    [span] = label_spans(split_words(text), [label, "tank"])
    assert " ".join(split_words(text)[span.start : span.end]) == words and span.labels == (label,)


def test_any_one_slip_is_mended_and_real_words_stay():
    familiar = ["second", "leftmost", "harbor", "between", "crane"]
    speller, rng = Speller(familiar, {"crate"}), np.random.default_rng(0)
    for word in familiar * 10:
        at = rng.integers(len(word) - 1)
        start, rest = word[:at], word[at + 1 :]
        for slip in (start + rest, f"{start}q{rest}", f"{start}q{word[at:]}", start + rest[0] + word[at] + rest[1:]):
            assert speller.mend(slip) == word, slip
    assert [speller.mend(word) for word in ("crate", "crates", "zebra", "2nd")] == ["crate", "crates", "zebra", "2nd"]


def test_singulars():
    plurals = ["kilns", "salt marshes", "boxes", "quarries", "houses", "glass", "cactus"]
    assert list(map(singular, plurals)) == ["kiln", "salt marsh", "box", "quarry", "house", "glass", "cactus"]


@pytest.mark.parametrize(
    ("noun", "labels", "match"),
    [
        ("boats", ["ship", "harbor"], Match(["ship"])),
        ("boat", ["ship", "boat"], Match(["boat"])),
        ("baseball field", ["baseballfield", "golffield"], Match(["baseballfield"])),
        ("vehicle", ["car", "truck", "ship"], Match(["car", "truck"])),
        ("car", ["vehicle"], Match(["vehicle"])),
        ("car", ["truck"], Match([])),
        ("court", ["tennis court", "basketball court"], Match(["basketball court", "tennis court"])),
        ("tennis court", ["basketball court"], Match([])),
        ("warehouse", ["building"], Match(["building"], True)),
        ("dredging boat", ["ship"], Match(["ship"], True)),
        ("thing", ["ship", "zorb"], Match(["ship", "zorb"])),
        ("giraffe", ["ship"], Match([])),
    ],
)
def test_nouns_are_matched_with_labels(noun, labels, match):
    assert Thesaurus(nouns.synonyms(), nouns.kinds()).match(noun, labels) == match


def test_a_detectors_own_vocabulary_wins():
    thesaurus = Thesaurus(nouns.synonyms(), nouns.kinds()).extended({"pier": ["pier"], "zorb": ["zorblet"]}, {})
    labels = ["harbor", "pier", "zorb"]
    assert [thesaurus.match(noun, labels).labels for noun in ("pier", "port", "zorblets")] == [
        ["pier"],
        ["harbor"],
        ["zorb"],
    ]
