"""One CUDA graph: how a pass is recorded, and how it is replayed."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .common_constants import holding_constants


class Graph(NamedTuple):
    recording: Any
    inputs: list[Tensor]
    output: Any
    constants: Any  # kept alive for the recording
    seconds: float  # of one pass
    byte_count: int  # of the inputs and the output

    def replay(self, tensors: list[Tensor]) -> Any:
        for static, tensor in zip(self.inputs, tensors, strict=True):
            static.copy_(tensor)
        self.recording.replay()
        return pytree.tree_map_only(Tensor, Tensor.clone, self.output)  # the next graph may reuse this memory


@torch.inference_mode(False)  # or no later call outside it could write to the inputs, or to PyTorch's own state
@torch.no_grad()
def record(call: Callable[[list[Tensor]], Any], tensors: list[Tensor], sibling: Graph | None) -> Graph:
    """The graph shares its working memory with `sibling`, so the two must never run at once."""
    inputs, device = [tensor.clone() for tensor in tensors], tensors[0].device
    autocast = (device.type, torch.get_autocast_dtype(device.type), torch.is_autocast_enabled(device.type))
    # Autocast's cached copies of the weights would be freed under the graph.
    with holding_constants() as constants, torch.autocast(*autocast, cache_enabled=False):
        call(inputs)  # makes the constants and the kernels
        # Dropping any graph frees its stream's cuBLAS workspace. After this one, ours allocates its own, and keeps it.
        _capture(lambda: torch.zeros(1, device=device), device, None)[0].reset()
        recording, output = _capture(lambda: call(inputs), device, sibling and sibling.recording.pool())
    started = time.perf_counter()
    recording.replay()
    torch.cuda.synchronize()
    seconds = time.perf_counter() - started
    byte_count = sum(leaf.nbytes for leaf in pytree.tree_leaves((inputs, output)) if isinstance(leaf, Tensor))
    return Graph(recording, inputs, output, constants, seconds, byte_count)


def _capture(work: Callable[[], Any], device: torch.device, pool: Any) -> tuple[Any, Any]:
    recording, stream = torch.cuda.CUDAGraph(), _capture_stream(device)
    # The outer context restores the caller's stream, which a capture that fails does not.
    with torch.cuda.stream(stream), torch.cuda.graph(recording, pool, stream, capture_error_mode="thread_local"):
        return recording, work()


@cache
def _capture_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device)
