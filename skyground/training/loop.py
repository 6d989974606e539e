"""The training loop, on Accelerate."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device

from skyground.console import notice, progress_bar
from skyground.training.batches import TrainingBatches
from skyground.training.optimization import WeightAverage, make_optimizer, rate_factor
from skyground.training.recipe import Recipe
from skyground.training.sources import load_source
from skyground.training.starting import start_model
from skyground.training.state import RunProgress, load_state, read_progress, save_state


class Trainer:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.settings = recipe, recipe.optimization
        self.folder = Path(recipe.output_dir).expanduser()
        self.state_file = self.folder / "state.safetensors"
        self.accelerator = Accelerator()
        self.progress = RunProgress(recipe.model_dump(mode="json"))
        sets = [load_source(source, recipe) for source in recipe.sources.values()]
        torch.manual_seed(recipe.seed)
        self.model, self.processor = start_model(recipe)
        self.model.to(self.accelerator.device, memory_format=torch.channels_last).train()
        self.batches = TrainingBatches(recipe, sets, self.processor, self.accelerator.process_index)
        self.optimizer = make_optimizer(self.model, self.settings)
        self.average = WeightAverage(self.model, self.settings.average_decay)
        if self.state_file.exists():
            self.progress = read_progress(self.state_file)
            load_state(self.state_file, self.model, self.optimizer, self.average)
        self.steps = self.settings.steps

    def fraction(self):
        return max(self.progress.step / self.steps, self.progress.seconds / 60 / (self.settings.minutes or np.inf))

    def run(self):
        sums = defaultdict(float)
        while self.fraction() < 1:
            started = time.monotonic()
            step = self.progress.step
            for group in self.optimizer.param_groups:
                group["lr"] = group["peak_lr"] * rate_factor(step, self.fraction(), self.settings)
            torch.manual_seed(int(np.random.default_rng([self.recipe.seed, step, 0, 1]).integers(1 << 62)))
            batch = self.batches[step]
            output = self.model(self.processor.normalize(batch.pop("pixels")), **batch)
            output.loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.settings.clip_norm)
            assert norm.isfinite()
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.average.update(step)
            self.progress.step += 1
            self.progress.seconds += time.monotonic() - started
            for name, loss in {"loss": output.loss, **output.loss_dict}.items():
                sums[name] += loss.item() / self.recipe.log_every
            if self.progress.step % self.recipe.log_every == 0:
                self.progress.history.append({"step": self.progress.step, **sums})
                print(self.progress.step, round(self.progress.seconds), {k: round(v, 2) for k, v in sums.items()}, flush=True)
                sums.clear()
            if self.progress.step % self.recipe.save_every == 0:
                save_state(self.state_file, self.progress, self.model, self.optimizer, self.average)
        save_state(self.state_file, self.progress, self.model, self.optimizer, self.average)
