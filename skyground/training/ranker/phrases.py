"""Draw a condition at random, and put it into words that remember whom they describe."""

import random
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from skyground.data.expressions import is_held_out
from skyground.data.vocabulary import plural
from skyground.modeling import COLOURS, DIRECTIONS, SIDES, SLOTS, Mention, Role
from skyground.processing import NUMBER_WORDS, split_words
from skyground.training.ranker.grammar import Template, expand, grammar

BLANK = re.compile(r"\b([A-Z])\b")
COLOUR_WEIGHTS = {"red": 4, "white": 4, "blue": 4, "green": 3, "gray": 3, "black": 3, "yellow": 2, "orange": 2}
ORDER_WEIGHTS = {"most": 24, "largest": 8, "smallest": 6, "central": 2, "first": 2, "last": 2}
RELATION_WEIGHTS = {"side": 20, "nearest": 12, "beside": 7, "between": 7, "near": 4, "farthest": 4, "inside": 3}
RELATION_WEIGHTS |= {"adjacent": 4, "around": 2, "similar": 2}
PLACE_WEIGHTS = {"side": 24, "middle": 5, "half": 3, "border": 2}


class Word(NamedTuple):
    text: str
    owner: int | None = None  # the place of the mention that it describes
    role: Role = Role.OTHER


@dataclass
class Phrase:
    """A condition's words before and after the noun."""

    slot: str
    before: list[Word] = field(default_factory=list)
    after: list[Word] = field(default_factory=list)


class Phraser:
    """Each method sets a condition on the mention, and returns its words."""

    def __init__(self, mention: Mention, owner: int, noun: str, rng: random.Random) -> None:
        self.mention, self.owner, self.noun, self.rng = mention, owner, noun, rng

    def words(self, template: Template, **blanks: list[Word]) -> list[Word]:
        return fill(self.say(template), self.owner, blanks)

    def choose(self, slot: str, weights: dict[str, int] | None = None) -> tuple[str, str]:
        """A concept by its weight, then one of its directions: a side more often than a corner."""
        values = [value.partition(" ")[::2] for value in SLOTS[slot]]
        concepts = list(dict.fromkeys(concept for concept, _ in values))
        [concept] = self.rng.choices(concepts, [(weights or {}).get(name, 1) for name in concepts])
        directions = [direction for name, direction in values if name == concept]
        is_corner_common = slot == "place"
        shares = [
            (1 if is_corner_common or name in SIDES else 0.3) * (2 if name in list(DIRECTIONS)[:8] else 1)
            for name in directions
        ]
        return concept, self.rng.choices(directions, shares)[0]

    def say(self, template: Template, direction: str = "", **forms: str) -> str:
        """Never in a wording that `skyground describe --held-out` keeps for measuring."""
        forms |= grammar()["directions"].get(direction, {}) | {"nouns": plural(self.noun)}
        while is_held_out(text := expand(template, self.rng, forms)):
            pass
        return text

    def phrase(self, slot: str, text: str, **blanks: list[Word]) -> Phrase:
        before, after = re.split(r"\bN\b", text)
        return Phrase(slot, fill(before, self.owner, blanks), fill(after, self.owner, blanks))

    def numerals(self, role: Role) -> dict[str, list[Word]]:
        """A number as K and as C. Small ones come up most."""
        lowest = 2 if role is Role.COUNT else 1
        highest = self.rng.choices([3, 6, 12, 40, 130], [5, 4, 3, 2, 0.4] if role is Role.RANK else [5, 3, 1, 0.2, 0])
        number = self.rng.randint(lowest, highest[0])
        self.mention.numbers[role] = number
        spellings = {"K": _numeral(number, True, self.rng), "C": _numeral(number, False, self.rng)}
        return {name: [Word(word, self.owner, role) for word in text.split()] for name, text in spellings.items()}

    def place(self) -> Phrase:
        concept, direction = self.choose("place", PLACE_WEIGHTS)
        self.mention.slots["place"] = f"{concept} {direction}".strip()
        templates = grammar()["place"]
        options = templates[concept]
        if concept == "side":
            options = (
                options
                + templates["straight side" if direction in SIDES else "diagonal side"][: 1 + (self.rng.random() < 0.5)]
            )
        elif concept == "half" and direction not in SIDES:
            options = templates["diagonal half"]
        return self._perhaps_denied(self.phrase("place", self.say(options, direction)))

    def size(self) -> Phrase:
        concept = self.mention.slots["size"] = self.choose("size", {"small": 3, "large": 3})[0]
        templates = grammar()["size"][concept]
        return self._perhaps_denied(self.phrase("size", self.say([templates[0], *templates, templates[0]])))

    def shape(self) -> Phrase:
        concept = self.mention.slots["shape"] = self.choose("shape", {"long": 3, "round": 2, "square": 2})[0]
        templates = grammar()["shape"][concept]
        return self._perhaps_denied(self.phrase("shape", self.say([templates[0], *templates])))

    def colour(self) -> Phrase:
        templates, rng = grammar()["colour"], self.rng
        hues = COLOURS[:-2]
        first, second = rng.choices(hues, [COLOUR_WEIGHTS.get(name, 1) for name in hues], k=2)
        shade, chance = rng.choice(COLOURS[-2:]), rng.random()
        names, text = [first], f"({templates['names'][first]})"
        if chance < 0.06:
            names, text = [shade], templates[f"{shade} alone"]
        elif chance < 0.13:
            names, text = [shade, first], f"({templates['names'][shade]}) {first}"
        elif chance < 0.27 and first != second:
            joint = rng.choice(["and", "and", "and", "and", "&", "/", "", "or", "or"])
            names, text = [first, second], f"{text} {joint} ({templates['names'][second]})"
            self.mention.flags |= {"either colour"} if joint == "or" else set()
        is_denied = len(names) == 1 and rng.random() < 0.12
        self.mention.flags |= {f"not {name}" if is_denied else name for name in names}
        return self.phrase("colour", self.say(templates["denied" if is_denied else "said"]), X=self.words(text))

    def order(self, slot: str = "order") -> Phrase:
        """A `group` is an order with a count, as in "the three largest"."""
        concept, direction = self.choose(slot, ORDER_WEIGHTS)
        self.mention.slots[slot] = f"{concept} {direction}".strip()
        is_diagonal = direction and direction not in SIDES
        templates = grammar()["order"]["diagonal most" if is_diagonal else concept]
        rank_share = {"most": 0.1 if is_diagonal else 0.45, "first": 0.9, "median": 0}.get(concept, 0.22)
        if slot == "group":
            return self._numbered(slot, templates, "counted", direction)
        if self.rng.random() < (0.25 if self.mention.is_plural else 0.005):
            self.mention.flags.add("not order")
            kept_out = self.phrase(slot, self.say(templates["plain"][0], direction))
            denial = self.words("(except|except for|but|but not|other than|apart from|that is not|that isn't) the")
            return Phrase(slot, [], denial + kept_out.before + kept_out.after)
        if self.mention.is_plural or self.rng.random() >= rank_share:
            if "runner-up" in templates and not self.mention.is_plural and self.rng.random() < 0.04:
                self.mention.flags.add("runner-up")
                return self.phrase(slot, self.say(templates["runner-up"], direction))
            return self.phrase(slot, self.say(templates["plain"], direction))
        if direction in ("top", "bottom") and self.rng.random() < 0.12:
            templates = grammar()["order"]["downwards" if direction == "top" else "upwards"]
        return self._numbered(slot, templates, "ranked", direction)

    def line(self) -> Phrase:
        concept, direction = self.choose("line", {"line": 6})
        self.mention.slots["line"] = f"{concept} {direction}"
        kinds = {"top": ["first line"], "left": ["first line"], "bottom": ["last line"], "right": ["last line"]}
        kind = (
            self.rng.choice(["line", "line", "ranked line", *kinds.get(direction, [])])
            if concept == "line"
            else concept
        )
        noun = "column" if DIRECTIONS[direction][0] else "row|row|row|line"
        blanks = self.numerals(Role.LINE) if kind in ("ranked line", "first line") else {}
        return self.phrase("line", self.say(grammar()["line"][kind], direction, line=noun), **blanks)

    def count(self) -> Phrase:
        return self.phrase("count", "C N", **self.numerals(Role.COUNT))

    def unread(self, adjective: str) -> Phrase:
        phrase = self.phrase("unread", self.say([f"{adjective} N", grammar()["unread"][0], *grammar()["unread"]]))
        before, after = ([word._replace(role=Role.UNREAD) for word in part] for part in (phrase.before, phrase.after))
        return Phrase("unread", before, after)

    def _numbered(self, slot: str, templates: dict[str, list[str]], kind: str, direction: str) -> Phrase:
        blanks = self.numerals(Role.RANK if kind == "ranked" else Role.COUNT)
        if kind in templates:
            return self.phrase(slot, self.say(templates[kind], direction), **blanks)
        before, after = re.split(r"\bN\b", self.say(templates["plain"], direction))
        if kind == "ranked":
            text = f"K {before} N {after}" if before else f"N K {after}"
        else:
            text = self.say(f"C {before} N {after}|C {before} N {after}|top C {before} N {after}|{before} C N {after}")
        return self.phrase(slot, text, **blanks)

    def _perhaps_denied(self, phrase: Phrase) -> Phrase:
        if self.rng.random() >= 0.05:
            return phrase
        self.mention.flags.add(f"not {phrase.slot}")
        if phrase.before and self.rng.random() < 0.25:
            return Phrase(phrase.slot, self.words("non") + phrase.before, phrase.after)
        return Phrase(phrase.slot, [], self.words(grammar()["denial"]) + phrase.before + phrase.after)


def fill(text: str, owner: int | None, blanks: dict[str, list[Word]]) -> list[Word]:
    """A capital letter stands for one of the `blanks`."""
    parts = BLANK.split(text)
    words: list[Word] = []
    for place, part in enumerate(parts):
        if place % 2:
            words += blanks[part]
        elif part.startswith("'s") and words:
            words[-1] = words[-1]._replace(text=f"{words[-1].text}'s")
            words += [Word(word, owner) for word in split_words(part[2:])]
        else:
            words += [Word(word, owner) for word in split_words(f" {part} ")]
    return words


def _numeral(number: int, is_ordinal: bool, rng: random.Random) -> str:
    if number > 100 or rng.random() < (0.25 if number < 13 else 0.6):
        ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if number // 10 % 10 == 1 else number % 10, "th")
        return f"{number}{rng.choice([*[ending] * 15, 'th']) if is_ordinal else ''}"
    if number in NUMBER_WORDS:
        return NUMBER_WORDS[number][is_ordinal]
    return f"{NUMBER_WORDS[number // 10 * 10][0]} {NUMBER_WORDS[number % 10][is_ordinal]}"
