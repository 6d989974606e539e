"""Lessons, our addition: tuned copies of a detector, which it holds beside its own untouched layers.

A lesson is always asked the same prompt, so it stores that prompt's features and needs no text encoder.
"""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from .common_layers import Learned
from .configuration_rs_dino import RSDinoConfig
from .dino_text_encoder import TextFeatures

IN_EVERY_LESSON = {
    "lessons": None,
    "taught_labels": None,
    "external_text_encoder": None,
    "full_prompt": True,
    "freeze_text_encoder": False,
}
ALWAYS_STORED = ("trained_labels", "class_thresholds", "ground_resolutions", "lesson_roles")


def lesson_config(detector: RSDinoConfig, changes: Mapping[str, Any]) -> RSDinoConfig:
    """`changes` is an entry of the detector's `lessons`."""
    config = copy.deepcopy(detector)
    config.update({**changes, **IN_EVERY_LESSON})
    config.max_text_len = max(config.max_text_len, len(config.prompt_label_ids or ()))
    return config


def lesson_changes(detector: RSDinoConfig, lesson: RSDinoConfig) -> dict[str, Any]:
    """The reverse: what the detector's config has to store about a lesson."""
    names = [name for name in detector.settings() if name not in (*IN_EVERY_LESSON, *detector.sub_configs)]
    changed = [name for name in names if name in ALWAYS_STORED or getattr(lesson, name) != getattr(detector, name)]
    return {name: getattr(lesson, name) for name in changed}


class StoredPrompt(nn.Module):
    """Stands in a lesson's text encoder's place, and gives its one prompt."""

    def __init__(self, config: RSDinoConfig) -> None:
        super().__init__()
        self.label_ids = list(config.prompt_label_ids or ())
        self.network = Learned(len(self.label_ids), config.d_model, std=1.0)

    def forward(self) -> TextFeatures:
        tokens = self.network.weight[None]  # 1, T, D
        label_ids = torch.tensor([self.label_ids], device=tokens.device)
        phrase_ids = (label_ids.roll(1, 1) < 0).long().cumsum(1)
        phrase_mask = phrase_ids[:, :, None] == phrase_ids[:, None, :]
        positions = phrase_mask.long().tril(-1).sum(-1)
        members = label_ids[:, None] == torch.arange(max(self.label_ids) + 1, device=tokens.device)[:, None]  # 1, L, T
        mask = torch.ones_like(label_ids, dtype=torch.bool)
        return TextFeatures(tokens, mask, phrase_mask, positions, label_ids, members / members.sum(-1, keepdim=True))
