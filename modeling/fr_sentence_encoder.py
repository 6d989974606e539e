"""The grounding family's language features (Eq. 2 and 7), from a frozen encoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from .common_layers import Linear
from .configuration_fr import FRGroundingConfig

CAUSAL_BOTTLENECK = 768


class SentenceFeatures(NamedTuple):
    rows: Tensor  # E, 1 + text_rows, hidden: the whole sentence, then its tokens; zero on padding
    mask: Tensor  # E, 1 + text_rows
    maps: Tensor  # E, 1 + text_rows, grid, grid


class SentenceEncoder(nn.Module):
    def __init__(self, config: FRGroundingConfig) -> None:
        super().__init__()
        self.row_count, self.grid = config.text_rows, config.text_grid
        self.network = AutoModel.from_config(config.text_config)
        self.is_causal = config.text_config.model_type not in MODEL_FOR_MASKED_LM_MAPPING_NAMES
        hidden = config.text_config.hidden_size
        # A language model's inner layers have values in the thousands.
        self.norm = nn.LayerNorm(hidden, elementwise_affine=False)
        bottleneck = [Linear(hidden, CAUSAL_BOTTLENECK), nn.ReLU()] if self.is_causal else []
        last = Linear(CAUSAL_BOTTLENECK if self.is_causal else hidden, self.grid**2)
        self.projection = nn.Sequential(*bottleneck, last, nn.ReLU())

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> SentenceFeatures:
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask.long()
        # With all padding moved to the right, no model's positions depend on the side or the amount.
        order = (torch.arange(mask.shape[1], device=mask.device) - mask * mask.shape[1]).argsort(1)
        input_ids, mask = input_ids.gather(1, order), mask.gather(1, order)
        no_cache = {"use_cache": False} if self.is_causal else {}
        output = self.network(input_ids=input_ids, attention_mask=mask, output_hidden_states=True, **no_cache)
        tokens = torch.stack(output.hidden_states[1:][-4:]).mean(0)  # the last four layers
        pooled = getattr(output, "pooler_output", None)
        if pooled is None:  # Eq. 7 takes the last token
            summary = mask.sum(1) - 1 if self.is_causal else 0
            pooled = output.last_hidden_state[torch.arange(len(mask), device=mask.device), summary]
        padding = self.row_count - mask.shape[1]  # negative for a long sentence, which the pooled row still sees whole
        rows = torch.cat([pooled[:, None], functional.pad(tokens, (0, 0, 0, padding))], 1)
        row_mask = functional.pad(functional.pad(mask, (0, padding)), (1, 0), value=1).bool()
        rows = self.norm(rows.to(next(self.projection.parameters()))) * row_mask[..., None]
        maps = self.projection(rows) * row_mask[..., None]
        maps = maps.unflatten(-1, (self.grid, self.grid))  # the reshape of Eq. 3 and 5
        return SentenceFeatures(rows, row_mask, maps.contiguous(memory_format=torch.channels_last))
