"""One CUDA graph: how a pass is recorded, and how it is replayed."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .common_constants import holding_constants
from .runtime_fast_paths import tensors_in

Pool = torch.cuda._POOL_HANDLE


class Graph(NamedTuple):
    recording: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: object
    constants: object  # kept alive for the recording
    seconds: float  # of one pass
    byte_count: int  # of the inputs and the output

    def replay(self, tensors: list[Tensor]) -> object:
        for static, tensor in zip(self.inputs, tensors, strict=True):
            static.copy_(tensor)
        self.recording.replay()
        return pytree.tree_map_only(Tensor, Tensor.clone, self.output)  # the next graph may reuse this memory


@torch.inference_mode(False)  # or no later call outside it could write to the inputs, or to PyTorch's own state
@torch.no_grad()
def record(call: Callable[[list[Tensor]], object], tensors: list[Tensor], sibling: Graph | None) -> Graph:
    """The graph shares its working memory with `sibling`, so the two must never run at once."""
    inputs = [tensor.clone() for tensor in tensors]
    device = tensors[0].device
    autocast = (device.type, torch.get_autocast_dtype(device.type), torch.is_autocast_enabled(device.type))
    # Autocast's cached copies of the weights would be freed under the graph.
    with holding_constants() as constants, torch.autocast(*autocast, cache_enabled=False):
        call(inputs)  # makes the constants and the kernels
        # Dropping any graph frees its stream's cuBLAS workspace. After this one, ours allocates its own, and keeps it.
        _capture_nothing(device)
        pool = sibling.recording.pool() if sibling else torch.cuda.graph_pool_handle()
        try:
            recording, output = _capture(lambda: call(inputs), device, pool)
        except Exception:
            _recover(device, pool)
            raise
    started = time.perf_counter()
    recording.replay()
    torch.cuda.synchronize()
    seconds = time.perf_counter() - started
    byte_count = sum(tensor.nbytes for tensor in tensors_in((inputs, output)))
    return Graph(recording, inputs, output, constants, seconds, byte_count)


@torch.inference_mode(False)
@torch.no_grad()
def run_as_recorded(call: Callable[[list[Tensor]], object], tensors: list[Tensor]) -> object:
    """Without a graph, but in the modes of `record`, so that no layer is compiled anew."""
    return call([tensor.clone() for tensor in tensors])


def _capture(
    work: Callable[[], object], device: torch.device, pool: Pool | None
) -> tuple[torch.cuda.CUDAGraph, object]:
    recording, stream = torch.cuda.CUDAGraph(), _capture_stream(device)
    # The outer context restores the caller's stream, which a capture that fails does not.
    with torch.cuda.stream(stream), torch.cuda.graph(recording, pool, stream, capture_error_mode="thread_local"):
        return recording, work()


def _capture_nothing(device: torch.device) -> None:
    _capture(lambda: torch.zeros(1, device=device), device, None)[0].reset()


def _recover(device: torch.device, pool: Pool) -> None:
    """After a failed capture, older PyTorch leaves its allocator and its random generator capturing."""
    with suppress(RuntimeError):  # where PyTorch has ended the allocation, the pool is its to release
        torch._C._cuda_endAllocateToPool(device.index, pool)
        torch._C._cuda_releasePool(device.index, pool)
    _capture_nothing(device)  # only a capture that succeeds resets the generator


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
