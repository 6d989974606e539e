"""Give a detector one lesson for each class of its examples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from skyground.console import notice, progress_bar
from skyground.hub.loading import pipeline
from skyground.processing import PixelSource, SkygroundProcessor, Vocabulary, open_image
from skyground.scene.areas import Area, Outline
from skyground.teaching.chips import Chip, Subject, cut_chips, fingerprint
from skyground.teaching.examples import MarkedImage
from skyground.teaching.marks import RIGHT, WRONG, Marks
from skyground.teaching.results import Check, ClassResult
from skyground.teaching.tuning import Method, Tuning, as_detections
from skyground.training.lessons import Detector, add_lesson, withdraw

LEAST_CHIPS, MOST_CHIPS = 8, 100  # of a class, from one layer
MOST_KEPT_CHIPS = 150
FAINT_SHARE = 0.5  # of the threshold: the detector's fainter boxes are background


@dataclass
class Course:
    detector: Detector
    processor: SkygroundProcessor
    subjects: dict[str, Subject]  # what has been taught before, and then also what is taught now
    area: Area | None
    reading: dict[str, Any]

    def enrol(self, images: Sequence[MarkedImage], layer: Path) -> dict[str, list[MarkedImage]]:
        """Each class's images. A class that cannot be taught is refused before any work is spent on another."""
        vocabulary, by_class = Vocabulary.of(self.detector.config), {}
        for name in sorted({name for image in images for name in image.classes[image.marks.are(RIGHT, WRONG)]}):
            own = [image.about(name, vocabulary) for image in images]
            by_class[name] = own = [image for image in own if image.marks.are(RIGHT, WRONG).any()]
            is_new = name not in vocabulary.classes
            if not (subject := self.subjects.get(name) or Subject.sized_for(name, is_new, own)):
                needed = "right box" if is_new else "box"
                raise ValueError(f"{layer}: {name!r} needs at least one {needed}, which shows how large it is")
            self.subjects[name] = subject
        return by_class

    def teach(self, name: str, images: Sequence[MarkedImage], steps: int, method: Method) -> ClassResult:
        subject, sure = self.subjects[name], self.detector.config.threshold
        if subject.has_lesson and not subject.is_new:
            withdraw(self.detector, name)
        self._add_chips(subject, images)
        if subject.is_new and not subject.count(RIGHT):
            raise ValueError(f"every example of {name!r} is now marked wrong")
        marks = [chip.marks for chip in subject.chips]
        before = Check.of(marks, [chip.earlier[chip.earlier.scores >= sure] for chip in subject.chips])
        subject.has_lesson = (before.found, before.dropped) != (before.right, before.wrong)
        if not subject.has_lesson:
            return ClassResult(name, subject.is_new, before, None)
        with progress_bar() as bar:
            advance = partial(bar.advance, bar.add_task(f"teaching {name!r}", total=steps))
            lesson, result = Tuning(self.detector, self.processor, subject, method).run(steps, advance)
        add_lesson(self.detector, self.processor, lesson)
        return result

    def _add_chips(self, subject: Subject, images: Sequence[MarkedImage]) -> None:
        shuffled = [images[place] for place in np.random.default_rng(0).permutation(len(images))]
        images = sorted(shuffled, key=lambda image: not image.marks.are(WRONG).any())
        chips: list[Chip] = []
        left_out = sum(int(image.marks.are(RIGHT, WRONG).sum()) for image in images[MOST_CHIPS:])
        for remaining, image in zip(range(min(len(images), MOST_CHIPS), 0, -1), images, strict=False):
            with open_image(image.path, **self.reading) as source:
                name = fingerprint(source)
                earlier = Marks.join([chip.marks_on_source() for chip in subject.chips if chip.source == name])
                subject.chips = [chip for chip in subject.chips if chip.source != name]
                marks = earlier.updated_by(image.marks)
                least, most = math.ceil(LEAST_CHIPS / len(images)), (MOST_CHIPS - len(chips)) // remaining
                own = cut_chips(source, marks, subject, least, most, self.area.on(image.grid) if self.area else None)
                chips += own if subject.is_new else self._with_earlier_boxes(own, source, subject.name)
            left_out += int(marks.are(RIGHT, WRONG).sum()) - sum(len(chip.marks_on_source()) for chip in own)
        chips += subject.chips
        left_out += sum(len(chip.marks_on_source()) for chip in chips[MOST_KEPT_CHIPS:])
        subject.chips = chips[:MOST_KEPT_CHIPS]
        if left_out:
            notice(f"{subject.name!r}: left out {left_out:,} examples, as a lesson takes only so much ground")

    def _with_earlier_boxes(self, chips: list[Chip], source: PixelSource, name: str) -> list[Chip]:
        """The boxes that the user got, since the detector searches the image itself at its own scale."""
        source.region = Outline(shapely.union_all([shapely.box(*chip.window) for chip in chips]))
        finder = pipeline(model=self.detector, processor=self.processor, device=self.detector.device)
        [outcome] = finder.outcomes([source], [name], threshold=FAINT_SHARE * self.detector.config.threshold)
        found, seen = as_detections(outcome.unwrap(), [name]), []
        for chip in chips:
            own = found.moved(chip.scale, (-chip.corner).tolist())
            own = replace(own, boxes=own.boxes.clip(0, chip.image.size * 2))
            seen.append(replace(chip, earlier=own[(own.boxes[:, 2:] - own.boxes[:, :2]).min(1) >= 1]))
        return seen
