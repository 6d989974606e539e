"""CUDA graphs, imitated on the CPU closely enough to show the faults that they invite.

A recording repeats the same operators on the same memory and runs no other Python. It does not keep its inputs alive,
its results are garbage until it is replayed, and it refuses whatever waits for the device or copies from the host.
As in older PyTorch, a capture that fails leaves its memory pool and the random generator as if it were still going.
"""

import contextlib
import weakref

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from skyground.modeling import fr_rpn, runtime_graphs, runtime_layers, runtime_replay, runtime_shortcuts

WAITS = {"_local_scalar_dense", "item", "is_nonzero", "equal", "nonzero", "masked_select", "nms", "lift_fresh"}


@torch.library.custom_op("imitation::nms_kernel", mutates_args=())
def nms_kernel(boxes: torch.Tensor, count: int, iou_threshold: float) -> torch.Tensor:
    """One operator, as the Triton kernel is."""
    return fr_rpn.padded_nms(boxes, count, iou_threshold)


class Recording(TorchDispatchMode):
    is_capturing = False
    is_generator_capturing = False
    open_pools = []

    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        name, leaves = operator.__name__.partition(".")[0], pytree.tree_leaves((arguments, keywords))
        is_masking = name == "index" and any(index is not None and index.dtype == torch.bool for index in arguments[1])
        if name in WAITS or is_masking:
            raise RuntimeError(f"{name} is not permitted when a stream is capturing")
        result = operator(*arguments, **(keywords or {}))
        borrowed = {leaf.untyped_storage().data_ptr() for leaf in leaves if isinstance(leaf, torch.Tensor)}
        outputs = [leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        fresh = [output.untyped_storage().data_ptr() not in borrowed for output in outputs]
        inputs = pytree.tree_map_only(torch.Tensor, weakref.ref, (arguments, keywords or {}))
        self.steps.append((operator, inputs, outputs, fresh))
        return result

    def replay(self):
        for operator, inputs, outputs, fresh in self.steps:
            arguments, keywords = pytree.tree_map_only(weakref.ref, _alive, inputs)
            with torch.autocast("cpu", enabled=False):
                results = pytree.tree_leaves(operator(*arguments, **keywords))
            tensors = [result for result in results if isinstance(result, torch.Tensor)]
            for output, result, is_fresh in zip(outputs, tensors, fresh, strict=True):
                if is_fresh:
                    output.copy_(result)

    def spoil(self):
        for _, _, outputs, fresh in self.steps:
            for output, is_fresh in zip(outputs, fresh, strict=True):
                if is_fresh and output.is_floating_point():
                    output.fill_(torch.nan)

    def reset(self):
        self.steps.clear()

    def pool(self):
        return "shared"


def _alive(reference):
    assert reference() is not None, "a graph read memory that was freed"
    return reference()


@contextlib.contextmanager
def _capture(recording, pool, *_, **__):
    Recording.is_capturing = Recording.is_generator_capturing = True
    Recording.open_pools.append(pool)
    try:
        with recording:
            yield
    finally:
        Recording.is_capturing = False
    Recording.is_generator_capturing = False
    Recording.open_pools.remove(pool)
    recording.spoil()


def imitate_graphs(monkeypatch):
    stream = object()
    monkeypatch.setattr(runtime_replay, "GRAPH_DEVICE", "cpu")
    monkeypatch.setattr(runtime_graphs, "_capture_stream", lambda _: stream)
    for module in (runtime_layers, runtime_shortcuts):
        monkeypatch.setattr(module, "is_cpu_inference", lambda _: False)
    monkeypatch.setattr(runtime_layers, "padded_nms", nms_kernel)
    monkeypatch.setattr(Recording, "open_pools", [])
    monkeypatch.setattr(torch._C, "_cuda_endAllocateToPool", lambda _, pool: Recording.open_pools.remove(pool), False)
    monkeypatch.setattr(torch._C, "_cuda_releasePool", lambda *_: None, False)
    for name, imitation in {
        "CUDAGraph": Recording,
        "graph": _capture,
        "graph_pool_handle": lambda: "shared",
        "current_stream": lambda: stream,
        "stream": contextlib.nullcontext,
        "synchronize": lambda: None,
        "is_current_stream_capturing": lambda: Recording.is_capturing,
    }.items():
        monkeypatch.setattr(torch.cuda, name, imitation)
