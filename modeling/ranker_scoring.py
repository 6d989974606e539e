"""Score the candidates against a reading: the landmarks first, then each condition, then the order."""

from dataclasses import replace
from functools import reduce
from itertools import compress
from operator import not_

import torch
from torch import Tensor

from .ranker_conditions import Conditions
from .ranker_layout import Candidates, Layout, reach, shared_area
from .ranker_looks import Looks
from .ranker_meaning import DIRECTIONS, SIDES, Mention, Reading, Role
from .ranker_orders import in_line, ordered
from .ranker_standing import FIT_WEIGHT, HALF, MISS, Standing, Verdict, colour_verdicts, with_outline

MOST_NEIGHBOURS = 8  # landmarks for each box, which keeps the time in step with the boxes
LANDMARK_RANGE = 5.0  # of values, below the best, in which a box may be the landmark
SHAPES = {"square": "compact", "round": "compact", "rectangular": "oblong", "oval": "oblong"}


class Scorer:
    """For one sentence and one image."""

    def __init__(self, conditions: Conditions, reading: Reading, candidates: Candidates, looks: Looks | None) -> None:
        self.conditions, self.reading, self.candidates = conditions, reading, candidates
        self.layout, self.sees_pixels = Layout.of(candidates, looks), looks is not None

    def score(self, place: int = 0) -> Standing:
        mention, standing = self.reading.mentions[place], self._presence(self.layout[self._named(place)])
        if not len(standing.layout):
            return standing
        rivals = standing.layout[standing.is_member]
        standing = reduce(Standing.after, self._own_verdicts(mention, standing.layout, rivals), standing)
        verdicts, distances = self._landmark_verdicts(place, standing.layout)
        # What no box meets, as when a landmark is absent, must not blur who is counted in the order.
        is_met = [bool(verdict.fit.max() > MISS) for verdict in verdicts]
        standing = reduce(Standing.after, compress(verdicts, is_met), standing)
        standing = ordered(mention, in_line(mention, standing), distances)
        return reduce(Standing.after, compress(verdicts, map(not_, is_met)), standing)

    def _named(self, place: int) -> Tensor:
        """A pronoun, as in "next to the red one", stands for its parent's noun, or for anything."""
        mentions, named = self.reading.mentions, self.candidates["named"]
        mention = mentions[place]
        others = [mentions[other] for other in self.reading.landmarks_of(place)]
        nouns = [mention, *(other for other in others if other.slots.get("relation") == "or")]
        is_named = torch.cat([named[:, noun.start : noun.end] for noun in nouns], 1).any(1)
        if "pronoun" in mention.flags and not is_named.any():
            return ~is_named if mention.parent is None else self._named(mention.parent)
        return is_named

    def _presence(self, layout: Layout) -> Standing:
        """A box is absent if its detector doubts it, or if it only doubles a stronger one."""
        confidences = self.candidates["confidences"][layout.rows].float()
        standing = Standing(layout, confidences.log(), FIT_WEIGHT * confidences.log())
        if len(layout) < 2:
            return standing
        nearest = layout.neighbours(layout, MOST_NEIGHBOURS)
        strengths = confidences.argsort(descending=True, stable=True).argsort()
        is_suspect = (strengths[nearest] < strengths[:, None]) & (
            shared_area(layout.boxes[:, None], layout.boxes[nearest]) > 0
        )
        if not is_suspect.any():
            return standing
        gaps = confidences[nearest] - confidences[:, None]
        logits, _ = self.conditions.duplicate.judge("duplicate", layout.boxes[:, None], layout.boxes[nearest], gaps)
        return standing.after(Verdict.of(-logits.where(is_suspect, -torch.inf).amax(1), torch.zeros_like(confidences)))

    def _own_verdicts(self, mention: Mention, layout: Layout, rivals: Layout) -> list[Verdict]:
        verdicts = colour_verdicts(mention, layout.looks) if self.sees_pixels else []
        if "place" in mention.slots:
            concept, direction = mention.concept("place")
            judged = self.conditions.place.judge(_turned(concept, direction), layout.places(direction))
            verdicts.append(Verdict.of(*judged).negated("not place" in mention.flags))
        for slot in ("size", "shape"):
            if concept := mention.slots.get(slot, ""):
                sizes = rivals.boxes[:, 2:].prod(-1).sqrt()
                summary = torch.stack([sizes.min(), sizes.quantile(0.5), sizes.max(), rivals.axes.max()])
                arguments = (layout.boxes[:, 2:], layout.axes, summary)
                verdict = Verdict.of(*self.conditions.form.judge(SHAPES.get(concept, concept), *arguments))
                verdict = with_outline(verdict, concept, layout, rivals) if concept in SHAPES else verdict
                verdicts.append(verdict.negated(f"not {slot}" in mention.flags))
        return verdicts

    def _landmark_verdicts(self, place: int, layout: Layout) -> tuple[list[Verdict], Tensor | None]:
        """Also the keys of the order that a landmark sets up, as in "nearest the bridge"."""
        mention, verdicts, distances, ends = self.reading.mentions[place], [], None, []
        is_negated_between = False
        for other in self.reading.landmarks_of(place):
            landmark = self.reading.mentions[other]
            (concept, direction), is_negated = landmark.concept("relation"), "not relation" in landmark.flags
            if concept in ("", "or"):
                continue
            found = _likely(self.score(other), landmark)
            if concept == "between":
                ends.append(found)
                is_negated_between |= is_negated
            elif concept == "except":
                verdicts.append(Verdict.exactly(~torch.isin(layout.rows, found.layout.rows[found.fit >= HALF])))
            elif not len(found.layout):
                verdicts.append(Verdict.exactly(layout.rows < 0).negated(is_negated))
            elif concept in ("nearest", "farthest") and _leaves_order_open(mention) and not is_negated:
                verdict, keys = _distances(layout, found)
                verdicts.append(verdict)
                distances = keys if concept == "nearest" else -keys
            else:
                concept = {"nearest": "near", "farthest": "far"}.get(concept, concept)
                found = _as_one(found) if concept == "side" and landmark.is_plural else found
                verdicts.append(self._relation(concept, direction, layout, found).negated(is_negated))
                # "The second tank left of the bridge" counts from the bridge.
                if distances is None and Role.RANK in mention.numbers and _leaves_order_open(mention):
                    distances = _distances(layout, found)[1]
        if ends:
            verdicts.append(self._between(layout, ends[0], ends[-1]).negated(is_negated_between))
        return verdicts, distances

    def _relation(self, concept: str, direction: str, layout: Layout, landmarks: Standing) -> Verdict:
        nearest = layout.neighbours(landmarks.layout, MOST_NEIGHBOURS)
        boxes, others = layout.facing(direction)[:, None], landmarks.layout.facing(direction)[nearest]
        length_ratios = layout.axes[:, :1] / landmarks.layout.axes[nearest, 0]
        extent = layout.extent.prod().sqrt()
        judged = self.conditions.relation.judge(_turned(concept, direction), boxes, others, length_ratios, extent)
        fit, typicality = Verdict.of(*judged)
        is_other = landmarks.layout.rows[nearest] != layout.rows[:, None]
        if concept == "far":  # from every one of them
            return Verdict(fit.amin(1).minimum(landmarks.fit.max()), typicality.amin(1))
        return _best_of(fit.minimum(landmarks.fit[nearest]), typicality + landmarks.value[nearest], is_other)

    def _between(self, layout: Layout, first: Standing, second: Standing) -> Verdict:
        if not (len(first.layout) and len(second.layout)):
            return Verdict.exactly(layout.rows < 0)
        one = layout.neighbours(first.layout, MOST_NEIGHBOURS)[:, :, None]
        two = layout.neighbours(second.layout, MOST_NEIGHBOURS)[:, None]
        arguments = (layout.boxes[:, None, None], first.layout.boxes[one], second.layout.boxes[two])
        fit, typicality = Verdict.of(*self.conditions.between.judge("between", *arguments))
        own, first_rows, second_rows = layout.rows[:, None, None], first.layout.rows[one], second.layout.rows[two]
        are_three = (own != first_rows) & (own != second_rows) & (first_rows != second_rows)
        fit = fit.minimum(first.fit[one]).minimum(second.fit[two])
        typicality = typicality + first.value[one] + second.value[two]
        return _best_of(fit.flatten(1), typicality.flatten(1), are_three.flatten(1))


def _turned(concept: str, direction: str) -> str:
    return f"diagonal {concept}" if direction in DIRECTIONS and direction not in SIDES else concept


def _likely(standing: Standing, landmark: Mention) -> Standing:
    """The boxes that a landmark may be, with values that are 0 for the best. Of a plural, all are as good."""
    if not len(standing.layout):
        return standing
    standing = standing.by_fit() if landmark.is_plural else standing
    standing = replace(standing, value=standing.value - standing.value.max())
    return standing[standing.value > -LANDMARK_RANGE]


def _as_one(landmarks: Standing) -> Standing:
    """To be left of the tanks is to be left of them all. One box then stands for the group."""
    members = landmarks[landmarks.is_member]
    centres, sizes = members.layout.boxes.split(2, -1)
    low, high = (centres - sizes / 2).amin(0), (centres + sizes / 2).amax(0)
    best = members[members.fit.argmax()[None]]
    return replace(best, layout=replace(best.layout, boxes=torch.cat([(low + high) / 2, high - low])[None]))


def _best_of(fit: Tensor, typicality: Tensor, is_allowed: Tensor) -> Verdict:
    """Each box's verdict with the landmark that suits it best."""
    fit, typicality = fit.where(is_allowed, MISS), typicality.where(is_allowed, 5 * MISS)
    best = (FIT_WEIGHT * fit + typicality).argmax(1, keepdim=True)
    return Verdict(fit.amax(1), typicality.gather(1, best)[:, 0])


def _distances(layout: Layout, landmarks: Standing) -> tuple[Verdict, Tensor]:
    """To the nearest of the landmarks that fit. No box is its own landmark."""
    landmarks = landmarks[landmarks.is_member]
    landmarks = landmarks[landmarks.value >= landmarks.value.max() + 2 * HALF]
    nearest = layout.neighbours(landmarks.layout, MOST_NEIGHBOURS)
    is_other = landmarks.layout.rows[nearest] != layout.rows[:, None]
    distances = reach(layout.boxes[:, None], landmarks.layout.boxes[nearest]).where(is_other, torch.inf).amin(1)
    verdict = Verdict.exactly(is_other.any(1))
    return verdict._replace(fit=verdict.fit.minimum(landmarks.fit.max())), distances.nan_to_num(posinf=0)


def _leaves_order_open(mention: Mention) -> bool:
    """Whether a landmark may set the order: the sentence has no other, or counts the boxes that it wants."""
    if Role.COUNT in mention.numbers and "group" not in mention.slots:
        return True
    return mention.slots.get("order", "first") == "first" and not mention.is_plural
