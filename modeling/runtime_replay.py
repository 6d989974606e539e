"""When to use CUDA graphs: a pass that keeps meeting the same shapes is recorded once, then launched as a whole.

A graph reads the weights where they lie, so it follows changes to their values. Any other change to the model
(moved or replaced weights, settings, hooks) discards its graphs.
"""

import operator
import threading
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import wraps
from itertools import chain
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .runtime_compiling import compiled_layers, is_worth_compiling
from .runtime_graphs import Graph, record

Method = TypeVar("Method", bound=Callable[..., Any])

GRAPH_DEVICE = "cuda"
CALLS_BEFORE_RECORDING = 2  # a recording costs about three plain passes, which a shape that is met once must not pay
MOST_GRAPHS, MOST_BYTES = 24, 2 << 30  # of their inputs and outputs; past either, no more are recorded
MOST_MISSES = 512  # calls without a graph, after which all graphs make room: they share memory, so they go together


@dataclass
class Signature:
    """What is known of one method with one set of shapes."""

    calls: int = 0
    graph: Graph | None = None
    is_compiled: bool = False
    has_failed: bool = False


class ModelState:
    """All that a recording takes for granted about a model."""

    def __init__(self, model: nn.Module) -> None:
        modules = list(model.modules())
        self.tables = [vars(model.config), *map(vars, modules), *(module._modules for module in modules)]
        self.weights = [table for module in modules for table in (module._parameters, module._buffers) if table]
        self.hooks = [table for module in modules for table in (module._forward_pre_hooks, module._forward_hooks)]
        self.seen = self._look()
        # A stale graph runs once more, and must not read freed memory.
        self.memory = [(tensor, tensor.detach()) for tensor in self._weights()]
        # Hooks, patched forwards and dropout need Python in each pass. transformers' own hooks only collect outputs.
        owners = [str(hook.__module__) for table in self.hooks for hook in table.values()]
        has_hooks = not all(owner.startswith("transformers.") for owner in owners)
        self.is_recordable = not has_hooks and not any("forward" in vars(part) or part.training for part in modules)

    def _weights(self) -> list[Tensor]:
        return [tensor for table in self.weights for tensor in table.values() if tensor is not None]

    def _look(self) -> tuple[list[Any], list[int]]:
        objects = list(chain.from_iterable(map(dict.values, self.tables)))
        return objects, [len(objects), *map(Tensor.data_ptr, self._weights()), *map(len, self.hooks)]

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

        shapes = tuple((leaf.shape, leaf.dtype, leaf.device) if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        key = (method, shapes, torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type))
        # Checking a large model takes a millisecond, so the GPU starts first, and a stale answer is thrown away.
        known = self.signatures.get(key) if stream == self.stream else None
        answer = known.graph.replay(tensors) if known and known.graph else None
        if self.state is None or self.misses >= MOST_MISSES or stream != self.stream or not self.state.is_current():
            self.signatures, self.state, self.stream, self.misses, answer = {}, ModelState(model), stream, 0, None
        signature = self.signatures.setdefault(key, Signature())
        signature.calls += 1
        if self.state.is_recordable and not signature.has_failed and self._is_due(signature, tensors[0]):
            self._record(signature, call, tensors)
        if answer is not None:
            return answer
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
        return not signature.is_compiled and is_worth_compiling(seconds, tensor)

    def _record(self, signature: Signature, call: Callable[[list[Tensor]], Any], tensors: list[Tensor]) -> None:
        signature.is_compiled = signature.graph is not None
        try:
            with _recording, compiled_layers() if signature.is_compiled else nullcontext():
                signature.graph = record(call, tensors, next(iter(self._graphs()), None))
        except RuntimeError as error:  # such as a text encoder that waits for the GPU, or too little memory
            signature.has_failed = True
            warnings.warn(f"a pass runs more slowly, as it cannot be recorded: {error}", stacklevel=1)


_recording = threading.Lock()  # a process records one graph at a time
_replayers: WeakKeyDictionary[nn.Module, Replayer] = WeakKeyDictionary()  # outside the model, which stays copyable


def replayer_of(model: nn.Module) -> Replayer:
    return _replayers.get(model) or _replayers.setdefault(model, Replayer())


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
