"""The ways to put a noun and its conditions in order: as prose, keywords or a question; and as typed in a hurry."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from skyground.data.vocabulary import plural
from skyground.modeling import Role
from skyground.processing import split_words
from skyground.training.ranker.grammar import expand, grammar
from skyground.training.ranker.phrases import Phrase, Phraser, Word, fill

COUNTING = ("count", "group")  # these stay with their noun
ADJECTIVE_ORDER = (*COUNTING, "order", "relation", "place", "line", "unread", "size", "shape", "colour")
VERBS = ("that", "which", "whose", "has", "where", ",")


@dataclass
class Description:
    """One mention's words, before they are put in order."""

    phraser: Phraser
    phrases: list[Phrase] = field(default_factory=list)
    alternative: list[Word] = field(default_factory=list)  # "or boat"

    def noun_words(self, is_plural: bool) -> list[Word]:
        first, *rest = split_words(plural(self.phraser.noun) if is_plural else self.phraser.noun)
        owner = self.phraser.owner
        return [Word(first, owner, Role.NOUN), *(Word(word, owner, Role.NOUN_GOES_ON) for word in rest)]


@dataclass
class Syntax:
    participles: Sequence[str]
    rng: random.Random

    def noun_phrase(self, description: Description, article: str | None = None) -> list[Word]:
        """A landmark, with all its conditions in place."""
        is_plural = description.phraser.mention.is_plural
        if article is None:
            article = "the|the|the|those|any|all the|" if is_plural else grammar()["landmark article"]
        return description.phraser.words(article) + self._modified(description, description.phrases, is_plural)

    def _modified(
        self, description: Description, phrases: list[Phrase], is_plural: bool, noun: list[Word] | None = None
    ) -> list[Word]:
        """What follows a landmark describes that landmark, unless a joining word leads back to the noun."""
        rng, words = self.rng, description.phraser.words
        clauses = [phrase for phrase in phrases if phrase.slot not in COUNTING and rng.random() < 0.1]
        inline = [phrase for phrase in phrases if phrase not in clauses]
        inline.sort(key=lambda phrase: ADJECTIVE_ORDER.index(phrase.slot) + rng.gauss(0, 1.2))
        result = [word for phrase in inline for word in phrase.before]
        if noun is None:
            result += words("<harmless>") if rng.random() < 0.03 else []
            noun = description.noun_words(is_plural) + description.alternative
            noun += words("<setting>|<here>") if rng.random() < 0.03 else []
        result += noun
        tails = [(phrase, False) for phrase in inline if phrase.after] + [(phrase, True) for phrase in clauses]
        tails.sort(key=lambda tail: (tail[0].slot == "relation") + 0.4 * tail[1] + rng.gauss(0, 0.35))
        is_behind_landmark = False
        for place, (phrase, is_clause) in enumerate(tails):
            own = self._predicate(phrase) if is_clause else phrase.after
            has_verb = own[0].text in VERBS
            counts_on = not is_clause and phrase.before and phrase.slot in ("order", "relation")
            if (is_behind_landmark and not counts_on) or (place and (is_clause or rng.random() < 0.2)):
                result += words(grammar()["and"])
            elif not has_verb and (is_clause or rng.random() < 0.16):
                result += words(grammar()["plural relative" if is_plural else "relative"])
            elif not has_verb and phrase.slot in ("place", "relation", "order") and rng.random() < 0.16:
                result += words("<sitting>" if rng.random() < 0.75 else rng.choice(self.participles))
            result += own
            is_behind_landmark |= phrase.slot == "relation"
        return result

    def _predicate(self, phrase: Phrase) -> list[Word]:
        """A condition away from its noun, as in "is the second from the left"."""
        is_definite = phrase.before and phrase.slot in ("order", "relation") and self.rng.random() < 0.6
        article = [Word("the", phrase.before[0].owner)] if is_definite else []
        return article + phrase.before + phrase.after

    def prose(self, target: Description) -> list[Word]:
        rng, words, phrases = self.rng, target.phraser.words, list(target.phrases)
        is_plural, front, back = target.phraser.mention.is_plural, [], []
        movable = [phrase for phrase in phrases if phrase.slot not in COUNTING]
        if movable and rng.random() < 0.16:
            moved = rng.choice(movable)
            phrases.remove(moved)
            if moved.after and moved.after[0].text not in VERBS and moved.slot != "unread" and rng.random() < 0.6:
                front = moved.after + words(",|,|,|:||, <find>|there is|, there's|you'll see")
                phrases += [Phrase(moved.slot, moved.before)] if moved.before else []
            else:
                back = words(grammar()["plural follow-up" if is_plural else "follow-up"]) + self._predicate(moved)
        is_every = is_plural and Role.COUNT not in target.phraser.mention.numbers and rng.random() < 0.15
        article = words(grammar()["every" if is_every else "plural article" if is_plural else "article"])
        return front + article + self._modified(target, phrases, is_plural and not is_every) + back

    def keywords(self, target: Description) -> list[Word]:
        parts = [self._predicate(phrase) for phrase in target.phrases if phrase.slot not in COUNTING]
        if self.rng.random() < 0.6:
            parts = [[word for word in part if word.text != "the"] for part in parts]
        self.rng.shuffle(parts)
        groups = [phrase for phrase in target.phrases if phrase.slot in COUNTING]
        noun = self._modified(target, groups, target.phraser.mention.is_plural)
        parts.insert(0 if self.rng.random() < 0.8 else len(parts), noun)
        result = parts[0]
        for before, part in pairwise(parts):
            has_landmark = any(word.owner != target.phraser.owner for word in before)
            result = result + target.phraser.words(",|;" if has_landmark else grammar()["separator"]) + part
        return result

    def question(self, target: Description) -> list[Word]:
        asked = [phrase for phrase in target.phrases if phrase.slot not in COUNTING][-1:]
        if not asked:
            return self.prose(target)
        rest, is_plural = [phrase for phrase in target.phrases if phrase not in asked], target.phraser.mention.is_plural
        kind = "plural question" if is_plural else self.rng.choice(["question", "question", "question of"])
        subject = self._modified(target, rest, kind != "question")
        return target.phraser.words(grammar()[kind], A=subject, B=self._predicate(asked[0]))

    def partitive(self, target: Description) -> tuple[list[Word], bool]:
        """As in "of all the ships, the largest one". Also says whether the words can stand in a frame."""
        words = target.phraser.words
        picked = max(target.phrases, key=lambda phrase: (phrase.slot == "order", phrase.slot not in COUNTING))
        whole = self._modified(target, [phrase for phrase in target.phrases if phrase is not picked], True)
        one = words("one" if not picked.before or self.rng.random() < 0.5 else "")
        part = words("the") + picked.before + one + picked.after
        template = self.rng.choice([grammar()["partitive"][0], *grammar()["partitive"]])
        return words(template, A=whole, B=part), template.startswith("B")


def roughened(words: list[Word], rng: random.Random) -> list[Word]:
    """As typed in a hurry: slips of the keyboard, no articles, a word of hesitation."""
    words = list(words)
    if rng.random() < 0.06:
        words = [word for word in words if word.text not in ("the", "a") or word.role is not Role.OTHER]
    if rng.random() < 0.06:
        place = rng.choice([place for place, word in enumerate(words) if word.role is Role.OTHER] or [0])
        words[place:place] = fill(expand("<hedge>", rng), None, {})
    for _ in range(rng.choices(range(3), [78, 17, 5])[0]):
        [place] = rng.choices(range(len(words)), [min(len(word.text), 6) ** 2 for word in words])
        if len(text := words[place].text) > 2 and text.isalpha():
            words[place] = words[place]._replace(text=_mistyped(text, rng))
    return words


def _mistyped(word: str, rng: random.Random) -> str:
    place, letter = rng.randrange(1, len(word)), rng.choice("abcdefghiklmnoprstuwy")
    start, rest = word[:place], word[place + 1 :]
    swapped = start[:-1] + word[place] + start[-1] + rest
    return rng.choice(
        [swapped, swapped, start + rest, start + rest, start + letter + rest, start + word[place] * 2 + rest]
    )
