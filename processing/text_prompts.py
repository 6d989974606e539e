"""Users' text: checks, and labels to token ids. Each label keeps its tokens, so none is decoded back."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

MAX_LABELS = 10_000
MAX_LABEL_LENGTH = 500
MAX_EXPRESSIONS = 10_000
MAX_EXPRESSION_LENGTH = 2_000

COMMAS = re.compile("[,，、;；]")
# The stop of an abbreviation, as in "St. Louis" or "U.S. ship", ends no label.
STOPS = re.compile(r"(?<=\w{3})\.\s|\s\.\s|\.\s*$|[。\n]")


def spoken(label: str) -> str:
    """A label as plain lower-case words: "Small-Vehicle" and "small_vehicle" both become "small vehicle"."""
    return " ".join(re.sub(r"[-_]", " ", unicodedata.normalize("NFKC", label)).lower().split()).strip(". ")


def check_labels(labels: str | Sequence[str] | None) -> list[str]:
    """The caller's labels as a list. One string is split at its commas, semicolons, lines and full stops."""
    if isinstance(labels, str):
        labels = _split_labels(labels)
    labels = [] if labels is None else list(labels)
    if not labels:
        raise ValueError("no labels were given: name at least one thing to find")
    if len(labels) > MAX_LABELS:
        raise ValueError(f"{len(labels):,} labels were given, and the limit is {MAX_LABELS:,}")
    for number, label in enumerate(labels, 1):
        if not isinstance(label, str):
            raise ValueError(f"label {number} is {label!r}, not text")
        if len(label) > MAX_LABEL_LENGTH:
            raise ValueError(f"label {number} has {len(label):,} characters, and the limit is {MAX_LABEL_LENGTH}")
        if not spoken(label):
            raise ValueError(f"label {number} is blank")
    return labels


def _split_labels(text: str) -> list[str]:
    """Two commas in a row leave a blank label, since something may be missing there."""
    labels = []
    for part in COMMAS.split(text):
        labels += [label.strip() for label in STOPS.split(part) if label.strip()] or [""]
    while labels and not labels[-1]:
        labels.pop()
    return labels


def check_expressions(text: str | Sequence[str] | None) -> list[str]:
    expressions = [text] if isinstance(text, str) else list(text or [])
    if not expressions:
        raise ValueError("no text was given: describe what to find")
    if len(expressions) > MAX_EXPRESSIONS:
        raise ValueError(f"{len(expressions):,} expressions were given, and the limit is {MAX_EXPRESSIONS:,}")
    for number, expression in enumerate(expressions, 1):
        if not isinstance(expression, str) or not expression.strip():
            raise ValueError(f"text {number} is blank or not text: {expression!r}")
        if len(expression) > MAX_EXPRESSION_LENGTH:
            raise ValueError(
                f"text {number} has {len(expression):,} characters; the limit is {MAX_EXPRESSION_LENGTH:,}"
            )
    return expressions


def tokenize_labels(tokenizer: Any, labels: Sequence[str]) -> list[tuple[int, ...]]:
    """Refuses labels that differ only in words which the tokenizer cannot spell: they would be taken for one."""
    encoded = _tokenize(tokenizer, [spoken(label) for label in labels])
    unknown_id = tokenizer.unk_token_id
    first_labels: dict[tuple[int, ...], str] = {}
    for label, tokens in zip(labels, encoded, strict=True):
        first = first_labels.setdefault(tokens, label)
        if unknown_id in tokens and spoken(first) != spoken(label):
            raise ValueError(f"the text encoder cannot read {first!r} or {label!r}; name them in English")
    return encoded


def unreadable_words(tokenizer: Any, texts: Sequence[str]) -> set[str]:
    """The words that are not in the tokenizer's vocabulary, even in pieces."""
    words = list({word for text in texts for word in spoken(text).split()})
    unknown_id = tokenizer.unk_token_id
    return {word for word, tokens in zip(words, _tokenize(tokenizer, words), strict=True) if unknown_id in tokens}


def _tokenize(tokenizer: Any, texts: list[str]) -> list[tuple[int, ...]]:
    encoded = tokenizer(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"] if texts else []
    return [tuple(tokens or [tokenizer.unk_token_id]) for tokens in encoded]


def encode_prompts(tokenizer: Any, prompts: Sequence[Sequence[str]]) -> dict[str, Tensor]:
    """`[CLS] label . label . [SEP]` for each prompt, and `label_ids`: each token's place among the labels, or -1."""
    full_stop = tokenizer.convert_tokens_to_ids(".")
    rows = []
    for labels in prompts:
        row = [(tokenizer.cls_token_id, 1, -1)]
        for place, tokens in enumerate(tokenize_labels(tokenizer, labels)):
            row += [*((token, 1, place) for token in tokens), (full_stop, 1, -1)]
        rows.append(torch.tensor([*row, (tokenizer.sep_token_id, 1, -1)]))
    paddings = {"input_ids": tokenizer.pad_token_id, "attention_mask": 0, "label_ids": -1}
    return {
        name: pad_sequence([row[:, column] for row in rows], batch_first=True, padding_value=padding)
        for column, (name, padding) in enumerate(paddings.items())
    }


def split_into_prompts(tokenizer: Any, labels: Sequence[str], max_tokens: int) -> list[list[str]]:
    """Prompts of at most `max_tokens` that are the same whatever the labels' order.

    Labels that the model cannot tell apart, such as "Ship" and "ship", are asked once, under the first in sort order.
    """
    distinct: dict[tuple[int, ...], str] = {}
    for tokens, label in sorted(zip(tokenize_labels(tokenizer, labels), labels, strict=True)):
        distinct.setdefault(tokens, label)
    prompts: list[list[str]] = []
    room = 0
    for tokens, label in distinct.items():
        if len(tokens) + 3 > max_tokens:
            raise ValueError(f"the label {label!r} has {len(tokens)} tokens, and this model takes {max_tokens - 3}")
        if len(tokens) + 1 > room:
            prompts.append([])
            room = max_tokens - 2
        prompts[-1].append(label)
        room -= len(tokens) + 1
    return prompts
