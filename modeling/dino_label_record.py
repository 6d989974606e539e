"""Which labels a model has learnt in a loop that is not skyground's own, such as transformers' Trainer."""

from torch import Tensor

from .common_targets import Labels
from .configuration_rs_dino import RSDinoConfig

MOST_RECORDED = 10_000


def record_labels(config: RSDinoConfig, input_ids: Tensor, label_ids: Tensor, labels: Labels) -> None:
    """Add each label that has a box to `config.trained_token_ids`. As tokens, since a model has no tokenizer."""
    known = dict.fromkeys(map(tuple, getattr(config, "trained_token_ids", ())))
    prompts, token_labels = input_ids.tolist(), label_ids.tolist()
    for row, image in enumerate(labels):
        pairs = list(zip(prompts[row % len(prompts)], token_labels[row % len(prompts)], strict=True))
        for label in image["class_labels"].unique().tolist():
            known[tuple(token for token, own in pairs if own == label)] = None
    config.trained_token_ids = [list(tokens) for tokens in known][:MOST_RECORDED]
    # It has now learnt from the caller's own prompts, and must be asked in the same way.
    config.full_prompt = False
