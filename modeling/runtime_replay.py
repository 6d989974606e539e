"""When to use CUDA graphs: a pass that keeps meeting the same shapes is recorded once, then launched as a whole.

A graph reads the weights where they lie, so it follows changes to their values. Any other change to the model
(moved or replaced weights, settings, hooks) discards its graphs.
"""

import operator
import threading
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial, wraps
from itertools import chain, count
from typing import TypeVar, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .runtime_compiling import compiled_layers, is_worth_compiling
from .runtime_fast_paths import FastPath, autocast_dtype, fast_paths_are_on, shapes_of, tensors_in
from .runtime_graphs import Graph, record, run_as_recorded

Method = TypeVar("Method", bound=Callable[..., object])

GRAPH_DEVICE = "cuda"
CALLS_BEFORE_RECORDING = 2  # a recording costs about three plain passes, which a shape that is met once must not pay
MOST_GRAPHS, MOST_BYTES = 24, 2 << 30  # of their inputs and outputs; past either, no more are recorded
MOST_MISSES = 512  # calls without a graph, after which all graphs make room: they share memory, so they go together


@dataclass
class Signature:
    """What is known of one method with one set of shapes."""

    calls: int = 0
    graph: Graph | None = None
    serial: int = 0  # of the graph
    is_compiled: bool = False


class ModelState:
    """All that a recording takes for granted about a model."""

    def __init__(self, model: nn.Module) -> None:
        modules = list(model.modules())
        self.tables = [vars(model.config), *map(vars, modules), *(module._modules for module in modules)]
        self.weights = [table for module in modules for table in (module._parameters, module._buffers) if table]
        self.hooks = [table for module in modules for table in (module._forward_pre_hooks, module._forward_hooks)]
        self.seen = self._look()
        # Hooks, patched forwards and dropout need Python in each pass. transformers' own hooks only collect outputs.
        owners = [str(hook.__module__) for table in self.hooks for hook in table.values()]
        has_hooks = not all(owner.startswith("transformers.") for owner in owners)
        self.is_recordable = not has_hooks and not any("forward" in vars(part) or part.training for part in modules)

    def _weights(self) -> list[Tensor]:
        return [tensor for table in self.weights for tensor in table.values() if tensor is not None]

    def _look(self) -> tuple[list[object], list[int]]:
        objects = list(chain.from_iterable(map(dict.values, self.tables)))
        return objects, [len(objects), *map(Tensor.data_ptr, self._weights()), *map(len, self.hooks)]

    def is_current(self) -> bool:
        (objects, numbers), (old_objects, old_numbers) = self._look(), self.seen
        return numbers == old_numbers and all(map(operator.is_, objects, old_objects))


class Replayer:
    """One model's graphs."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.signatures: dict[Hashable, Signature] = {}
        self.paths: dict[str, FastPath] = {}  # by method
        self.state: ModelState | None = None
        self.stream: torch.cuda.Stream | None = None
        self.misses = 0
        self.expected_calls = 0  # still to come in the present job, where that is known

    def forget(self) -> None:
        with self.lock:
            self.signatures, self.state = {}, None

    def run(self, model: nn.Module, method: Callable[..., object], arguments: tuple, keywords: dict) -> object:
        leaves, structure = pytree.tree_flatten((arguments, keywords))
        tensors, stream, name = tensors_in(leaves), torch.cuda.current_stream(), method.__name__
        if self.state is None or self.misses >= MOST_MISSES or stream != self.stream or not self.state.is_current():
            self.signatures, self.state, self.stream, self.misses = {}, ModelState(model), stream, 0
        is_recordable = self.state.is_recordable
        path = self.paths.get(name) or self.paths.setdefault(name, FastPath(f"the CUDA graph of {name}"))
        key = (name, tuple(keywords), shapes_of(leaves), autocast_dtype(tensors[0].device))
        signature = self.signatures.setdefault(key, Signature())
        signature.calls += 1

        def call(tensors: list[Tensor]) -> object:
            remaining = iter(tensors)
            filled = [next(remaining) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            arguments, keywords = pytree.tree_unflatten(filled, structure)
            with compiled_layers() if signature.is_compiled else nullcontext():
                return method(model, *arguments, **keywords)

        # A graph is first replayed in the call after its recording, so it is proven on inputs that it has not seen.
        if signature.graph is None:
            self.misses += 1
            result = call(tensors)
        else:
            result = path.run(signature.graph.replay, partial(run_as_recorded, call), tensors, case=signature.serial)
        if is_recordable and not path.has_failed and self._is_due(signature, tensors[0]):
            signature.is_compiled, signature.serial = signature.graph is not None, next(_serials)
            try:
                with _recording:
                    signature.graph = record(call, tensors, next(iter(self._graphs()), None))
            except RuntimeError as error:  # such as a text encoder that waits for the GPU, or too little memory
                self.forget()  # the other graphs share their memory with the one that failed
                path.drop_out(error)
        return result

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


_serials = count()
_recording = threading.Lock()  # a process records one graph at a time
_replayers: WeakKeyDictionary[nn.Module, Replayer] = WeakKeyDictionary()  # outside the model, which stays copyable


def replayer_of(model: nn.Module) -> Replayer:
    return _replayers.get(model) or _replayers.setdefault(model, Replayer())


def replayed(method: Method) -> Method:
    """For a model's method whose shapes follow from its arguments' shapes, so that it never waits for the GPU.

    It runs as it is in training, with gradients, with `labels`, and off a GPU.
    """

    @wraps(method)
    def call(model: nn.Module, *arguments: object, **keywords: object) -> object:
        is_learning = model.training or torch.is_grad_enabled() or keywords.get("labels") is not None
        if is_learning or torch.compiler.is_compiling() or not fast_paths_are_on():
            return method(model, *arguments, **keywords)
        first = tensors_in((arguments, keywords))[0]
        if first.device.type != GRAPH_DEVICE or torch.cuda.is_current_stream_capturing():
            return method(model, *arguments, **keywords)
        replayer = replayer_of(model)
        with replayer.lock, torch.cuda.device_of(first):
            return replayer.run(model, method, arguments, keywords)

    return cast(Method, call)
