"""Measure one piece of work: its time, its memory and its arithmetic."""

import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from unittest import mock

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
WARM_UPS = 6 if ON_GPU else 1  # a GPU's graphs are recorded, and compiled, during these


@dataclass
class Timing:
    seconds: float  # the median, for each item
    first_seconds: float  # of the whole first call
    peak_gib: float  # the GPU's reserved memory, or else the process's


def measure(work: Callable[[], object], repeats: int, items: int = 1, warm_ups: int = WARM_UPS) -> Timing:
    times = []
    for _ in range(warm_ups + repeats):
        started = time.perf_counter()
        work()
        if ON_GPU:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = torch.cuda.max_memory_reserved() if ON_GPU else resident
    return Timing(statistics.median(times[warm_ups:]) / items, times[0], peak / 2**30)


def size_of(model: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> dict[str, float]:
    """Counted on the CPU without fast paths, so that no product hides in a fused kernel."""
    model.requires_grad_(False)
    plainly = mock.patch.dict(os.environ, SKYGROUND_FAST_PATHS="0")
    with plainly, torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(**inputs)
    parameters = sum(weight.numel() for weight in model.parameters())
    return {"million_parameters": parameters / 1e6, "gflops": counter.get_total_flops() / 1e9}
