"""CUDA graphs: a pass that keeps meeting the same shapes is recorded once, and then launched as a whole.

A graph reads the weights where they lie, so it follows changes to their values. Any other change to the model
(moved or replaced weights, settings, hooks) discards its graphs.
"""

import operator
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, wraps
from itertools import chain
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .compiling import compiled_layers, is_worth_compiling
from .constants import holding_constants

Method = TypeVar("Method", bound=Callable[..., Any])

GRAPH_DEVICE = "cuda"
CALLS_BEFORE_RECORDING = 2  # a recording costs about three plain passes, which a shape that is met once must not pay
MOST_GRAPHS, MOST_BYTES = 24, 2 << 30  # of their inputs and outputs; past either, no more are recorded
MOST_MISSES = 512  # calls without a graph, after which all graphs make room: they share memory, so they go together


class Graph(NamedTuple):
    recording: Any
    inputs: list[Tensor]
    output: Any
    constants: Any  # kept alive for the recording
    seconds: float  # of one pass
    byte_count: int
    is_compiled: bool

    def replay(self, tensors: list[Tensor]) -> Any:
        for static, tensor in zip(self.inputs, tensors, strict=True):
            static.copy_(tensor)
        self.recording.replay()
        return pytree.tree_map_only(Tensor, Tensor.clone, self.output)  # the next graph may reuse this memory


@dataclass
class Signature:
    """What is known of one method with one set of shapes."""

    calls: int = 0
    graph: Graph | None = None
    has_failed: bool = False


class ModelState:
    """All that a recording takes for granted about a model."""

    def __init__(self, model: nn.Module) -> None:
        modules = list(model.modules())
        self.tables = [vars(model.config), *map(vars, modules), *(module._modules for module in modules)]
        self.weights = [table for module in modules for table in (module._parameters, module._buffers) if table]
        self.hooks = [table for module in modules for table in (module._forward_pre_hooks, module._forward_hooks)]
        self.seen = self._look()
        # Hooks, patched forwards and dropout need Python in each pass. transformers' own hooks only collect outputs.
        has_hooks = any("transformers." not in str(hook.__module__) for table in self.hooks for hook in table.values())
        self.is_recordable = not has_hooks and not any("forward" in vars(part) or part.training for part in modules)

    def _look(self) -> tuple[list[Any], list[int]]:
        weights = [tensor.data_ptr() for table in self.weights for tensor in table.values() if tensor is not None]
        objects = list(chain.from_iterable(map(dict.values, self.tables)))
        return objects, [len(objects), *weights, *map(len, self.hooks)]

    def is_current(self) -> bool:
        (objects, numbers), (old_objects, old_numbers) = self._look(), self.seen
        return numbers == old_numbers and all(map(operator.is_, objects, old_objects))


class Replayer:
    """One model's graphs."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.signatures: dict[Any, Signature] = {}
        self.state: ModelState | None = None
        self.stream: Any = None
        self.misses = 0
        self.expected_calls = 0  # still to come in the present job, where that is known

    def forget(self) -> None:
        with self.lock:
            self.signatures, self.state = {}, None

    def run(self, model: nn.Module, method: Callable[..., Any], leaves: list[Any], structure: Any) -> Any:
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        device, stream = tensors[0].device, torch.cuda.current_stream()

        def call(tensors: list[Tensor]) -> Any:
            remaining = iter(tensors)
            arguments = [next(remaining) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            return method(model, *pytree.tree_unflatten(arguments, structure))

        if self.state is None or self.misses >= MOST_MISSES or stream != self.stream or not self.state.is_current():
            self.signatures, self.state, self.stream, self.misses = {}, ModelState(model), stream, 0
        shapes = tuple((leaf.shape, leaf.dtype, leaf.device) if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        precision = torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type)
        signature = self.signatures.setdefault((method, shapes, precision), Signature())
        signature.calls += 1
        if self.state.is_recordable and not signature.has_failed and self._is_due(signature, tensors[0]):
            try:
                signature.graph = self._record(call, tensors, compiled=signature.graph is not None)
            except RuntimeError as error:  # such as a text encoder that waits for the GPU, or too little memory
                signature.has_failed = True
                warnings.warn(f"{method.__name__} runs more slowly, as it cannot be recorded: {error}", stacklevel=1)
        self.misses += signature.graph is None
        return call(tensors) if signature.graph is None else signature.graph.replay(tensors)

    def _graphs(self) -> list[Graph]:
        return [signature.graph for signature in self.signatures.values() if signature.graph]

    def _is_due(self, signature: Signature, tensor: Tensor) -> bool:
        """Whether to record now: for the first time, or again with compiled layers."""
        if signature.graph is None:
            graphs = self._graphs()
            has_room = len(graphs) < MOST_GRAPHS and sum(graph.byte_count for graph in graphs) < MOST_BYTES
            return has_room and signature.calls > CALLS_BEFORE_RECORDING
        # A shape that has been rare in this job will stay rare; without a plan, a job is taken to be half done.
        share = signature.calls / max(other.calls for other in self.signatures.values())
        seconds = signature.graph.seconds * max(signature.calls, share * self.expected_calls)
        return not signature.graph.is_compiled and is_worth_compiling(seconds, tensor)

    @torch.inference_mode(False)  # or no later call outside it could write to the inputs, or to PyTorch's own state
    @torch.no_grad()
    def _record(self, call: Callable[[list[Tensor]], Any], tensors: list[Tensor], compiled: bool) -> Graph:
        inputs, kind = [tensor.clone() for tensor in tensors], tensors[0].device.type
        pool = next((graph.recording.pool() for graph in self._graphs()), None)
        recording, side = torch.cuda.CUDAGraph(), _side_stream(tensors[0].device)
        side.wait_stream(torch.cuda.current_stream())
        with (
            torch.cuda.stream(side),
            holding_constants() as constants,
            compiled_layers() if compiled else nullcontext(),
            # Autocast's cached copies of the weights would be freed under the graph.
            torch.autocast(kind, torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind), cache_enabled=False),
        ):
            call(inputs)  # makes the constants, the kernels and the libraries' workspaces
            with torch.cuda.graph(recording, pool, side, capture_error_mode="thread_local"):
                output = call(inputs)
        started = time.perf_counter()
        recording.replay()
        torch.cuda.synchronize()
        seconds = time.perf_counter() - started
        byte_count = sum(leaf.nbytes for leaf in pytree.tree_leaves((inputs, output)) if isinstance(leaf, Tensor))
        return Graph(recording, inputs, output, constants, seconds, byte_count, compiled)


_replayers: WeakKeyDictionary[nn.Module, Replayer] = WeakKeyDictionary()  # outside the model, which stays copyable


def replayer_of(model: nn.Module) -> Replayer:
    return _replayers.get(model) or _replayers.setdefault(model, Replayer())


@cache
def _side_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device)


def replayed(method: Method) -> Method:
    """For a model's method whose result follows from its positional arguments, without waiting for the GPU.

    It runs as it is in training, with gradients, with `labels`, and off a GPU.
    """

    @wraps(method)
    def call(model: nn.Module, *arguments: Any, labels: Any = None) -> Any:
        if labels is not None:
            return method(model, *arguments, labels=labels)
        if model.training or torch.is_grad_enabled() or torch.compiler.is_compiling():
            return method(model, *arguments)
        leaves, structure = pytree.tree_flatten(arguments)
        if leaves[0].device.type != GRAPH_DEVICE or torch.cuda.is_current_stream_capturing():
            return method(model, *arguments)
        replayer = replayer_of(model)
        with replayer.lock, torch.cuda.device_of(leaves[0]):
            return replayer.run(model, method, leaves, structure)

    return cast(Method, call)
