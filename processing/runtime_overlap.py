"""Keep the readers, the GPU and the host busy at the same time."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import torch
from torch import Tensor

Job = TypeVar("Job")
Result = TypeVar("Result")
MOST_READERS = 8


def reader_count(wanted: int) -> int:
    return min(max(wanted, 1), os.cpu_count() or 1, MOST_READERS)


def read_ahead(read: Callable[[Job], Result], jobs: Iterable[Job], depth: int) -> Iterator[Result]:
    """Each job's result in turn, while threads work on the next `depth`."""
    remaining = iter(jobs)
    with ThreadPoolExecutor(reader_count(depth // 2)) as readers:
        ahead: deque[Future[Result]] = deque(readers.submit(read, job) for job in islice(remaining, depth))
        while ahead:
            ahead.extend(readers.submit(read, job) for job in islice(remaining, 1))
            yield ahead.popleft().result()


def one_behind(items: Iterable[Result]) -> Iterator[Result]:
    """Each item once the next has been made, so that a GPU works on one batch while the host takes the last."""
    waiting: list[Result] = []
    for item in items:
        yield from waiting
        waiting = [item]
    yield from waiting


def fetch_later(*tensors: Tensor) -> Callable[[], list[Tensor]]:
    """Start copying to the host. The function that is returned waits for this copy, and not for later work."""
    copies = [tensor.to("cpu", non_blocking=tensor.is_cuda) for tensor in tensors]
    done = torch.cuda.current_stream().record_event() if tensors[0].is_cuda else None

    def wait() -> list[Tensor]:
        if done is not None:
            done.synchronize()
        return copies

    return wait
