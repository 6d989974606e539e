"""The ranker: it reads a sentence, and scores a detector's boxes against it. It is our addition to the papers."""

from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils import ModelOutput

from .configuration_ranker import BoxRankerConfig
from .modeling_base import SkygroundModel
from .ranker_conditions import Conditions, ConditionTargets
from .ranker_layout import Candidates
from .ranker_looks import LookNetwork, Looks, LookTargets
from .ranker_meaning import Reading
from .ranker_reader import Reader, ReadingTargets, WordScores, decode, reading_losses
from .ranker_scoring import Scorer
from .ranker_text_encoder import RankerTextEncoder

CHOICE_WEIGHT = 0.5
WORST_CHOICE = 6.0  # a loss beyond this comes from a wrong reading or a wrong label, and teaches nothing


class Lessons(TypedDict):
    """What the parts learn from, beside the choices that written sentences make."""

    sentences: dict[str, Tensor]  # generated ones, as the processor encodes them
    readings: ReadingTargets
    conditions: dict[str, ConditionTargets]
    looks: LookTargets  # for `pixel_values`, which then belong to no candidate


class Ranking(NamedTuple):
    logits: Tensor  # N: the higher, the better an answer; minus infinity where the noun is another
    scores: Tensor  # N: the chance that a box fits the sentence


@dataclass
class BoxRankerOutput(ModelOutput):
    loss: Tensor | None = None
    loss_dict: dict[str, Tensor] | None = None
    logits: list[Tensor] | None = None  # for each sentence, as in `Ranking`
    scores: list[Tensor] | None = None
    readings: list[Reading] | None = None


class BoxRankerForVisualGrounding(SkygroundModel):
    config_class = BoxRankerConfig
    pipeline_task = "visual-grounding"
    pipeline_reference = "pipeline_ranker.RankingPipeline"

    def __init__(self, config: BoxRankerConfig) -> None:
        super().__init__(config)
        self.text_encoder = RankerTextEncoder(config.text_config)
        self.reader = Reader(config.text_config.hidden_size, config.pointer_dim)
        self.conditions = Conditions(config.condition_dim)
        self.look_network = LookNetwork(config.patch_dim)
        self.post_init()

    def frozen_modules(self) -> list[nn.Module]:
        return [self.text_encoder.network]

    def forward(
        self,
        pixel_values: Tensor | None = None,
        candidates: list[Candidates] | None = None,
        labels: list[int] | None = None,
        lessons: Lessons | None = None,
        **sentences: Tensor,
    ) -> BoxRankerOutput:
        """Each sentence has its `candidates`, and in `labels` the place of the right one among them.

        `pixel_values` holds a patch for each candidate. Without it, colours are passed over.
        """
        # Before `read`: autocast would go on using the copies of the weights that it makes there, without gradients.
        losses = {} if lessons is None else self._lesson_losses(pixel_values, lessons)
        readings = self.read(**sentences) if sentences else []
        looks = None if pixel_values is None or lessons else self.look(pixel_values)
        rankings = [self.rank(reading, own, looks) for reading, own in zip(readings, candidates or [], strict=True)]
        if labels is not None:
            losses["choices"] = self._choice_loss(rankings, labels)
        return BoxRankerOutput(
            loss=torch.stack(list(losses.values())).sum() if losses else None,
            loss_dict=losses or None,
            logits=[ranking.logits for ranking in rankings],
            scores=[ranking.scores for ranking in rankings],
            readings=readings,
        )

    @torch.no_grad()
    def read(self, numbers: Tensor, **sentences: Tensor) -> list[Reading]:
        scores = WordScores(*(part.cpu() for part in self._score_words(**sentences)))
        counts = (sentences["word_ids"].amax(1) + 1).tolist()
        return [decode(scores, row, own[: counts[row]]) for row, own in enumerate(numbers.tolist())]

    def look(self, pixel_values: Tensor) -> Tensor:
        return self.look_network(pixel_values)

    def rank(self, reading: Reading, candidates: Candidates, looks: Tensor | None = None) -> Ranking:
        seen = None if looks is None else Looks.unpacked(looks)
        with torch.autocast(self.device.type, enabled=False):
            standing = Scorer(self.conditions, reading, candidates, seen).score()
        unnamed = standing.value.new_full((len(candidates["boxes"]),), -torch.inf)
        logits, fit = (unnamed.index_copy(0, standing.layout.rows, part) for part in (standing.value, standing.fit))
        return Ranking(logits, fit.exp())

    def _score_words(
        self, input_ids: Tensor, attention_mask: Tensor, word_ids: Tensor, label_hints: Tensor
    ) -> WordScores:
        words = self.text_encoder(input_ids, attention_mask, word_ids, label_hints)
        is_word = torch.arange(words.shape[1], device=words.device) <= word_ids.amax(1, keepdim=True)
        return self.reader(words, is_word)

    def _choice_loss(self, rankings: list[Ranking], labels: list[int]) -> Tensor:
        """The right box should come first, and should count as fitting."""
        total = 0 * next(self.conditions.parameters()).sum()
        for (logits, scores), label in zip(rankings, labels, strict=True):
            if logits[label].isfinite():
                loss = -functional.log_softmax(logits, 0)[label] - 0.1 * scores[label].log()
                total = total + loss.clamp(max=WORST_CHOICE)
        return CHOICE_WEIGHT * total / max(len(labels), 1)

    def _lesson_losses(self, patches: Tensor | None, lessons: Lessons) -> dict[str, Tensor]:
        losses = reading_losses(self._score_words(**lessons["sentences"]), lessons["readings"])
        by_rule = [getattr(self.conditions, name).loss(own) for name, own in lessons["conditions"].items()]
        losses["conditions"] = torch.stack(by_rule).sum()
        if patches is not None:
            losses["looks"] = self.look_network.loss(patches, lessons["looks"])
        return losses
