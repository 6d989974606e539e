"""One answer from a detector and its lessons. Each lesson in turn replaces or revises the boxes of its own classes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .scene_detections import Detections, matching_pairs
from .text_vocabulary import Vocabulary

# The roles of a lesson's classes. A class without one is only a rival of the others.
FINDS = "finds"  # the lesson alone answers for it
ADDS = "adds"  # its sure boxes join the earlier answer
DROPS = "drops"  # its sure boxes take away the earlier ones that they lie on
WRONG_PREFIX = "wrong: "  # a class that drops ships is named "wrong: ship"
SAME_OBJECT_IOU = 0.4

# Takes a lesson's number or None for the detector, labels, and a threshold. Returns each image's boxes, with labels
# that are places among those that it was given.
Search = Callable[[int | None, list[str], float], list[Detections]]


def own_vocabulary(config: Any) -> Vocabulary:
    """The classes of the detector itself, without those that only its lessons know."""
    taught = getattr(config, "taught_labels", None) or ()
    wordings = {name: own for name, own in (config.trained_labels or {}).items() if name not in taught}
    return Vocabulary(wordings, config.kinds or {})


class Revision:
    """What one lesson has to say about some labels."""

    def __init__(self, lesson: Mapping[str, Any], labels: Sequence[str]) -> None:
        vocabulary, roles = Vocabulary(lesson["trained_labels"], {}), lesson["lesson_roles"]
        names = {place: name for place, label in enumerate(labels) if (name := vocabulary.class_of(label))}
        # For each label to ask for: its role, and the place of the caller's label that it is about.
        self.asked = {labels[place]: (roles[name], place) for place, name in names.items() if name in roles}
        self.asked |= {
            WRONG_PREFIX + name: (DROPS, place) for place, name in names.items() if WRONG_PREFIX + name in roles
        }
        self.drops_below = lesson.get("drops_below", 1.0)
        self.replaced = [place for place, name in names.items() if roles.get(name) == FINDS]
        # The boxes of two synonyms go to one of them, and each of those may be dropped.
        self.classes = np.array([names.get(place, "") for place in range(len(labels))], object)

    def revise(self, earlier: Detections, own: Detections, sure: float) -> Detections:
        roles, places = (np.array(column) for column in zip(*self.asked.values(), strict=True))
        roles, own = roles[own.labels], _relabelled(own, places)
        earlier = earlier[~np.isin(earlier.labels, self.replaced)]
        is_dropped = self._lie_on(earlier, own[(roles == DROPS) & (own.scores >= sure)])
        earlier = earlier[~is_dropped | (earlier.scores > self.drops_below)]
        added = own[(roles == ADDS) & (own.scores >= sure)]
        added = added[~self._lie_on(added, earlier[earlier.scores >= sure])]
        earlier = earlier[(earlier.scores >= sure) | ~self._lie_on(earlier, added)]
        return Detections.join([earlier, added, own[roles == FINDS]])

    def _lie_on(self, found: Detections, others: Detections) -> np.ndarray:
        """For each box, whether one of the others shows the same object as the same class."""
        rows, matches = matching_pairs(found.boxes, others.boxes, SAME_OBJECT_IOU)
        is_same = self.classes[found.labels[rows]] == self.classes[others.labels[matches]]
        return np.isin(np.arange(len(found)), rows[is_same])


class Consultation:
    """The networks that some labels need, and no others."""

    def __init__(self, config: Any, labels: Sequence[str]) -> None:
        self.labels, self.sure = list(labels), config.threshold
        revisions = {number: Revision(lesson, labels) for number, lesson in enumerate(config.lessons)}
        self.revisions = {number: revision for number, revision in revisions.items() if revision.asked}
        replaced = {place for revision in self.revisions.values() for place in revision.replaced}
        # The detector is still asked for a class of its own that a lesson replaces, so that its other labels get the
        # boxes that they always got.
        knows = own_vocabulary(config).class_of
        places = [place for place, label in enumerate(labels) if place not in replaced or knows(label)]
        self.detector_places = places if len(replaced) < len(labels) else []

    @property
    def network_count(self) -> int:
        return bool(self.detector_places) + len(self.revisions)

    def answer(self, search: Search, image_count: int, threshold: float) -> list[Detections]:
        """For each image its boxes, best first, with labels that are places among this consultation's."""
        least, found = min(threshold, self.sure), [Detections.join([])] * image_count
        if places := self.detector_places:
            found = search(None, [self.labels[place] for place in places], least)
            found = [_relabelled(own, np.array(places)) for own in found]
        for number, revision in self.revisions.items():
            answers = search(number, list(revision.asked), least)
            found = [revision.revise(earlier, own, self.sure) for earlier, own in zip(found, answers, strict=True)]
        return [own[own.scores >= threshold].best_first() for own in found]


def _relabelled(found: Detections, places: np.ndarray) -> Detections:
    return replace(found, labels=places[found.labels], kinds=places[found.labels])
