"""The ranker's processor: sentences to words and tokens, candidates to boxes and patches."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import BaseImageProcessor, BatchFeature, PreTrainedTokenizerBase

from .image_opening import open_image
from .pipeline_notices import Row
from .pipeline_ranker import RankingPipeline
from .processing_base import SkygroundProcessor
from .ranker_candidates import Pool, frame_of, read_patches
from .ranker_words import Sentence, Speller, label_spans, numbers_of, split_words
from .text_prompts import check_expressions


class BoxRankerProcessor(SkygroundProcessor):
    """`synonyms` and `kinds` match nouns with labels. A slip of the keyboard is mended to a word of the `lexicon`."""

    pipeline_class = RankingPipeline
    model_type = "box-ranker"

    def __init__(
        self,
        image_processor: BaseImageProcessor,
        tokenizer: PreTrainedTokenizerBase,
        synonyms: dict[str, list[str]] | None = None,
        kinds: dict[str, list[str]] | None = None,
        lexicon: list[str] | None = None,
    ) -> None:
        super().__init__(image_processor, tokenizer)
        self.synonyms, self.kinds, self.lexicon = synonyms or {}, kinds or {}, lexicon or []

    def __call__(self, images: Any = None, text: Any = None, candidates: Sequence[Row] = ()) -> BatchFeature:
        """One image, a sentence or a list, and rows of {"label", "box"}. Only a label's own spelling names it here."""
        source = open_image(images)
        pool = Pool.given(candidates, source)
        sentences = [self.prepare(split_words(own), pool.distinct_labels) for own in check_expressions(text)]
        frame, patches = frame_of(source), torch.from_numpy(read_patches(source, pool.boxes))
        return BatchFeature(
            {
                **self.encode(sentences),
                "pixel_values": self.normalize(patches),
                "candidates": [self.spelt_candidates(sentence, pool) | frame for sentence in sentences],
            }
        )

    def prepare(self, typed: list[str], labels: Sequence[str]) -> Sentence:
        speller = _speller(tuple(self.lexicon), self.tokenizer)
        by_label = _label_speller(tuple(labels), speller)
        named = {place for span in label_spans(typed, labels) for place in range(span.start, span.end)}
        words = [word if place in named else by_label.mend(word) for place, word in enumerate(typed)]
        words = [word if place in named or word in by_label else speller.mend(word) for place, word in enumerate(words)]
        return Sentence(typed, words, label_spans(words, labels))

    def encode(self, sentences: Sequence[Sentence]) -> dict[str, Tensor]:
        words = [sentence.words or [self.tokenizer.unk_token] for sentence in sentences]
        encoded = self.tokenizer(words, is_split_into_words=True, split_special_tokens=True, verbose=False)
        if (length := max(map(len, encoded["input_ids"]))) > self.tokenizer.model_max_length:
            raise ValueError(
                f"a text has {length} tokens, and the text encoder takes {self.tokenizer.model_max_length}"
            )
        rows = []
        for row, sentence in enumerate(sentences):
            word_ids = [-1 if word is None else word for word in encoded.word_ids(row)]
            hints = {
                place: 1 + (place > span.start) for span in sentence.spans for place in range(span.start, span.end)
            }
            rows.append(
                [encoded["input_ids"][row], [1] * len(word_ids), word_ids, [hints.get(word, 0) for word in word_ids]]
            )
        paddings = {"input_ids": self.tokenizer.pad_token_id, "attention_mask": 0, "word_ids": -1, "label_hints": 0}
        tensors = {
            name: torch.tensor([row[column] + [padding] * (length - len(row[column])) for row in rows])
            for column, (name, padding) in enumerate(paddings.items())
        }
        return {**tensors, "numbers": pad_sequence([torch.tensor(numbers_of(own)) for own in words], batch_first=True)}

    @staticmethod
    def spelt_candidates(sentence: Sentence, pool: Pool) -> dict[str, Tensor]:
        """The model's `candidates`, but for their frame."""
        named = np.zeros((len(pool), len(sentence.words)), bool)
        for span in sentence.spans:
            named[pool.has_label(span.labels), span.start : span.end] = True
        return pool.tensors(named)


@lru_cache(maxsize=2)
def _speller(lexicon: tuple[str, ...], tokenizer: PreTrainedTokenizerBase) -> Speller:
    return Speller(lexicon, {*lexicon, *tokenizer.get_vocab()})


@lru_cache(maxsize=8)
def _label_speller(labels: tuple[str, ...], general: Speller) -> Speller:
    words = [word for label in labels for word in split_words(label)]
    return Speller([*words, *(f"{word}s" for word in words)], general.real_words)
