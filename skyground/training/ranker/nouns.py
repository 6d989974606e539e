"""Nouns for generated sentences: real classes, compounds, and names that mean nothing."""

import random
from collections.abc import Iterable, Sequence

from skyground.data.vocabulary import named_classes, other_things, singular_wordings
from skyground.modeling import COLOURS
from skyground.processing import ANY_OBJECT
from skyground.training.ranker.grammar import common_words, entries, expand, grammar

# A synonym with one of these, such as "round tank", is a noun with a condition.
DESCRIBING = {*COLOURS, "round", "single", "top", "parked", "heavy", "small", "large", "over", "for", "and"}
ADJECTIVE_ENDINGS = ("ous", "ful", "ical", "ive", "less", "able", "ian", "ary", "ky", "ty", "dy")
MISLEADING = "small|large|big|long|red|blue|white|green|black|top|left|round|north|first|damaged|new|light|middle"


def kinds() -> dict[str, list[str]]:
    return {name: entries(text) for name, text in grammar()["kinds"].items()}


def synonyms() -> dict[str, list[str]]:
    """Every class that the ranker can match by another name, with its other names."""
    extra = {name: entries(text) for name, text in grammar()["synonyms"].items()}
    names = dict.fromkeys([*named_classes(), *extra, *(kind for own in kinds().values() for kind in own)])
    return {name: [*singular_wordings(name)[1:], *extra.get(name, [])] for name in names}


def lexicon() -> list[str]:
    """The words that a typing slip is mended to."""
    names = (name for own, others in synonyms().items() for name in (own, *others))
    return list(dict.fromkeys([*common_words(), *(word for name in names for word in name.split())]))


class Nouns:
    def __init__(self, classes: Sequence[str], tokens: Iterable[str]) -> None:
        names = [name for own, others in synonyms().items() if own != ANY_OBJECT for name in (own, *others)]
        self.common = [*classes, *(name for name in named_classes() if name != ANY_OBJECT), "tank", "plane", "boat"]
        self.real = [name for name in names if DESCRIBING.isdisjoint(name.split())]
        self.real += [name for name in (*other_things(), *entries(grammar()["nouns"])) if name not in DESCRIBING]
        self.modifiers, self.syllables = entries(grammar()["modifiers"]), grammar()["syllables"].split()
        taken = set(common_words())
        self.rare = sorted(word for word in tokens if word.isascii() and word.isalpha() and word not in taken)
        self.adjectives = [word for word in self.rare if word.endswith(ADJECTIVE_ENDINGS)] or ["famous"]
        self.participles = [word for word in self.rare if word.endswith(("ed", "ing"))] or ["waiting"]

    def draw(self, rng: random.Random) -> tuple[str, str | None]:
        """A noun, and the label that the ranker is told of, if any."""
        chance = rng.random()
        if chance < 0.72:
            noun = rng.choice(self.common if chance < 0.36 else self.real)
            return noun, noun if rng.random() < 0.55 else None
        if chance < 0.82:
            head = rng.choice(self.real).split()[-1]
            noun = f"{rng.choice(self.modifiers)} {head}"
            return noun, rng.choice([noun, head, None, None])
        if chance < 0.91:
            noun = " ".join(self._strange_word(rng) for _ in range(rng.choice([1, 1, 1, 2])))
            return noun, noun if rng.random() < 0.75 else None
        code = f"({grammar()['code words']}) ({rng.randint(0, 30)}|{rng.choice('abcdx')}|two|one)"
        options = [code, code, f"({MISLEADING}) {rng.choice(self.real)}", f"{rng.choice(self.real)} ({MISLEADING}|2|b)"]
        options += [
            f"{rng.choice('abcfkqxz')}({rng.randint(1, 99)}| {rng.randint(1, 99)}|{rng.choice('xyz')}|)",
            "船|ꙮ|été",
        ]
        noun = expand(options, rng)
        return noun, noun

    def _strange_word(self, rng: random.Random) -> str:
        if self.rare and rng.random() < 0.4:
            return rng.choice(self.rare)
        return "".join(rng.choices(self.syllables, k=rng.randint(2, 3)))
