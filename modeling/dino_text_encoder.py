"""RS-DINO's linguistic branch (section 3.2.1): a prompt of labels to token features.

A prompt reads `[CLS] label . label . [SEP]`. A phrase is a label with the separator after it, and attends to itself
alone, so each distinct phrase of a batch is encoded once, as a row of its own.
"""

from itertools import groupby
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

from .common_layers import Linear
from .configuration_rs_dino import RSDinoConfig

MOST_PROMPTS = 16  # whose features are remembered
TOKEN_STEP = 4  # prompts are padded to a multiple: a GPU's fast matrix products need aligned rows
TRAINING_STEP = 32  # likewise in training on a GPU, where each length is compiled apart


class TextFeatures(NamedTuple):
    tokens: Tensor  # B, T, D
    mask: Tensor  # B, T: false on padding
    phrase_mask: Tensor  # B, T, T: true within a phrase
    positions: Tensor  # B, T: a token's place in its phrase
    label_ids: Tensor  # B, T: a token's label, or -1
    label_weights: Tensor  # B, L, T: each row averages one label's tokens; zero for labels that only pad the batch

    def select(self, rows: list[int]) -> "TextFeatures":
        """The prompts of some of a batch's images. One prompt stands for all."""
        return self if len(self.tokens) == 1 else TextFeatures(*(field[rows] for field in self))

    def expand(self, batch: int) -> "TextFeatures":
        return TextFeatures(*(field.expand(batch, *field.shape[1:]) for field in self))


_remembered: WeakKeyDictionary[nn.Module, dict[Any, TextFeatures]] = WeakKeyDictionary()


class TextEncoder(nn.Module):
    def __init__(self, config: RSDinoConfig) -> None:
        super().__init__()
        self.config = config
        self.network = AutoModel.from_config(config.text_config, add_pooling_layer=False)
        self.projection = Linear(config.text_config.hidden_size, config.d_model)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, label_ids: Tensor | None = None
    ) -> TextFeatures:
        """`label_ids` gives each token's label, or -1. Without it, labels are what stands between separators.

        In inference, recent prompts are remembered for as long as the weights keep their values.
        """
        if input_ids.shape[1] > self.config.max_text_len:
            raise ValueError(
                f"the prompt has {input_ids.shape[1]} tokens and one pass takes {self.config.max_text_len}; "
                "the pipeline takes any number of labels"
            )
        if self.training or torch.is_grad_enabled() or torch.compiler.is_compiling():
            return self._encode(input_ids, attention_mask, label_ids)
        prompt = str([None if ids is None else ids.tolist() for ids in (input_ids, attention_mask, label_ids)])
        key, remembered = (prompt, *self._circumstances(input_ids.device)), _remembered.setdefault(self, {})
        features = remembered.pop(key, None) or self._encode(input_ids, attention_mask, label_ids)
        remembered[key] = features
        for oldest in list(remembered)[:-MOST_PROMPTS]:
            remembered.pop(oldest, None)
        return features

    def _circumstances(self, device: torch.device) -> tuple[Any, ...]:
        """What features depend on besides the prompt. Norms see writes through `.data`, which versions do not."""
        weights: list[Tensor] = [weight for weight in self.parameters() if weight.is_floating_point()]
        norms = torch._foreach_norm(weights, dtype=torch.promote_types(weights[0].dtype, torch.float32))
        autocast = torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type)
        modes = (device, weights[0].dtype, autocast, torch.is_inference_mode_enabled(), self.config.standalone_phrases)
        return (*modes, *torch.stack(norms).tolist())

    def _encode(self, input_ids: Tensor, attention_mask: Tensor | None, label_ids: Tensor | None) -> TextFeatures:
        mask = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()
        if label_ids is None:
            label_ids = self._find_labels(input_ids, mask)
        spare = (0, -input_ids.shape[1] % (TRAINING_STEP if self.training and input_ids.is_cuda else TOKEN_STEP))
        input_ids, mask = functional.pad(input_ids, spare), functional.pad(mask, spare)
        label_ids = functional.pad(label_ids, spare, value=-1)
        is_exporting = torch.compiler.is_exporting()  # an exported graph cannot take its shapes from the prompt
        label_count = input_ids.shape[1] // 2 if is_exporting else int(label_ids.max()) + 1
        if not label_count:
            raise ValueError("the prompt has no labels")
        previous = label_ids.roll(1, 1)
        phrase_ids = (~(mask & (previous >= 0))).long().cumsum(1)
        phrase_mask = phrase_ids[:, :, None] == phrase_ids[:, None, :]
        positions = phrase_mask.long().tril(-1).sum(-1)
        members = label_ids[:, None, :] == torch.arange(label_count, device=mask.device)[:, None]  # B, L, T
        tokens = self.projection(
            self._encode_masked(input_ids, phrase_ids, positions)
            if is_exporting
            else self._encode_phrases(input_ids, phrase_ids)
        )
        weights = members / members.sum(-1, keepdim=True).clamp(min=1)
        return TextFeatures(tokens, mask, phrase_mask, positions, label_ids, weights)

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
        places = []
        for prompt, phrases in zip(input_ids.tolist(), phrase_ids.tolist(), strict=True):
            for _, pairs in groupby(zip(phrases, prompt, strict=True), key=lambda pair: pair[0]):
                phrase = tuple(token for _, token in pairs)
                row = rows.setdefault(opening + phrase + closing, len(rows))
                places += [(row, len(opening) + offset) for offset in range(len(phrase))]
        padded = pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=-1)
        padded = padded.to(input_ids.device)
        hidden = self.network(input_ids=padded.clamp(min=0), attention_mask=(padded >= 0).long()).last_hidden_state
        return hidden[input_ids.new_tensor(places).unbind(1)].unflatten(0, input_ids.shape)  # B, T, hidden

    def _encode_masked(self, input_ids: Tensor, phrase_ids: Tensor, positions: Tensor) -> Tensor:
        """The same features from one masked sequence: slower, but with shapes that do not depend on the prompt."""
        length, groups = input_ids.shape[1], phrase_ids
        if self.config.standalone_phrases:  # a [CLS] and a [SEP] for each phrase that there could be
            slots = torch.arange(1, length + 1, device=input_ids.device).expand_as(input_ids)
            frames = [
                torch.full_like(input_ids, token) for token in (self.config.cls_token_id, self.config.sep_token_id)
            ]
            sizes = (slots[:, :, None] == phrase_ids[:, None]).sum(-1)
            input_ids, groups = torch.cat([input_ids, *frames], 1), torch.cat([phrase_ids, slots, slots], 1)
            positions = torch.cat([positions + 1, torch.zeros_like(sizes), sizes + 1], 1)
        bias = torch.where(groups[:, None, :, None] == groups[:, None, None], 0.0, -1e9)
        return self.network(input_ids=input_ids, attention_mask=bias, position_ids=positions).last_hidden_state[
            :, :length
        ]
