"""RS-DINO's linguistic branch (section 3.2.1): a prompt of labels to token features.

A prompt reads `[CLS] label . label . [SEP]`. A phrase is a label with the separator after it, and attends to itself
alone, so each distinct phrase of a batch is encoded once, as a row of its own.
"""

from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

from .common_layers import Linear
from .configuration_rs_dino import RSDinoConfig


class TextFeatures(NamedTuple):
    tokens: Tensor  # B, T, D
    mask: Tensor  # B, T: false on padding
    phrase_mask: Tensor  # B, T, T: true within a phrase
    positions: Tensor  # B, T: a token's position in its phrase
    label_ids: Tensor  # B, T: a token's label, or -1
    label_weights: Tensor  # B, L, T: each row averages one label's tokens; zero for labels that only pad the batch

    @property
    def label_mask(self) -> Tensor:
        return self.label_weights.any(-1)  # B, L: false for labels that only pad the batch

    def select(self, rows: list[int] | None) -> "TextFeatures":
        """The prompts of some of a batch's images, or of all. One prompt stands for all."""
        return self if rows is None or len(self.tokens) == 1 else TextFeatures(*(field[rows] for field in self))

    def expand(self, batch: int) -> "TextFeatures":
        return TextFeatures(*(field.expand(batch, *field.shape[1:]) for field in self))


class TextEncoder(nn.Module):
    def __init__(self, config: RSDinoConfig) -> None:
        super().__init__()
        self.config = config
        self.network = AutoModel.from_config(config.text_config, add_pooling_layer=False)
        self.projection = Linear(config.text_config.hidden_size, config.d_model)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, label_ids: Tensor | None = None
    ) -> TextFeatures:
        """`label_ids` gives each token's label, or -1. Without it, labels are what stands between separators."""
        if input_ids.shape[1] > self.config.max_text_len:
            raise ValueError(
                f"the prompt has {input_ids.shape[1]} tokens and one pass takes {self.config.max_text_len}; "
                "the pipeline takes any number of labels"
            )
        mask = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()
        if label_ids is None:
            label_ids = self._find_labels(input_ids, mask)
        padding = (0, -input_ids.shape[1] % self.length_multiple())
        input_ids, mask = functional.pad(input_ids, padding), functional.pad(mask, padding)
        label_ids = functional.pad(label_ids, padding, value=-1)
        is_exporting = torch.compiler.is_exporting()  # an exported graph cannot take its shapes from the prompt
        label_count = input_ids.shape[1] // 2 if is_exporting else int(label_ids.max()) + 1
        if not label_count:
            raise ValueError("the prompt has no labels")
        previous = label_ids.roll(1, 1)
        phrase_ids = (~(mask & (previous >= 0))).long().cumsum(1)
        phrase_mask = phrase_ids[:, :, None] == phrase_ids[:, None, :]
        positions = phrase_mask.long().tril(-1).sum(-1)
        members = label_ids[:, None, :] == torch.arange(label_count, device=mask.device)[:, None]  # B, L, T
        if is_exporting:
            hidden = self._encode_masked(input_ids, phrase_ids, positions)
        else:
            hidden = self._encode_phrases(input_ids, phrase_ids)
        weights = members / members.sum(-1, keepdim=True).clamp(min=1)
        return TextFeatures(self.projection(hidden), mask, phrase_mask, positions, label_ids, weights)

    def length_multiple(self) -> int:
        """Prompts are padded to a multiple of this, which aligns the rows of matrix products."""
        return 4

    def _find_labels(self, input_ids: Tensor, mask: Tensor) -> Tensor:
        separators = [self.config.cls_token_id, self.config.sep_token_id, *self.config.separator_token_ids]
        is_word = mask & ~torch.isin(input_ids, input_ids.new_tensor(separators))
        starts = is_word & ~is_word.roll(1, 1)
        return torch.where(is_word, starts.cumsum(1) - 1, -1)

    def _encode_phrases(self, input_ids: Tensor, phrase_ids: Tensor) -> Tensor:
        # Sentence encoders such as MiniLM give nearly the same vector for every word unless [CLS] and [SEP] frame it.
        standalone = self.config.standalone_phrases
        opening, closing = ((self.config.cls_token_id,), (self.config.sep_token_id,)) if standalone else ((), ())
        rows: dict[tuple[int, ...], int] = {}
        indices = []
        for prompt, phrases in zip(input_ids.tolist(), phrase_ids.tolist(), strict=True):
            for _, pairs in groupby(zip(phrases, prompt, strict=True), key=lambda pair: pair[0]):
                phrase = tuple(token for _, token in pairs)
                row = rows.setdefault(opening + phrase + closing, len(rows))
                indices += [(row, len(opening) + offset) for offset in range(len(phrase))]
        hidden = self.encode_rows(list(rows), input_ids.device)
        return hidden[input_ids.new_tensor(indices).unbind(1)].unflatten(0, input_ids.shape)  # B, T, hidden

    def encode_rows(self, rows: list[tuple[int, ...]], device: torch.device) -> Tensor:
        """(rows, longest, hidden): the features of token sequences that do not see each other."""
        padded = pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=-1).to(device)
        return self.network(input_ids=padded.clamp(min=0), attention_mask=(padded >= 0).long()).last_hidden_state

    def _encode_masked(self, input_ids: Tensor, phrase_ids: Tensor, positions: Tensor) -> Tensor:
        """The same features from one masked sequence: slower, but with shapes that do not depend on the prompt."""
        length, groups = input_ids.shape[1], phrase_ids
        if self.config.standalone_phrases:  # a [CLS] and a [SEP] for each phrase that there could be
            slots = torch.arange(1, length + 1, device=input_ids.device).expand_as(input_ids)
            opening = torch.full_like(input_ids, self.config.cls_token_id)
            closing = torch.full_like(input_ids, self.config.sep_token_id)
            sizes = (slots[:, :, None] == phrase_ids[:, None]).sum(-1)
            input_ids = torch.cat([input_ids, opening, closing], 1)
            groups = torch.cat([phrase_ids, slots, slots], 1)
            positions = torch.cat([positions + 1, torch.zeros_like(sizes), sizes + 1], 1)
        bias = torch.where(groups[:, None, :, None] == groups[:, None, None], 0.0, -1e9)
        hidden = self.network(input_ids=input_ids, attention_mask=bias, position_ids=positions).last_hidden_state
        return hidden[:, :length]
