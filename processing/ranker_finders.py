"""From a sentence's nouns to boxes: among the caller's own, or by asking a detector."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from .image_pixels import PixelSource
from .pipeline_detection import DetectionPipeline
from .pipeline_notices import SkygroundWarning
from .ranker_candidates import BELIEVED, Pool
from .ranker_memory import Recollection, Search
from .ranker_thesaurus import Match, Thesaurus
from .text_labelling import rescale
from .text_vocabulary import ANY_OBJECT

WEAKEST = 0.15  # the least confidence that is asked of a detector: a doubted box is better than none
LEAST_LIKENESS = 0.5  # of a noun and a caller's label, by the text encoder


class Noun(NamedTuple):
    typed: str
    mended: str


class Named(NamedTuple):
    """What one noun stands for."""

    pool: Pool
    match: Match
    name: str | None = None  # what to call its boxes, if not by their own labels
    notices: Sequence[SkygroundWarning] = ()


class Finder(Protocol):
    @property
    def labels(self) -> list[str]:
        """Those that the reader is told of."""

    def expect(self, nouns: Sequence[Noun]) -> None:
        """These will be asked for."""

    def find(self, nouns: Sequence[Noun]) -> list[Named]:
        """For the nouns of one sentence."""


@dataclass
class GivenFinder:
    pool: Pool
    thesaurus: Thesaurus
    likeness: Callable[[str, Sequence[str]], np.ndarray]

    @property
    def labels(self) -> list[str]:
        return self.pool.distinct_labels

    def expect(self, nouns: Sequence[Noun]) -> None:
        """The caller's boxes are all at hand."""

    def find(self, nouns: Sequence[Noun]) -> list[Named]:
        return [Named(self.pool, self._match(noun)) for noun in nouns]

    def _match(self, noun: Noun) -> Match:
        """Two names that the thesaurus tells apart are not alike, whatever the text encoder says."""
        match, class_of = self.thesaurus.match(noun.mended, self.labels), self.thesaurus.class_of
        if not (match.labels or class_of(noun.mended)):
            match = self.thesaurus.mistyped(noun.mended, self.labels)
        open_labels = [label for label in self.labels if not (class_of(label) and class_of(noun.mended))]
        if match.labels or not open_labels:
            return match
        likeness = self.likeness(noun.typed, open_labels)
        return Match([open_labels[likeness.argmax()]], True) if likeness.max() >= LEAST_LIKENESS else match


@dataclass
class DetectorFinder:
    """An answer never depends on what was asked before, or on the other sentences."""

    detector: DetectionPipeline
    thesaurus: Thesaurus
    source: PixelSource
    recollection: Recollection
    options: Mapping[str, Any]  # for the detector

    @property
    def labels(self) -> list[str]:
        """Also a synonym of several words, so that "court for basketball" stays whole."""
        wordings = (self.detector.model.config.trained_labels or {}).values()
        return [*self.classes, *(wording for own in wordings for wording in own if " " in wording)]

    @property
    def classes(self) -> list[str]:
        return [name for name in self.detector.vocabulary.classes if name != ANY_OBJECT]

    def expect(self, nouns: Sequence[Noun]) -> None:
        """One run for the classes of many sentences, if the detector's boxes do not depend on what else is asked."""
        if self._has_fixed_prompt:
            named = (noun for noun in nouns if not self._is_anything(noun))
            self._search_families(label for noun in named for label in self._match(noun).labels)

    def find(self, nouns: Sequence[Noun]) -> list[Named]:
        matches, shared = [self._match(noun) for noun in nouns], None
        if any(map(self._is_anything, nouns)):
            shared = self._search(self.detector.vocabulary.classes)
        elif self._has_fixed_prompt and any(match.labels for match in matches):
            shared = self._search_families(label for match in matches for label in match.labels)
        return [self._named(noun, match, shared) for noun, match in zip(nouns, matches, strict=True)]

    @property
    def _has_fixed_prompt(self) -> bool:
        return getattr(self.detector.model.config, "full_prompt", False)

    def _is_anything(self, noun: Noun) -> bool:
        return self.thesaurus.class_of(noun.mended) == ANY_OBJECT

    def _match(self, noun: Noun) -> Match:
        match = self.thesaurus.match(noun.mended, self.classes)
        is_known = match.labels or self.thesaurus.class_of(noun.mended)
        if is_known or " " not in noun.mended:  # one word may be any noun at all
            return match
        return self.thesaurus.mistyped(noun.mended, self.classes)

    def _named(self, noun: Noun, match: Match, shared: Search | None) -> Named:
        naming = self.detector.naming
        if not match.labels:
            if naming.is_offered and naming.load():  # the other sentences still get their answers
                return Named(Pool.empty(), match, notices=[naming.notice([noun.typed])])
            pool, notices = self._search([noun.typed])
            return Named(pool, Match([noun.typed]), notices=notices)
        if narrowed := self._narrowed(noun):
            return narrowed
        (pool, notices), own = shared or self._search(match.labels), self.thesaurus.class_of(noun.mended)
        if own == ANY_OBJECT:
            return Named(pool, Match(pool.distinct_labels), notices=notices)
        return Named(pool, self._widened(own, match, pool), own if own in match.labels else None, notices)

    def _narrowed(self, noun: Noun) -> Named | None:
        """The yachts among the ships, if the detector's image-text model is sure of any."""
        naming, is_kind = self.detector.naming, self.thesaurus.match(noun.mended, self.classes).is_loose
        if not (is_kind and naming.is_offered) or naming.load():
            return None
        pool, notices = self._search([noun.typed])
        pool = pool[pool.confidences >= BELIEVED]
        return Named(pool, Match([noun.typed]), notices=notices) if len(pool) else None

    def _widened(self, own: str | None, match: Match, pool: Pool) -> Match:
        """A vehicle of no certain kind passes for a car; and for a truck, loosely, if no truck was found."""
        parent = self.detector.vocabulary.parents.get(own or "")
        if own is None or parent is None or parent not in pool.distinct_labels:
            return match
        if self.thesaurus.is_usual_kind(own, parent):
            return Match([*match.labels, parent])
        return match if pool.has_label(match.labels).any() else Match([parent], True)

    def _search_families(self, labels: Iterable[str]) -> Search:
        """A family is a broad class with its kinds. Those that are new are sought in one run, and kept apart."""
        lineage, searches = self.detector.vocabulary.lineage, self.recollection.searches
        broadest = {name: [own for own in lineage(name) if own != ANY_OBJECT][-1] for name in self.classes}
        wanted = sorted({broadest[label] for label in labels})
        families = [[name for name in self.classes if broadest[name] == broad] for broad in wanted]
        if new := [family for family in families if self._key(family) not in searches]:
            pool, notices = self._run([name for family in new for name in family])
            searches.update({self._key(family): Search(pool[pool.has_label(family)], notices) for family in new})
        parts = [searches[self._key(family)] for family in families]
        distinct = {notice.message: notice for part in parts for notice in part.notices}
        return Search(Pool.join([Pool.empty(), *(part.pool for part in parts)]), [*distinct.values()])

    def _search(self, labels: list[str]) -> Search:
        key, searches = self._key(labels), self.recollection.searches
        if key not in searches:
            searches[key] = self._run(labels)
        return searches[key]

    def _key(self, labels: list[str]) -> Hashable:
        return self.detector.model.config.threshold, self.options.get("scale"), *labels

    def _run(self, labels: list[str]) -> Search:
        threshold = float(np.clip(self.detector.model.config.threshold, 0.01, 0.99))
        least = float(rescale(np.array(WEAKEST), BELIEVED, threshold))
        [outcome] = self.detector.outcomes([self.source], labels, threshold=least, **self.options)
        notices = [notice for notice in outcome.notices if notice.message not in self.source.notes]
        return Search(Pool.detected(outcome.unwrap(), threshold), notices)
