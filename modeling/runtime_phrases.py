"""A detector with a full prompt trains on the same few phrases at every step, so a frozen encoder reads each once."""

from collections.abc import Callable
from functools import lru_cache
from typing import cast
from weakref import WeakKeyDictionary, proxy

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .dino_text_encoder import TextEncoder
from .runtime_fast_paths import autocast_dtype, fast_paths_are_on

MOST_PHRASES = 4096

Reader = Callable[[tuple[int, ...]], Tensor]

_readers: WeakKeyDictionary[TextEncoder, tuple[object, Reader]] = WeakKeyDictionary()


def encode_remembered(encoder: TextEncoder, rows: list[tuple[int, ...]], device: torch.device) -> Tensor:
    weights = list(encoder.network.parameters())
    is_fixed = not encoder.network.training and not any(weight.requires_grad for weight in weights)
    if not (encoder.training and encoder.config.full_prompt and is_fixed and fast_paths_are_on()):
        return TextEncoder.encode_rows(encoder, rows, device)
    state = (autocast_dtype(device), [(weight.data_ptr(), weight._version) for weight in weights])
    if encoder not in _readers or _readers[encoder][0] != state:
        _readers[encoder] = (state, _make_reader(cast(TextEncoder, proxy(encoder)), device))
    _, read = _readers[encoder]
    return pad_sequence([read(row) for row in rows], batch_first=True)


def _make_reader(encoder: TextEncoder, device: torch.device) -> Reader:
    """Each phrase is read alone, so its rounding does not depend on the step at which a run was resumed."""
    return lru_cache(MOST_PHRASES)(lambda row: TextEncoder.encode_rows(encoder, [row], device)[0])
