"""When a pipeline loads the image-text model, and what it tells its caller of the labels that go there."""

import time
from collections.abc import Sequence
from functools import cached_property

import torch

from .naming import Namer
from .naming_encoder import ImageTextModel, fetch
from .pipeline_notices import UntrainedLabelWarning, listed
from .pipeline_protocols import NamingConfig
from .runtime_precision import has_native_bfloat16
from .text_vocabulary import ANY_OBJECT

NOT_SEARCHED = "not searched"
RETRY_SECONDS = 60  # or every image of a job would wait for the network again


class Naming:
    """Nothing is downloaded or loaded until a label needs it."""

    def __init__(self, config: NamingConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        self.failure: str | None = None
        self.next_try = 0.0

    @property
    def is_offered(self) -> bool:
        """Only a detector that is always asked for all its classes, "object" among them, has the boxes to name."""
        has_proposals = getattr(self.config, "full_prompt", False) and ANY_OBJECT in (self.config.trained_labels or {})
        return bool(has_proposals and self.config.naming_model)

    @cached_property
    def namer(self) -> Namer:
        folder = fetch(str(self.config.naming_model), self.config.naming_revision)
        dtype = torch.bfloat16 if has_native_bfloat16(self.device.type) else torch.float32
        return Namer(ImageTextModel(folder, self.device, dtype), self.config)

    def load(self) -> str | None:
        """Why the model cannot be had, if it cannot."""
        if time.monotonic() >= self.next_try:
            try:
                _, self.failure = self.namer, None
            except OSError as error:
                self.failure, self.next_try = str(error), time.monotonic() + RETRY_SECONDS
        return self.failure

    def notice(self, labels: Sequence[str]) -> UntrainedLabelWarning:
        if self.load():
            return UntrainedLabelWarning(f"did not search for {listed(labels)}: {self.failure}", labels, NOT_SEARCHED)
        message = f"not trained on {listed(labels)}: answered by {self.config.naming_model}, which is less sure"
        return UntrainedLabelWarning(message, labels)
