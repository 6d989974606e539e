"""Untrained labels: the detector proposes boxes, and an image-text model says which of them fit each label."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .image_pixels import PixelSource
from .lesson_answers import own_vocabulary
from .naming_encoder import ImageTextModel
from .naming_regions import Framing, encode_boxes
from .naming_words import Contrast, Question
from .pipeline_protocols import NamingConfig
from .scene_detections import UNNAMED, Detections, iou, matching_pairs, overlapping_pairs, share_inside
from .text_labelling import rescale
from .text_vocabulary import ANY_OBJECT

TEMPLATE = "a satellite image of a {}."
LOWEST_SCORE = 0.001
SAME_MEANING = 0.95  # the likeness of two texts, above which one is no rival of the other
MOST_SYNONYMS = 3
TEMPERATURE = 1.5  # of the model's logits, which are surer than it is right
SAME_BOX_IOU = 0.5
PART_OF = 0.7  # the share of the smaller of two boxes that lies in the other, above which they are one object


class Named(NamedTuple):
    """Their labels are the keys of the questions."""

    refined: Detections  # boxes of a trained class that fit a narrower label
    novel: Detections  # proposals that fit a label of no trained class


class Namer:
    # A trained class's boxes are all judged, since they are counted. Proposals are judged best first, within a budget.
    class_framing = Framing(ideal=2.5, widest=5.0, smallest_side=72)
    proposal_framing = Framing(ideal=4.0, widest=10.0, smallest_side=96, most_windows=32)
    least_judged = 0.15  # the detector's score, below which no box is worth a look

    def __init__(self, model: ImageTextModel, config: NamingConfig) -> None:
        self.model, self.config, self.vocabulary = model, config, own_vocabulary(config)
        self.text_vectors: dict[str, Tensor] = {}

    def name(
        self, source: PixelSource, found: Detections, questions: Mapping[int, Question], threshold: float
    ) -> Named:
        """`found` is every box of a scene, with the vocabulary's classes as its labels and kinds."""
        self.encode_texts(questions.values())
        by_class: dict[str, dict[int, Question]] = defaultdict(dict)
        for place, question in questions.items():
            lineage = [name for name in self.vocabulary.lineage(question.among) if name != ANY_OBJECT]
            by_class[lineage[-1] if lineage else ANY_OBJECT][place] = question
        found = found[found.scores >= self.least_judged].best_first()
        novel = list(self._name_proposals(source, found, by_class.pop(ANY_OBJECT, {})))
        refined: list[Detections] = []
        for name, own in by_class.items():
            is_candidate = (found.labels == self.vocabulary.classes.index(name)) & (found.scores >= threshold)
            refined += self._refine(source, found[is_candidate], own)
        least = max(threshold, LOWEST_SCORE)
        refined, novel = ([part[part.scores >= least] for part in parts] for parts in (refined, novel))
        return Named(_one_label_each(Detections.join(refined)), _one_box_each(Detections.join(novel)))

    def _refine(
        self, source: PixelSource, found: Detections, questions: Mapping[int, Question]
    ) -> Iterator[Detections]:
        """A box passes the threshold if the detector's score does, and its label beats the rivals."""
        classes, is_a = self.vocabulary.classes, self.vocabulary.is_a
        is_among = {
            place: np.array([is_a(name, question.among) for name in classes])[found.kinds]
            for place, question in questions.items()
        }
        is_needed = np.any(list(is_among.values()), 0)
        for rows, regions in encode_boxes(self.model, source, found.boxes, self.class_framing, is_needed):
            for place, question in questions.items():
                fits = rescale(self.fit(regions, question), 0.5, self.config.threshold)
                scores = np.minimum(found.scores[rows], fits) * is_among[place][rows]
                yield Detections(found.boxes[rows], scores, np.full(len(rows), place))

    def _name_proposals(
        self, source: PixelSource, found: Detections, questions: Mapping[int, Question]
    ) -> Iterator[Detections]:
        if not questions:
            return
        proposals, named = found[found.labels == UNNAMED], found[found.labels != UNNAMED]
        # What the detector can name itself comes last, or the cars of a town would use up the windows.
        proposals = proposals[np.argsort(-proposals.scores * (1 - _best_match(proposals, named)), kind="stable")]
        for rows, regions in encode_boxes(self.model, source, proposals.boxes, self.proposal_framing):
            for place, question in questions.items():
                scores = proposals.scores[rows] * self.fit(regions, question)
                scores = rescale(scores, self.config.naming_threshold, self.config.threshold)
                yield Detections(proposals.boxes[rows], scores, np.full(len(rows), place))

    def fit(self, regions: Tensor, question: Question) -> np.ndarray:
        """For each region, from 0 to 1. It is a half where the label draws with its best rival."""
        margins = torch.stack([self._margins(regions, contrast) for contrast in question.contrasts])
        return margins.amin(0).sigmoid().double().numpy()

    def _margins(self, regions: Tensor, contrast: Contrast) -> Tensor:
        own = self.text_vectors[contrast.text]
        rivals = torch.stack([self.text_vectors[text] for text in contrast.rivals])
        if contrast.may_hold_synonyms:
            likeness, nearest_first = (rivals @ own).sort(descending=True)
            synonym_count = int((likeness[:MOST_SYNONYMS] >= SAME_MEANING).sum())
            rivals = rivals[nearest_first[synonym_count:]]
        # A rival may mean the same in other words, so in the long list the best one does not decide alone.
        best_rivals = (regions @ rivals.T).topk(MOST_SYNONYMS if contrast.may_hold_synonyms else 1).values
        return self.model.logit_scale * (regions @ own - best_rivals.mean(1)) / TEMPERATURE

    def encode_texts(self, questions: Iterable[Question]) -> None:
        contrasts = [contrast for question in questions for contrast in question.contrasts]
        texts = {text for contrast in contrasts for text in (contrast.text, *contrast.rivals)}
        if new := sorted(texts - self.text_vectors.keys()):
            vectors = self.model.encode_texts([TEMPLATE.format(text) for text in new])
            self.text_vectors.update(zip(new, vectors, strict=True))


def _best_match(boxes: Detections, others: Detections) -> np.ndarray:
    """For each box, the best score among the others that show its object."""
    scores = np.zeros(len(boxes))
    rows, matches = matching_pairs(boxes.boxes, others.boxes, SAME_BOX_IOU)
    np.maximum.at(scores, rows, others.scores[matches])
    return scores


def _one_label_each(found: Detections) -> Detections:
    """The detector has told these objects apart already, so only one box under two labels is a repeat."""
    found = found.best_first()
    return found[np.sort(np.unique(found.boxes, axis=0, return_index=True)[1])]


def _one_box_each(found: Detections) -> Detections:
    """A part of an object fits its label about as well as the whole, so boxes that lie in one another are rivals."""
    found = found.best_first()
    first, second = overlapping_pairs(found.boxes)
    better, worse = found.boxes[first], found.boxes[second]
    is_part = np.maximum(share_inside(better, worse), share_inside(worse, better)) >= PART_OF
    is_rival = (iou(better, worse) >= SAME_BOX_IOU) | (is_part & (found.labels[first] == found.labels[second]))
    is_kept = np.ones(len(found), bool)
    for winner, loser in sorted(zip(first[is_rival].tolist(), second[is_rival].tolist(), strict=True)):
        is_kept[loser] &= not is_kept[winner]
    return found[is_kept]
