"""A checkpoint's trained classes: the wordings of each, and which are kinds of which."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from .text_prompts import spoken

ANY_OBJECT = "object"  # every other class is a kind of it
ARTICLE = re.compile(r"^(an?|the|all|every|any) ")


class Vocabulary:
    def __init__(self, wordings: Mapping[str, Sequence[str]], kinds: Mapping[str, Sequence[str]]) -> None:
        self.classes = list(wordings)
        self.parents = {kind: name for name, own in kinds.items() for kind in own if name in wordings}
        self._by_wording = {wording: name for name, own in wordings.items() for wording in own}
        self._by_wording |= {name: name for name in wordings}
        self._lineages = {name: self._trace(name) for name in wordings}

    @classmethod
    def of(cls, config: Any) -> Self:
        return cls(config.trained_labels or {}, config.kinds or {})

    def class_of(self, label: str) -> str | None:
        """The class that a label names, if it was trained. "The ships" is "ship", and "CargoShip" "cargo ship"."""
        forms = (spoken(label), spoken(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", label)))
        wordings = (wording for form in forms for wording in (form, ARTICLE.sub("", form)))
        return next((self._by_wording[wording] for wording in wordings if wording in self._by_wording), None)

    def lineage(self, name: str) -> list[str]:
        """The class and all that it is a kind of, narrowest first: bus, vehicle, object."""
        return self._lineages.get(name, [name])

    def is_a(self, name: str, other: str) -> bool:
        return other in self.lineage(name)

    def inherited(self, label: str, by_class: Mapping[str, float], default: float) -> float:
        """The value for a label's class, or else for the class that it is a kind of."""
        own, *broader = self.lineage(self.class_of(label) or label)
        names = [own, *(name for name in broader if name != ANY_OBJECT)]
        return next((by_class[name] for name in names if name in by_class), default)

    def _trace(self, name: str) -> list[str]:
        lineage = [name]
        while parent := self.parents.get(lineage[-1]):
            if parent in lineage:
                raise ValueError(f"kinds: {parent!r} is a kind of itself")
            lineage.append(parent)
        has_root = ANY_OBJECT in self.classes and ANY_OBJECT not in lineage
        return [*lineage, ANY_OBJECT] if has_root else lineage
