"""Open a stream of images in groups whose work can share batches."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from operator import length_hint
from typing import Any, NamedTuple

from .image_opening import start_opening
from .image_pixels import PixelSource, is_source
from .runtime_overlap import one_behind, reader_count

MOST_PIXELS = 1 << 25  # a group ends with the image that takes it past this

Text = str | list[str]  # one sentence, or an image's labels or sentences


class Job(NamedTuple):
    source: PixelSource
    text: Any  # a `Text`, of the form that the pipeline's `check_text` gives
    following: int  # how many images come after this one, as far as is known


class Pending(NamedTuple):
    source: Future[PixelSource]
    text: Text
    following: int
    is_ours: bool  # to close


@dataclass
class Grouper:
    prepare: Callable[[object], tuple[object, Text]]  # gives an item's image and its checked text
    reading: dict[str, Any]
    most_images: int
    mixes_texts: bool
    on_open: Callable[[PixelSource], None] | None = None  # may refuse an image

    def groups(self, items: Iterable[object]) -> Iterator[list[Job] | Exception]:
        """Runs of consecutive items, with an error in the place of each that cannot be opened.

        A group's files are closed when the next is asked for. Of a list, the next group is decoded meanwhile.
        """
        with ThreadPoolExecutor(reader_count(self.most_images)) as decoders:
            started = self._start(items, decoders)
            for group in one_behind(started) if isinstance(items, list | tuple) else started:
                yield from [group] if isinstance(group, Exception) else self._finish(group)

    def _start(self, items: Iterable[object], decoders: ThreadPoolExecutor) -> Iterator[list[Pending] | Exception]:
        group: list[Pending] = []
        count, pixels = length_hint(items), 0
        for number, item in enumerate(items, 1):
            try:
                image, text = self.prepare(item)
                opening = start_opening(image, **self.reading)
            except (OSError, ValueError) as error:
                yield from (group, error)
                group, pixels = [], 0
                continue
            if group and not self.mixes_texts and text != group[0].text:
                yield group
                group, pixels = [], 0
            is_ours = not is_source(image)
            group.append(Pending(decoders.submit(opening.finish), text, max(count - number, 0), is_ours))
            pixels += opening.pixel_count
            # A generator may refill its array, or close its source, as soon as it is asked for the next.
            is_lent = not isinstance(items, list | tuple) and (not is_ours or hasattr(image, "__array__"))
            if is_lent or len(group) >= self.most_images or pixels >= MOST_PIXELS:
                yield group
                group, pixels = [], 0
        yield group

    def _finish(self, group: list[Pending]) -> Iterator[list[Job] | Exception]:
        jobs: list[Job] = []
        with ExitStack() as opened:
            for pending in group:
                try:
                    source = pending.source.result()
                    if pending.is_ours:
                        opened.enter_context(source)
                    if self.on_open:
                        self.on_open(source)
                except (OSError, ValueError) as error:
                    yield from (jobs, error) if jobs else (error,)
                    jobs = []
                else:
                    jobs.append(Job(source, pending.text, pending.following))
            if jobs:
                yield jobs
