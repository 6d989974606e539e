"""How boxes stand against a sentence's conditions, and the verdicts that follow from their looks."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from .ranker_layout import Layout
from .ranker_looks import Looks
from .ranker_meaning import COLOURS, Mention

HALF = math.log(0.5)
MISS = -4.0  # the log of the least fit that a matter of degree gives, so that a plainly wrong colour weighs more
FIT_WEIGHT = 2.0  # against typicality
# The share of a body that gives it a colour's name. A little red makes a red ship, but a little gray no gray one.
LEAST_SHARES = {name: 0.25 if place < COLOURS.index("black") else 0.35 for place, name in enumerate(COLOURS)}


class Verdict(NamedTuple):
    """Of one condition on some boxes."""

    fit: Tensor  # the log of the chance that it holds
    typicality: Tensor

    @classmethod
    def of(cls, logits: Tensor, typicality: Tensor) -> Self:
        return cls(functional.logsigmoid(logits).clamp(min=MISS), typicality)

    @classmethod
    def exactly(cls, holds: Tensor) -> Self:
        return cls(MISS * (~holds).float(), torch.zeros_like(holds, dtype=torch.float))

    def negated(self, is_negated: bool = True) -> "Verdict":
        opposite = (1 - self.fit.exp()).clamp(min=math.exp(MISS)).log()
        return Verdict(opposite, torch.zeros_like(opposite)) if is_negated else self


@dataclass(frozen=True)
class Standing:
    """How the boxes that a noun names stand after some conditions."""

    layout: Layout
    fit: Tensor  # that of the condition which each box meets worst
    value: Tensor  # the higher, the better an answer

    def after(self, verdict: Verdict) -> Self:
        value = self.value + FIT_WEIGHT * verdict.fit + verdict.typicality
        return replace(self, fit=self.fit.minimum(verdict.fit), value=value)

    def __getitem__(self, kept: Tensor) -> Self:
        return type(self)(self.layout[kept], self.fit[kept], self.value[kept])

    @property
    def is_member(self) -> Tensor:
        """Those that fit; or, if none does, that come nearest."""
        best = float(self.fit.detach().max())
        return self.fit >= (HALF if best >= HALF else best + HALF)

    def by_fit(self) -> Self:
        """An order asks only whether a box fits, not how typical it is."""
        return replace(self, value=FIT_WEIGHT * self.fit)


def colour_verdicts(mention: Mention, looks: Looks) -> list[Verdict]:
    def verdict(name: str, leniency: float = 1.0) -> Verdict:
        shares, least = looks.colours[:, COLOURS.index(name)].clamp(0.005, 0.995), LEAST_SHARES[name] / leniency
        return Verdict(functional.logsigmoid(2 * (shares.logit() - math.log(least / (1 - least)))), 2 * shares.log())

    denied = [name for name in COLOURS if f"not {name}" in mention.flags]
    wanted = [name for name in COLOURS if name in mention.flags and name not in denied]
    verdicts = [verdict(name).negated() for name in denied]
    if wanted and "either colour" in mention.flags:
        fits, typicalities = zip(*map(verdict, wanted), strict=True)
        return [*verdicts, Verdict(torch.stack(fits).amax(0), torch.stack(typicalities).amax(0))]
    hues = set(wanted) - {"dark", "light"}  # these share the body
    return verdicts + [verdict(name, len(hues) if name in hues else 1) for name in wanted]


def with_outline(verdict: Verdict, shape: str, layout: Layout, rivals: Layout) -> Verdict:
    """A box cannot tell round from square. The pixels can, but only well enough to compare rivals."""
    own, others = (
        0.1 + (looks.roundness if shape in ("round", "oval") else 1 - looks.roundness)
        for looks in (layout.looks, rivals.looks)
    )
    lag = (own / others.max()).log().clamp(max=0)
    return Verdict(verdict.fit.minimum(lag - HALF / 2), verdict.typicality + lag)
