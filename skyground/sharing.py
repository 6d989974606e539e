"""Share a list of jobs among the processes of `accelerate launch`."""

import os
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import gather_object

Job = TypeVar("Job")
Result = TypeVar("Result")
LONGEST_WAIT = timedelta(days=7)  # one process may get far larger scenes than the others


def is_shared() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def is_main_process() -> bool:
    return int(os.environ.get("RANK", 0)) == 0 or not is_shared()


def processes() -> PartialState:
    return PartialState(cpu=not torch.cuda.is_available(), timeout=LONGEST_WAIT)


def own_device() -> torch.device | None:
    return processes().device if is_shared() else None


def own_share(jobs: Sequence[Job]) -> Sequence[Job]:
    return jobs[processes().process_index :: processes().num_processes] if is_shared() else jobs


def shared_map(work: Callable[[Sequence[Job]], Iterable[Result]], jobs: Sequence[Job]) -> list[Result]:
    """`work` gives a result for each job of a process's share. All get every result, in the order of the jobs."""
    done = list(zip(own_share(range(len(jobs))), work(own_share(jobs)), strict=True))
    return [result for _, result in sorted(gather_object(done) if is_shared() else done, key=lambda pair: pair[0])]
