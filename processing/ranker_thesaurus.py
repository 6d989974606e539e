"""Which labels a noun stands for: by its spelling, as a synonym, as a broader class, or as the nearest thing to it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .ranker_words import is_slip_of, singulars, split_words, squashed
from .text_vocabulary import ANY_OBJECT, Vocabulary

Names = Mapping[str, Sequence[str]]


class Match(NamedTuple):
    labels: list[str]
    is_loose: bool = False  # the labels say less than the noun does, as "ship" does for "yacht"


class Thesaurus:
    def __init__(self, synonyms: Names, kinds: Names) -> None:
        self.synonyms = {name: {squashed(other) for other in others} for name, others in synonyms.items()}
        self.synonyms.setdefault(ANY_OBJECT, set())
        self.kinds = kinds
        self.classes = {spelling: name for name, spellings in self.synonyms.items() for spelling in spellings}
        self.classes |= {squashed(name): name for name in self.synonyms}
        self.lineage = Vocabulary(dict.fromkeys(self.synonyms, ()), kinds).lineage

    def extended(self, wordings: Names, kinds: Names) -> "Thesaurus":
        """With a detector's own vocabulary, which wins where the two differ."""
        synonyms = {name: [*own] for name, own in self.synonyms.items() if name not in wordings}
        synonyms |= {name: [*self.synonyms.get(name, ()), *own] for name, own in wordings.items()}
        placed = {name for parent, own in kinds.items() for name in (parent, *own)}
        general = {parent: [name for name in own if name not in placed] for parent, own in self.kinds.items()}
        return Thesaurus(synonyms, general | {name: [*general.get(name, ()), *own] for name, own in kinds.items()})

    def class_of(self, name: str) -> str | None:
        return next((self.classes[form] for form in singulars(squashed(name)) if form in self.classes), None)

    def match(self, noun: str, labels: Sequence[str]) -> Match:
        """No labels, if none serves."""
        if found := self._named(noun, labels) or self._ending_in(noun, labels):
            return Match(sorted({*found, *self._ending_in(noun, labels)}))
        if own := self.class_of(noun):
            for broader in self.lineage(own)[1:]:
                if broader != ANY_OBJECT and (found := [name for name in labels if self.class_of(name) == broader]):
                    return Match(found, not self.is_usual_kind(noun, broader))
            return Match([])
        words = split_words(noun)
        for start in range(1, len(words)):  # "dredging boat" is at least a boat
            rest = " ".join(words[start:])
            if self.class_of(rest) != ANY_OBJECT and (found := self._named(rest, labels)):
                return Match(found, True)
        return Match([])

    def mistyped(self, noun: str, labels: Sequence[str]) -> Match:
        """For a slip that made another word, as "storage tak" or "sip"."""
        names = [*map(squashed, labels), *self.classes]
        meant = (name for form in singulars(squashed(noun)) for name in names if is_slip_of(form, name))
        found = next(filter(None, (self._named(name, labels) for name in meant)), [])
        return Match(found, bool(found))

    def is_usual_kind(self, name: str, broader: str) -> bool:
        """Whether people say the one for the other, as "car" for "vehicle"."""
        return not self.synonyms[broader].isdisjoint(singulars(squashed(name)))

    def _named(self, noun: str, labels: Sequence[str]) -> list[str]:
        """A label that is spelt as the noun keeps its synonyms out: the caller has told them apart."""
        own, spellings = self.class_of(noun), set(singulars(squashed(noun)))
        spelt = [label for label in labels if squashed(label) in spellings]
        spelt = spelt or [label for label in labels if squashed(noun) in singulars(squashed(label))]
        if own == ANY_OBJECT and not spelt:
            return list(labels)
        lineages = {label: self.lineage(name) for label in labels if (name := self.class_of(label))}
        return spelt + [label for label, names in lineages.items() if own in (names[1:] if spelt else names)]

    @staticmethod
    def _ending_in(noun: str, labels: Sequence[str]) -> list[str]:
        """A "court" may be a tennis court."""
        endings = tuple(f" {form}" for form in singulars(" ".join(split_words(noun))))
        return [label for label in labels if " ".join(split_words(label)).endswith(endings)]
