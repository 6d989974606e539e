"""Share work among the processes of `accelerate launch`."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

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


def disband() -> None:
    """A group's threads must end before the interpreter does, or a process that has done its work may abort."""
    if is_shared() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def own_device() -> torch.device | None:
    return processes().device if is_shared() else None


def process_count() -> int:
    return processes().num_processes if is_shared() else 1


def gathered(value: Result) -> list[Result]:
    """Each process's value, the main one's first."""
    return gather_object([value]) if process_count() > 1 else [value]


def own_share(jobs: Sequence[Job]) -> Sequence[Job]:
    return jobs[processes().process_index :: processes().num_processes] if is_shared() else jobs


def shared_map(work: Callable[[Sequence[Job]], Iterable[Result]], jobs: Sequence[Job]) -> list[Result]:
    """`work` gives a result for each job of a process's share. All get every result, in the order of the jobs."""
    done = list(zip(own_share(range(len(jobs))), work(own_share(jobs)), strict=True))
    return [result for _, result in sorted(gather_object(done) if is_shared() else done, key=lambda pair: pair[0])]


class Team:
    """One task on which all processes work in step. When one fails, all do, and none is left waiting.

    A process that fails must call `give_up`, unless it has passed the task's last `gather`.
    """

    def __init__(self) -> None:
        self.failure: Exception | None = None

    def gather(self, value: Any) -> list[Any]:
        if self.failure is None:
            values = gathered(value)
            self.failure = next((value for value in values if isinstance(value, Exception)), None)
            if self.failure is None:
                return values
        raise self.failure

    def share(self, work: Callable[[Sequence[Job]], list[Result]], jobs: Sequence[Job]) -> list[Result]:
        parts = self.gather(work(own_share(jobs)))
        return [parts[place % len(parts)][place // len(parts)] for place in range(len(jobs))]

    def give_up(self, error: Exception) -> Exception:
        """Returns the error on which the processes agree."""
        with suppress(Exception):
            self.gather(error)
        return self.failure or error
