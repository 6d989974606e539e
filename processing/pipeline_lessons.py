"""Search with a detector and its lessons: one scan for each network that the labels need, at that network's scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .lesson_answers import Consultation
from .runtime_grouping import Job
from .scene_detections import Detections
from .scene_resuming import TileStore
from .scene_tile_reader import check_limits

Answers = list[tuple[Detections, list[str]]]  # for each image its boxes, and the labels that those are places among
Scan = Callable[[int | None, list[Job], dict[str, Any]], Answers]  # with a lesson by its number, or with the detector


@dataclass
class LessonStore:
    """Keeps a lesson's tiles apart from those of another network that is asked the same."""

    store: TileStore
    number: int

    def get(self, key: str) -> bytes | None:
        return self.store.get(f"{key}-{self.number}")

    def put(self, key: str, value: bytes) -> None:
        self.store.put(f"{key}-{self.number}", value)


def search_with_lessons(scan: Scan, config: Any, jobs: list[Job], settings: dict[str, Any]) -> Answers:
    """`settings` are the detection pipeline's."""
    labels = sorted(jobs[0].text)
    consultation = Consultation(config, labels)
    tile_counts: list[int] = []  # of each scan so far
    threshold = config.threshold if settings.get("threshold") is None else settings["threshold"]
    check_limits(threshold, settings.get("top_k"))

    def report(done: int, known: int) -> None:
        tile_counts[-1] = known
        earlier, remaining = sum(tile_counts[:-1]), consultation.network_count - len(tile_counts) + 1
        if on_progress := settings.get("on_progress"):
            on_progress(earlier + done, earlier + known * remaining)

    def search(number: int | None, asked: list[str], least: float) -> list[Detections]:
        own: dict[str, Any] = {**settings, "threshold": least, "top_k": None, "on_progress": report}
        if number is not None and own.get("scale") is not None:
            own["scale"] *= config.lessons[number].get("lesson_scale", 1)
        if number is not None and own.get("tile_store") is not None:
            own["tile_store"] = LessonStore(own["tile_store"], number)
        tile_counts.append(0)
        answers = scan(number, [job._replace(text=asked) for job in jobs], own)
        places = {label: place for place, label in enumerate(asked)}
        return [
            replace(found, labels=np.array([places[name] for name in names])[found.labels]) for found, names in answers
        ]

    return [(found[: settings.get("top_k")], labels) for found in consultation.answer(search, len(jobs), threshold)]
