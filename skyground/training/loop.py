"""The training loop, on Accelerate."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.tracking import get_available_trackers
from accelerate.utils import send_to_device

from skyground.console import console, notice, progress_bar
from skyground.data.builder import LabelledSet
from skyground.data.expressions import describe
from skyground.hub.export import push
from skyground.memory import keep_freed_memory
from skyground.modeling import compiled_layers, is_worth_compiling
from skyground.processing import has_native_bfloat16
from skyground.sharing import LONGEST_WAIT, is_main_process, is_shared
from skyground.training.batches import BATCHES, all_classes
from skyground.training.model_labels import fill_in, load_teacher
from skyground.training.optimization import WeightAverage, follow_schedule, make_optimizer
from skyground.training.publishing import draw_batch, draw_curves, publish
from skyground.training.recipe import Recipe
from skyground.training.sources import load_source
from skyground.training.starting import widen_resolutions
from skyground.training.state import check_labels_unchanged, load_state, lock_run, open_origin, open_run, save_state
from skyground.training.validation import LoadedSource, fit_on_training_images, headline, validate

GROUNDERS = ("fr-grounding", "box-ranker")
MOST_WORKERS = 12
TIMED_STEPS = 20  # after which a run knows how long it will take


class Trainer:
    """Everything random in a step follows from (seed, step, rank), so the saved state needs no generators."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.settings = recipe, recipe.optimization
        self.folder = Path(recipe.output_dir).expanduser()
        self.state_file = self.folder / "state.safetensors"
        self.lock = lock_run(self.folder) if is_main_process() else None
        with self._unlocking(only_on_error=True):
            self._prepare()

    @contextmanager
    def _unlocking(self, only_on_error: bool = False) -> Iterator[None]:
        is_done = False
        try:
            yield
            is_done = True
        finally:
            if self.lock and not (is_done and only_on_error):
                self.lock.release()

    def _prepare(self) -> None:
        recipe = self.recipe
        self.progress = open_run(self.state_file, recipe)
        self.accelerator = accelerator = _make_accelerator(recipe)
        with accelerator.local_main_process_first():  # the others then find everything cached
            self.sources, self.validation = self._load_data()
            sets = [data for _, data in self.sources]
            check_labels_unchanged(self.progress, sets, self.folder)
            sets = self._fill_in(sets)
            torch.manual_seed(recipe.seed)
            self.origin = open_origin(self.state_file, recipe, all_classes(sets, recipe))
        self.model, self.processor = self.origin.model, self.origin.processor
        if on_cpu := accelerator.device.type == "cpu":
            keep_freed_memory()
        spare_cores = min((os.cpu_count() or 1) // accelerator.num_processes - 1, MOST_WORKERS)
        self.workers = recipe.workers if recipe.workers is not None else 0 if on_cpu else max(spare_cores, 0)
        self.batches = BATCHES[recipe.architecture](
            recipe, sets, self.processor, self.model.config, accelerator.process_index, self.workers
        )
        self.model.config.trained_labels = {**(self.model.config.trained_labels or {}), **self.batches.wordings}
        if "ground_resolutions" not in recipe.model:
            self.model.config.ground_resolutions = widen_resolutions(self.model.config.ground_resolutions, sets)
        self.steps = self._count_steps()

        if self.settings.gradient_checkpointing:
            self.model.gradient_checkpointing_enable({"use_reentrant": False})
        self.model.to(accelerator.device, memory_format=torch.channels_last).train()
        self.optimizer = make_optimizer(self.model, self.settings)
        self.average = WeightAverage(self.model, self.settings.average_decay)
        if self.progress.step:
            load_state(self.state_file, self.model, self.optimizer, self.average)
            if accelerator.scaler and self.progress.scaler:
                accelerator.scaler.load_state_dict(self.progress.scaler)
            self._say(f"resuming from step {self.progress.step:,}")
        self.wrapped, self.stepper = accelerator.prepare(self.model, self.optimizer)

    def run(self) -> Path:
        """Train to the end of the steps or the minutes, whichever comes first. Returns the model's folder."""
        with self._unlocking():
            return self._train()

    def _train(self) -> Path:
        recipe, progress, is_main = self.recipe, self.progress, self.accelerator.is_main_process
        self.accelerator.init_trackers("skyground")
        if is_main and not progress.step:
            draw_batch(self.batches.draw_step(0)[0], self.folder / "first-batch.png")
        batches, recent, clock, is_compiled = self._load_batches(), [], [progress.seconds], False
        with progress_bar(is_main) as bar:
            task = bar.add_task("training", total=self.steps, completed=progress.step)
            while self._fraction_done() < 1:
                with compiled_layers() if is_compiled else nullcontext():
                    recent.append(self._step(batches))
                if len(clock) <= TIMED_STEPS:
                    clock.append(progress.seconds)
                    is_compiled = len(clock) > TIMED_STEPS and self._should_compile(float(np.median(np.diff(clock))))
                is_last = self._fraction_done() >= 1
                if is_last or progress.step % recipe.log_every == 0:
                    self._log({name: float(np.mean([losses[name] for losses in recent])) for name in recent[0]})
                    recent.clear()
                if is_last or progress.step % recipe.save_every == 0:
                    self._save()
                if recipe.validate_every and progress.step % recipe.validate_every == 0 and not is_last:
                    self._publish_if_best()
                total = round(progress.step / min(self._fraction_done(), 1))
                bar.update(task, completed=progress.step, total=total)
        self._publish_if_best()
        self.accelerator.end_training()
        if recipe.push_to and is_main:
            notice(f"uploaded to {push(str(self.folder / 'model'), recipe.push_to)}")
        return self.folder / "model"

    def _load_data(self) -> tuple[list[LoadedSource], dict[str, LoadedSource]]:
        recipe = self.recipe
        sources = [LoadedSource(source, load_source(source, recipe)) for source in recipe.sources.values()]
        if recipe.architecture == "fr-detector" and any(data.has_texts for _, data in sources):
            raise ValueError("the detector needs datasets with every object labelled, not expressions")
        validation = {}
        for name, source in recipe.validation_sources().items():
            data = load_source(source, recipe, is_validation=True)
            if recipe.architecture in GROUNDERS and not data.has_texts:
                data = describe(data, recipe.augmentation.expressions, recipe.seed)
            validation[name] = LoadedSource(source, data)
        for role, named in (("training", dict(zip(recipe.sources, sources, strict=True))), ("validation", validation)):
            for name, (_, data) in named.items():
                first, *others = data.summary()
                for line in (f"{role} on {name}: {first}", *(f"  {line}" for line in others)):
                    self._say(line)
        return sources, validation

    def _fill_in(self, sets: list[LabelledSet]) -> list[LabelledSet]:
        name = str(self.recipe.teacher)
        teacher = cache(lambda: load_teacher(name, self.accelerator.device))
        return [
            fill_in(data, source.fill_in, teacher, name, self.folder / "model-labels") if source.fill_in else data
            for source, data in zip(self.recipe.sources.values(), sets, strict=True)
        ]

    def _count_steps(self) -> int:
        if self.settings.epochs is None:
            return self.settings.steps
        per_step = self.settings.batch_size * self.settings.accumulation * self.accelerator.num_processes
        return math.ceil(self.settings.epochs * self.batches.sample_counts.sum() / per_step)

    def _fraction_done(self) -> float:
        return max(self.progress.step / self.steps, self.progress.seconds / 60 / (self.settings.minutes or math.inf))

    def _should_compile(self, step_seconds: float) -> bool:
        allowed = 60 * (self.settings.minutes or math.inf) - self.progress.seconds
        remaining = min((self.steps - self.progress.step) * step_seconds, allowed)
        if is_worth_it := is_worth_compiling(remaining, next(self.model.parameters())):
            self._say(f"about {remaining / 60:.0f} minutes remain, so the layers are compiled; the next steps are slow")
        return is_worth_it

    def _load_batches(self) -> Iterator[dict[str, Any]]:
        draws = range(self.progress.step * self.settings.accumulation, self.steps * self.settings.accumulation)
        loader = torch.utils.data.DataLoader(
            self.batches,
            batch_size=None,
            sampler=draws,
            num_workers=self.workers,
            pin_memory=self.accelerator.device.type == "cuda",
            generator=torch.Generator(),
        )
        return iter(loader)

    def _step(self, batches: Iterator[dict[str, Any]]) -> dict[str, float]:
        accelerator, step, started = self.accelerator, self.progress.step, time.monotonic()
        follow_schedule(self.optimizer, step, self._fraction_done(), self.settings)
        torch.manual_seed(
            int(np.random.default_rng([self.recipe.seed, step, accelerator.process_index, 1]).integers(1 << 62))
        )
        parts = []
        for remaining in reversed(range(self.settings.accumulation)):
            batch = send_to_device(next(batches), accelerator.device, non_blocking=True)
            with accelerator.no_sync(self.wrapped) if remaining else nullcontext():
                output = self.wrapped(self.processor.normalize(batch.pop("pixels")), **batch)
                accelerator.backward(output.loss / self.settings.accumulation)
            parts.append(torch.stack([output.loss, *output.loss_dict.values()]).detach())
        norm = accelerator.clip_grad_norm_(self.model.parameters(), self.settings.clip_norm)
        # All processes must agree on the clock, since it sets the schedule and the end.
        shared = torch.cat([norm.new_tensor([time.monotonic() - started]), norm[None], torch.stack(parts).mean(0)])
        seconds, norm, *losses = accelerator.reduce(shared, "mean").tolist()
        if not math.isfinite(losses[0]) or not (math.isfinite(norm) or accelerator.scaler):
            kept = (
                f"{self.state_file} holds the last good state" if self.state_file.exists() else "nothing was saved yet"
            )
            raise FloatingPointError(f"the loss or its gradient is not finite at step {step + 1:,}; {kept}")
        self.stepper.step()
        self.stepper.zero_grad()
        self.average.update(step)
        self.progress.step += 1
        self.progress.seconds += seconds
        return dict(zip(["loss", *output.loss_dict], losses, strict=True))

    def _log(self, values: dict[str, float]) -> None:
        self.progress.history.append({"step": self.progress.step, **values})
        self.accelerator.log(values, step=self.progress.step)
        name, value = next(iter(values.items()))
        if name != "loss" or not console.is_terminal:
            self._say(f"step {self.progress.step:,}, {self.progress.seconds / 60:.1f} min: {name} {value:.2f}")

    def _say(self, message: str) -> None:
        if self.accelerator.is_main_process:
            notice(message)

    def _save(self) -> None:
        if self.accelerator.is_main_process:
            self.progress.scaler = self.accelerator.scaler.state_dict() if self.accelerator.scaler else {}
            save_state(self.state_file, self.progress, self.origin, self.optimizer, self.average)
            if self.progress.history:
                draw_curves(self.progress.history, self.folder / "curves.png")

    def _publish_if_best(self) -> None:
        """The averaged weights are published: the best by validation, or else the latest."""
        if is_shared():  # each process has its own normalisation statistics
            for tensor in self.average.values.values():
                torch.distributed.broadcast(tensor, 0)
        with self.average.applied():
            scores, is_best = None, True
            if not self.validation and self.recipe.architecture not in GROUNDERS:
                fit_on_training_images(self.model, self.processor, self.sources, self.recipe)
            if self.validation:
                scores = validate(self.model, self.processor, self.validation, self.recipe)
                name, score = headline(scores)
                self._log({name: score})
                is_best = self.progress.best_score is None or score >= self.progress.best_score
                self.progress.best_score = score if is_best else self.progress.best_score
            if self.accelerator.is_main_process and (is_best or not (self.folder / "model").exists()):
                publish(self.origin, self.recipe, self.sources, scores, self.folder / "model")
        if self.validation:
            self._save()


def _make_accelerator(recipe: Recipe) -> Accelerator:
    precision: str | None = recipe.optimization.mixed_precision
    if precision == "auto":
        has_bf16 = has_native_bfloat16("cuda" if torch.cuda.is_available() else "cpu")
        precision = "bf16" if has_bf16 and os.environ.get("ACCELERATE_MIXED_PRECISION", "no") == "no" else None
    if missing := set(recipe.trackers) - {str(tracker) for tracker in get_available_trackers()}:
        raise ValueError(f"the tracker {min(missing)!r} is not installed, or is not one of Accelerate's")
    return Accelerator(
        mixed_precision=precision,
        cpu=is_shared() and not torch.cuda.is_available(),
        log_with=recipe.trackers or None,
        project_dir=recipe.output_dir,
        kwargs_handlers=[InitProcessGroupKwargs(timeout=LONGEST_WAIT)],  # one process may prepare data for hours
    )
