"""The ranker's view of text: a frozen BERT for what nouns mean, and a tuned copy of its layers for reading."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel, BertConfig

from .common_layers import Attention, FeedForward, Learned

DROPOUT = 0.1
BERT_NAMES = {
    "attention.self.": "attention.",
    "attention.output.dense.": "attention.out_proj.",
    "attention.output.LayerNorm.": "attention_norm.",
    "intermediate.dense.": "feed_forward.fc1.",
    "output.dense.": "feed_forward.fc2.",
    "output.LayerNorm.": "final_norm.",
}


class PackedLayer(nn.Module):
    """A BERT layer that pads only for attention: a batch of sentences is more than half padding."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.attention = Attention(config.hidden_size, config.num_attention_heads)
        self.attention_norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.feed_forward = FeedForward(config.hidden_size, config.intermediate_size, functional.gelu)
        self.final_norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)

    def forward(self, tokens: Tensor, mask: Tensor, places: Tensor) -> Tensor:
        """`tokens` (T, C) lie at `places` in the flattened (B, L) `mask`."""
        attention = self.attention
        parts = [_padded(layer(tokens), mask, places) for layer in (attention.query, attention.key, attention.value)]
        with torch.autocast(tokens.device.type, enabled=False):  # half precision is slower for such short sequences
            query, key, value = (part.float() for part in parts)
            attended = attention.by_head(query, key, value, mask[:, None, None]).flatten(2).flatten(0, 1)
        update = attention.out_proj(attended.index_select(0, places).to(tokens.dtype))
        tokens = self.attention_norm(tokens + functional.dropout(update, DROPOUT, self.training))
        return self.final_norm(tokens + self.feed_forward(tokens))


class RankerTextEncoder(nn.Module):
    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.network = AutoModel.from_config(config, add_pooling_layer=False)
        self.tuned = nn.ModuleList(PackedLayer(config) for _ in range(config.num_hidden_layers))
        self.hints = Learned(3, config.hidden_size, std=0.1)  # no label, a label's first word, a later one

    def copy_pretrained_layers(self) -> None:
        for tuned, pretrained in zip(self.tuned, self.network.encoder.layer, strict=True):
            tuned.load_state_dict({_renamed(name): tensor for name, tensor in pretrained.state_dict().items()})

    def forward(self, input_ids: Tensor, attention_mask: Tensor, word_ids: Tensor, label_hints: Tensor) -> Tensor:
        """Each word's mean token: (B, W, C). `word_ids` is -1 for special tokens and padding."""
        mask = attention_mask.bool()
        places = mask.flatten().nonzero()[:, 0]
        hints = functional.embedding(label_hints, self.hints.weight - self.hints.weight[0])
        tokens = (self.network.embeddings(input_ids=input_ids) + hints).flatten(0, 1).index_select(0, places)
        tokens = functional.dropout(tokens, DROPOUT, self.training)
        for layer in self.tuned:
            tokens = layer(tokens, mask, places)
        words = torch.arange(int(word_ids.max()) + 1, device=word_ids.device)
        shares = (word_ids[:, None] == words[:, None]).to(tokens.dtype)  # B, W, L
        return (shares / shares.sum(-1, keepdim=True).clamp(min=1)) @ _padded(tokens, mask, places)

    def embed_phrases(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """Unit vectors from the frozen encoder, whose products say how alike two names are."""
        tokens = self.network(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return functional.normalize((tokens * attention_mask[..., None]).sum(1).float(), dim=-1)


def _padded(tokens: Tensor, mask: Tensor, places: Tensor) -> Tensor:
    return tokens.new_zeros(mask.numel(), tokens.shape[1]).index_copy_(0, places, tokens).unflatten(0, mask.shape)


def _renamed(name: str) -> str:
    prefix = next(prefix for prefix in BERT_NAMES if name.startswith(prefix))
    return BERT_NAMES[prefix] + name.removeprefix(prefix)
