"""Generate a sentence together with its meaning, in one of the many ways that people build one."""

import random
import re
from dataclasses import dataclass, field

from skyground.data.expressions import is_held_out
from skyground.modeling import SIDES, Mention, Role
from skyground.processing import split_words
from skyground.training.ranker.grammar import Template, expand, grammar
from skyground.training.ranker.nouns import Nouns
from skyground.training.ranker.phrases import RELATION_WEIGHTS, Phrase, Phraser, Word, fill
from skyground.training.ranker.syntax import Description, Syntax

CONDITION_WEIGHTS = {"order": 30, "relation": 34, "place": 17, "colour": 17, "size": 8, "shape": 6, "line": 2}
CONDITION_WEIGHTS |= {"group": 2, "unread": 3}
LANDMARK_WEIGHTS = {"place": 10, "colour": 10, "order": 8, "size": 6, "shape": 2, "relation": 2, "unread": 0.5}


@dataclass
class Sentence:
    words: list[Word] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # that the ranker is told of


class Composer:
    """Makes one sentence."""

    def __init__(self, nouns: Nouns, rng: random.Random) -> None:
        self.nouns, self.rng, self.sentence = nouns, rng, Sentence()
        self.syntax = Syntax(nouns.participles, rng)
        self.introduced: list[Word] = []  # a landmark that comes first, and is later called "it"

    def compose(self) -> Sentence:
        rng = self.rng
        target = self._describe(None, rng.random() < 0.17, rng.choices(range(5), [3, 52, 31, 11, 3])[0])
        is_plural, chance = target.phraser.mention.is_plural, rng.random()
        is_framed, has_two_orders = True, {"group", "order"} <= target.phraser.mention.slots.keys()
        if has_two_orders or (chance < 0.1 and target.phrases and not is_plural):
            words, is_framed = self.syntax.partitive(target)
        elif chance < 0.17 and target.phrases and not self.introduced:
            words, is_framed = self.syntax.question(target), False
        elif chance < 0.25 and target.phrases:
            words = self.syntax.keywords(target)
        else:
            words = self.syntax.prose(target)
            words += self._second_wish(target) if target.phrases and rng.random() < 0.015 else []
        if self.introduced:
            words = self._around(grammar()["landmark first"], L=self.introduced, T=words)
        elif is_framed:
            words = self._around(grammar()["plural frame" if is_plural else "frame"], T=words)
        if rng.random() < 0.1:
            other, label = self.nouns.draw(rng)
            self.sentence.labels += [label] if label else []
            words = self._around(grammar()["opening"], X=[Word(word) for word in split_words(other)]) + words
        self.sentence.words = words
        return self.sentence

    def _around(self, template: Template, **blanks: list[Word]) -> list[Word]:
        while is_held_out(text := expand(template, self.rng)):
            pass
        words = fill(text, None, blanks)
        # No list has every way to be polite, so any word may turn up among these.
        strange = (Word(self.rng.choice(self.nouns.rare or [word.text])) for word in words)
        is_kept = (word.owner is not None or self.rng.random() > 0.06 for word in words)
        return [word if kept else other for word, kept, other in zip(words, is_kept, strange, strict=True)]

    def _second_wish(self, target: Description) -> list[Word]:
        """It becomes a landmark with no relation, which is reported as ignored."""
        other = self._describe(target.phraser.owner, False, 1)
        return other.phraser.words(grammar()["second wish"]) + self.syntax.noun_phrase(other, "the")

    def _describe(self, parent: int | None, is_plural: bool, count: int) -> Description:
        rng, mention = self.rng, Mention(parent=parent, flags={"plural"} if is_plural else set())
        self.sentence.mentions.append(mention)
        if count and rng.random() < (0.02 if parent is None else 0.08):
            mention.flags.add("pronoun")
            noun = expand(grammar()["anything" if parent is None else "pronoun"], rng)
        else:
            noun, label = self.nouns.draw(rng)
            self.sentence.labels += [label] if label else []
        description = Description(Phraser(mention, len(self.sentence.mentions) - 1, noun, rng))
        weights = dict(CONDITION_WEIGHTS if parent is None else LANDMARK_WEIGHTS)
        if is_plural and parent is None:
            weights |= {"order": 5, "group": 12}
        for _ in range(count):
            [slot] = rng.choices(list(weights), list(weights.values()))
            weights[slot] = weights[slot] * 0.5 if slot == "relation" else 0
            if slot == "relation":
                description.phrases.append(self._relate(description))
            elif slot == "group":
                if Role.COUNT not in mention.numbers and not (is_plural and "order" in mention.slots):
                    description.phrases.append(description.phraser.order("group"))
                    weights["order"] = 0
            elif slot == "unread":
                description.phrases.append(description.phraser.unread(rng.choice(self.nouns.adjectives)))
            elif slot != "order" or not mention.numbers.keys() & {Role.RANK, Role.COUNT}:
                description.phrases.append(getattr(description.phraser, slot)())
        if "group" in mention.slots and not is_plural and "order" not in mention.slots:
            if Role.RANK in mention.numbers:
                mention.flags.add("plural")
            else:
                description.phrases.append(description.phraser.order())
        is_counted = Role.COUNT in mention.numbers or "order" in mention.slots
        if is_plural and parent is None and not is_counted and rng.random() < 0.08:
            description.phrases.insert(0, description.phraser.count())
        if parent is None and "pronoun" not in mention.flags and rng.random() < 0.02:
            other = self._describe(description.phraser.owner, False, 0)
            other.phraser.mention.slots["relation"] = "or"
            joint = other.phraser.words("and|and|or|&|and the" if is_plural else "or|or|/")
            description.alternative = joint + other.noun_words(is_plural)
        return description

    def _landmark(self, subject: Description, relation: str, is_plural: bool = False) -> Description:
        count = self.rng.choices(range(3), [55, 36, 9] if subject.phraser.mention.parent is None else [85, 15, 0])[0]
        landmark = self._describe(subject.phraser.owner, is_plural, count)
        landmark.phraser.mention.slots["relation"] = relation
        return landmark

    def _relate(self, subject: Description) -> Phrase:
        rng, templates, mention = self.rng, grammar()["relation"], subject.phraser.mention
        concept, direction = subject.phraser.choose("relation", RELATION_WEIGHTS | {"or": 0})
        if concept == "between":
            return self._between(subject)
        is_plural = rng.random() < (0.5 if concept == "except" else 0.08)
        landmark = self._landmark(subject, f"{concept} {direction}".strip(), is_plural)
        phraser, blanks, article = landmark.phraser, {}, None
        options = templates.get(f"{concept} {direction}") or templates[concept]
        if concept == "side" and direction not in SIDES:
            options = options + templates["diagonal side"]
        is_free = not (mention.slots.keys() & {"order", "group"} or mention.numbers.keys() & {Role.RANK, Role.COUNT})
        is_free = is_free and mention.parent is None
        if concept in ("nearest", "farthest") and is_free and rng.random() < 0.4:
            kind = "counted" if mention.is_plural else rng.choice(["ranked", "around"])
            blanks = (
                {} if kind == "around" else subject.phraser.numerals(Role.COUNT if mention.is_plural else Role.RANK)
            )
            text = phraser.say(templates[f"{concept} {kind}"])
        elif f"denied {concept}" in templates and rng.random() < 0.12:
            phraser.mention.flags.add("not relation")
            text, article = f"N {phraser.say(templates[f'denied {concept}'])}", ""
        elif concept not in ("except", "nearest", "farthest") and rng.random() < 0.05:
            phraser.mention.flags.add("not relation")
            text = f"N {expand(grammar()['denial'], rng)} {phraser.say(options, direction)}"
        else:
            text = f"N {phraser.say(options, direction)}"
        is_possessive = "L's" in text and (landmark.phrases or is_plural)
        text = re.sub(r"L's (.*)", r"the \1 of L", text) if is_possessive else text
        words = self.syntax.noun_phrase(landmark, article)
        is_alone = mention.parent is None and not self.introduced and "pronoun" not in phraser.mention.flags
        if is_alone and article is None and rng.random() < 0.07:
            self.introduced, words = words, phraser.words("them" if is_plural else "it|it|it|that")
            text = text.replace("L's", "its")
        return phraser.phrase("relation", text, L=words, **blanks)

    def _between(self, subject: Description) -> Phrase:
        templates, is_pair = grammar()["relation"], self.rng.random() < 0.4
        first = self._landmark(subject, "between", is_pair)
        if is_pair:
            words = self.syntax.noun_phrase(first, grammar()["two"])
            return first.phraser.phrase("relation", f"N {first.phraser.say(templates['between'])}", L=words)
        second = self._landmark(subject, "between")
        words, others = self.syntax.noun_phrase(first), self.syntax.noun_phrase(second)
        if self.rng.random() < 0.12:
            text = first.phraser.say(templates["between two"])
            return first.phraser.phrase("relation", f"N {text}", L=words, M=others)
        both = words + second.phraser.words("and|and|and|and|&") + others
        return first.phraser.phrase("relation", f"N {first.phraser.say(templates['between'])}", L=both)
