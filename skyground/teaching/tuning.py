"""Tune a copy of the detector on one class's examples."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from accelerate.utils import send_to_device

from skyground.data.vocabulary import plural
from skyground.hub.loading import pipeline
from skyground.processing import (
    ADDS,
    ANY_OBJECT,
    DROPS,
    FINDS,
    WRONG_PREFIX,
    Detections,
    Revision,
    Row,
    SkygroundProcessor,
    has_native_bfloat16,
    rescale,
)
from skyground.scene.rows import pixel_boxes
from skyground.teaching.chips import Subject
from skyground.teaching.exercises import AUGMENTATION, GUESSED, Exercises
from skyground.teaching.guesses import NO_GUESSES, Guesses, guess, scores_on, unmarked
from skyground.teaching.marks import RIGHT, WRONG, Marks
from skyground.teaching.results import Check, ClassResult
from skyground.training.lessons import Detector, finder_of, make_lesson, visual_weights
from skyground.training.optimization import WeightAverage, follow_schedule, make_optimizer
from skyground.training.recipe import Augmentation, Optimization

HELD_OUT_SHARE = 0.2
LOWEST_SCORE = 0.05
THRESHOLD_LIMITS = (0.15, 0.85)
TRAINING_QUERIES = 64
DROP_SHARE = 0.9  # of the wrong examples' median score, from which a box is like them
DROP_MARGIN = 0.1  # above the surest box that was marked wrong, a box is never dropped


class Method(NamedTuple):
    """Scores are shares of the median score that the lesson gives to its own examples."""

    optimization: Optimization = Optimization(
        batch_size=4,
        learning_rate=4e-4,
        backbone_learning_rate=1e-4,
        text_learning_rate=1e-2,
        warmup_steps=5,
        weight_decay=0.02,
        beta2=0.99,
        average_decay=0.95,
    )
    augmentation: Augmentation = AUGMENTATION
    # Shares of the steps. At each look, the lesson searches the chips for unmarked objects.
    looks: tuple[float, float] = (0.3, 0.65)
    first_background_weight: float = 0.3  # until the first look has told unmarked objects from background
    guess_score: float = 0.9
    doubtful_share: float = 3.0
    threshold_scores: tuple[float, float] = (0.7, 0.9)  # with no guesses, and with nothing but guesses


class Fitted(NamedTuple):
    """Settings of a lesson that follow from its scores."""

    class_thresholds: dict[str, float]
    drops_below: float


class Tuning:
    def __init__(self, detector: Detector, processor: SkygroundProcessor, subject: Subject, method: Method) -> None:
        self.subject, self.method, self.processor, self.sure = subject, method, processor, detector.config.threshold
        name, self.rng = subject.name, np.random.default_rng(0)
        self.marks = [chip.marks for chip in subject.chips]
        # The class that each kind of mark teaches. For a new class, what is marked wrong is just background.
        self.names = {RIGHT: name}
        if not subject.is_new and subject.count(WRONG):
            self.names[WRONG] = WRONG_PREFIX + name
        self.classes = sorted(self.names.values())
        wordings = {own: list(dict.fromkeys([own, plural(own)])) if own == name else [own] for own in self.classes}
        changes = {
            "trained_labels": wordings,
            "lesson_roles": self._roles(),
            "lesson_scale": subject.scale,
            "ground_resolutions": subject.ground_resolutions,
            "num_training_queries": min(TRAINING_QUERIES, detector.config.num_queries),
            "small_object_size": 0.0,
            "full_score_size": 0.0,
            "kinds": None,
            "class_thresholds": None,
        }
        # A new name need not mean anything, so its prompt starts as that for any object.
        prompt = [ANY_OBJECT if subject.is_new else name] * len(self.classes)
        self.lesson = make_lesson(detector, processor, prompt, changes)
        self.lesson.load_state_dict(visual_weights(finder_of(detector, [] if subject.is_new else [name])), strict=False)
        self.lesson.to(memory_format=torch.channels_last)
        self.has_bfloat16 = has_native_bfloat16(detector.device.type)
        self.optimizer = make_optimizer(self.lesson, method.optimization)
        self.average = WeightAverage(self.lesson, method.optimization.average_decay)

    def run(self, steps: int, on_step: Callable[[], None]) -> tuple[Detector, ClassResult]:
        """The held-out examples are checked at the second look, and join the others for the last steps."""
        is_held = self._hold_out()
        kept = [own.unsure_of(rows) for own, rows in zip(self.marks, is_held, strict=True)]
        held_out = [own[rows] for own, rows in zip(self.marks, is_held, strict=True)]
        first, second = (round(share * steps) for share in self.method.looks)
        train = partial(self._train, step_count=steps, on_step=on_step)

        train(kept, self._guess(None, kept), self.method.first_background_weight, range(first))
        guesses = self._guess(self._look(), kept)
        train(kept, guesses, 1.0, range(first, second))
        found = self._look()
        check = Check.of(held_out, self._answers(found, self._fit(found, kept, guesses)))

        guesses = self._guess(found, kept)
        train(self.marks, guesses, 1.0, range(second, steps))
        found = self._look()
        fitted = self._fit(found, self.marks, guesses)
        answers = self._answers(found, fitted)
        self.lesson.config.update(fitted._asdict())
        self.lesson.load_state_dict(self.average.values, strict=False)
        others = sum(len(unmarked(own, marks.boxes)) for own, marks in zip(answers, self.marks, strict=True))
        result = ClassResult(self.subject.name, self.subject.is_new, Check.of(self.marks, answers), check, others)
        return self.lesson.eval(), result

    def _roles(self) -> dict[str, str]:
        if self.subject.is_new:
            return {self.names[RIGHT]: FINDS}
        roles = {self.names[RIGHT]: ADDS} if (self._earlier_scores(self.marks, RIGHT) < self.sure).any() else {}
        return roles | ({self.names[WRONG]: DROPS} if WRONG in self.names else {})

    def _earlier_scores(self, marks: Sequence[Marks], verdict: str) -> np.ndarray:
        pairs = zip(marks, self.subject.chips, strict=True)
        return np.concatenate([scores_on(own[own.are(verdict)], chip.earlier) for own, chip in pairs])

    def _hold_out(self) -> list[np.ndarray]:
        """For each chip, which of its marks."""
        marks = Marks.join(self.marks)
        is_held = np.zeros(len(marks), bool)
        for verdict in (RIGHT, WRONG):
            rows = np.flatnonzero(marks.are(verdict))
            is_held[self.rng.permutation(rows)[: int(HELD_OUT_SHARE * len(rows))]] = True
        return np.split(is_held, np.cumsum([len(own) for own in self.marks])[:-1])

    def _train(
        self,
        marks: Sequence[Marks],
        guesses: Sequence[Guesses],
        background_weight: float,
        steps: range,
        step_count: int,
        on_step: Callable[[], None],
    ) -> None:
        lesson, settings = self.lesson.train(), self.method.optimization
        for layer in lesson.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):  # a few small crops say little about the statistics
                layer.eval()
        targets = {kind: self.classes.index(name) for kind, name in {**self.names, GUESSED: self.names[RIGHT]}.items()}
        exercises = Exercises(self.subject.chips, marks, guesses, targets, self.method.augmentation)
        for step in steps:
            follow_schedule(self.optimizer, step, step / step_count, settings)
            batch = exercises.draw(settings.batch_size, background_weight, self.rng)
            pixels, labels = send_to_device(batch, lesson.device)
            with torch.autocast(lesson.device.type, torch.bfloat16, enabled=self.has_bfloat16):
                image = lesson.encode_images(self.processor.normalize(pixels))
                loss = lesson.detect(image, lesson.text_encoder(), labels=labels)["loss"]
            loss.backward()
            if not torch.nn.utils.clip_grad_norm_(lesson.parameters(), settings.clip_norm).isfinite():
                raise FloatingPointError(f"the gradient is not finite at step {step + 1:,} of {self.subject.name!r}")
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.average.update(step)
            on_step()

    def _look(self) -> list[Detections]:
        """The lesson's boxes on each chip, with its own scores, and labels that are places among its classes."""
        finder = pipeline(model=self.lesson, processor=self.processor, device=self.lesson.device)
        finder.autocast_dtype = torch.bfloat16 if self.has_bfloat16 else None
        images = [chip.image for chip in self.subject.chips]
        with self.average.applied():
            outcomes = finder.outcomes(images, self.classes, threshold=LOWEST_SCORE, scale=1)
            return [as_detections(outcome.unwrap(), self.classes) for outcome in outcomes]

    def _usual_score(self, found: Sequence[Detections], marks: Sequence[Marks], verdict: str) -> float:
        label = self.classes.index(self.names[verdict])
        pairs = zip(found, marks, strict=True)
        scores = np.concatenate(
            [scores_on(own[own.are(verdict)], boxes[boxes.labels == label]) for boxes, own in pairs]
        )
        return float(np.median(scores[scores > 0])) if scores.any() else 1.0

    def _fit(self, found: Sequence[Detections], marks: Sequence[Marks], guesses: Sequence[Guesses]) -> Fitted:
        """Where objects crowd, much ground was left in doubt and so scores higher."""
        guessed = sum(len(own.alike) for own in guesses)
        share = np.interp(guessed / max(guessed + self.subject.count(RIGHT), 1), (0, 1), self.method.threshold_scores)
        scores = {name: self._usual_score(found, marks, verdict) for verdict, name in self.names.items()}
        thresholds = {name: float(np.clip(share * score, *THRESHOLD_LIMITS)) for name, score in scores.items()}
        if WRONG in self.names:  # a right box that is dropped cannot be got back by a lower threshold
            name = self.names[WRONG]
            pairs = zip(found, marks, strict=True)
            on_right = [
                scores_on(own[own.are(RIGHT)], boxes[boxes.labels == self.classes.index(name)]) for boxes, own in pairs
            ]
            least = max(DROP_SHARE * scores[name], np.concatenate(on_right).max(initial=0) + DROP_MARGIN)
            thresholds[name] = float(np.clip(least, *THRESHOLD_LIMITS))
        surest_wrong = float(self._earlier_scores(marks, WRONG).max(initial=self.sure))
        return Fitted(thresholds, min(surest_wrong + DROP_MARGIN, 1.0))

    def _guess(self, found: Sequence[Detections] | None, marks: Sequence[Marks]) -> list[Guesses]:
        """The detector's own unmarked boxes are right if they are surer than nearly all that were marked wrong."""
        wrong_scores = self._earlier_scores(marks, WRONG)
        least = max(self.sure, float(np.quantile(wrong_scores, 0.9)) if len(wrong_scores) else 0)
        earlier = [unmarked(chip.earlier, chip.marks.boxes) for chip in self.subject.chips]
        guesses = [NO_GUESSES] * len(marks)
        if found is not None:
            label = self.classes.index(self.names[RIGHT])
            candidates = [
                unmarked(own[own.labels == label], np.vstack([marked.boxes, known.boxes]))
                for own, marked, known in zip(found, marks, earlier, strict=True)
            ]
            score = self.method.guess_score * self._usual_score(found, marks, RIGHT)
            guesses = guess(candidates, score, self.method.doubtful_share)
        return [
            Guesses(
                np.vstack([alike, own.boxes[own.scores > least]]), np.vstack([doubtful, own.boxes[own.scores <= least]])
            )
            for (alike, doubtful), own in zip(guesses, earlier, strict=True)
        ]

    def _answers(self, found: Sequence[Detections], fitted: Fitted) -> list[Detections]:
        """What a search would give on each chip, if the lesson stopped here."""
        revision = Revision({**self.lesson.config.to_dict(), **fitted._asdict()}, [self.subject.name])
        places = np.array([list(revision.asked).index(name) if name in revision.asked else -1 for name in self.classes])
        thresholds, answers = np.array([fitted.class_thresholds[name] for name in self.classes]), []
        for chip, own in zip(self.subject.chips, found, strict=True):
            own = replace(own, scores=rescale(own.scores, thresholds[own.labels], self.sure), labels=places[own.labels])
            answer = revision.revise(chip.earlier, own[own.labels >= 0], self.sure)
            answers.append(answer[answer.scores >= self.sure])
        return answers


def as_detections(rows: Sequence[Row], labels: Sequence[str]) -> Detections:
    places = np.array([labels.index(row["label"]) for row in rows], int)
    return Detections(pixel_boxes(rows), np.array([row["score"] for row in rows], float), places)
