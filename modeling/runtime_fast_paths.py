"""A fast path is compared with its plain version on first use, and drops out if it differs or fails."""

import os
import textwrap
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

Result = TypeVar("Result")

SWITCH = "SKYGROUND_FAST_PATHS"
TOLERANCES = {torch.bfloat16: 6e-2, torch.float16: 2e-2}  # of the largest value
FULL_PRECISION_TOLERANCE = 5e-3  # a GPU's float32 convolutions round their inputs to 10 bits
GRADIENT_SLACK = 3  # rounding tips some ReLUs, which changes their gradients outright


class FastPathWarning(UserWarning):
    """The result is right, but takes longer."""


@torch.compiler.assume_constant_result
def fast_paths_are_on() -> bool:
    return os.environ.get(SWITCH, "1").strip().lower() not in ("0", "false", "no", "off")


def tensors_in(values: object) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(values) if isinstance(leaf, Tensor)]


def autocast_dtype(device: torch.device) -> torch.dtype | None:
    is_on = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if is_on else None


def shapes_of(values: object) -> Hashable:
    """All that tells two calls apart, but for their tensors' values."""

    def describe(leaf: object) -> object:
        if isinstance(leaf, Tensor):
            return leaf.shape, leaf.dtype, leaf.device, leaf.requires_grad
        return weakref.ref(leaf) if isinstance(leaf, nn.Module) else leaf

    return tuple(map(describe, pytree.tree_leaves(values)))


def are_close(found: object, expected: object) -> bool:
    """Whether two results' tensors differ by no more than rounding."""
    for ours, plain in zip(tensors_in(found), tensors_in(expected), strict=True):
        is_exact = not plain.is_floating_point() or not plain.numel()
        limit = 0.0 if is_exact else _tolerance(plain) * float(plain.nan_to_num(0, 0, 0).abs().max())
        if ours.shape != plain.shape or not torch.allclose(ours.float(), plain.float(), 0, limit, equal_nan=True):
            return False
    return True


class FastPath:
    """One way of getting a result sooner. `agree` says whether its result may stand for the plain one."""

    def __init__(self, name: str, agree: Callable[[Any, Any], bool] = are_close) -> None:
        self.name, self.agree = name, agree
        self.proven: set[Hashable] = set()
        self.has_failed = False  # cases that have been proven stay fast, as a backward pass may have to repeat them
        self.is_trusted = False

    def run(
        self, fast: Callable[..., Result], plain: Callable[..., Result], *arguments: object, case: Hashable = None
    ) -> Result:
        """The first call of each `case` runs both. By default, a case is one set of shapes and modules."""
        if not fast_paths_are_on() or torch.compiler.is_exporting():
            return plain(*arguments)
        if torch.compiler.is_compiling():  # nothing can be compared here, but a compiled layer has run plainly before
            return fast(*arguments) if self.is_trusted else plain(*arguments)
        first = tensors_in(arguments)[0]
        modes = (first.device, first.dtype, autocast_dtype(first.device), torch.is_grad_enabled())
        case = (shapes_of(arguments) if case is None else case, modes)
        if case not in self.proven:
            if self.has_failed:
                return plain(*arguments)
            result = self._prove(fast, plain, arguments, case)
            if not torch.is_grad_enabled():
                return result
        try:
            return fast(*arguments) if case in self.proven else plain(*arguments)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            result = plain(*arguments)  # if this fails too, the fault is the caller's
            self.proven.discard(case)
            self.drop_out(error)
            return result

    def drop_out(self, cause: Exception | str) -> None:
        self.has_failed, self.is_trusted = True, False
        if isinstance(cause, Exception):
            cause = textwrap.shorten(f"it failed with {type(cause).__name__}: {cause}", 250)
        warnings.warn(f"{self.name} is turned off, which costs only time: {cause}", FastPathWarning, stacklevel=1)

    def _prove(
        self, fast: Callable[..., Result], plain: Callable[..., Result], arguments: Sequence[object], case: Hashable
    ) -> Result:
        expected, expected_grads = _rehearse(plain, arguments)
        try:
            found, grads = _rehearse(fast, arguments)
            is_right = self.agree(found, expected) and _are_close_gradients(grads, expected_grads)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # compilers and drivers fail in many ways
            self.drop_out(error)
            return expected
        if not is_right:
            self.drop_out("it differs from the plain version")
            return expected
        self.proven.add(case)
        self.is_trusted = True
        return found


def _tolerance(tensor: Tensor) -> float:
    return TOLERANCES.get(autocast_dtype(tensor.device) or tensor.dtype, FULL_PRECISION_TOLERANCE)


def _rehearse(function: Callable[..., Result], arguments: Sequence[object]) -> tuple[Result, Sequence[Tensor]]:
    """A result and, in training, its gradients. The caller's graph, statistics and random numbers are untouched."""
    if not torch.is_grad_enabled():
        return function(*arguments), ()
    arguments = pytree.tree_map_only(Tensor, lambda own: own.detach().requires_grad_(own.requires_grad), arguments)
    modules = nn.ModuleList(argument for argument in arguments if isinstance(argument, nn.Module))
    buffers = [(buffer, buffer.clone()) for buffer in modules.buffers()]
    # These hooks hide the rehearsal from gradient checkpointing, which would expect to see it again.
    with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved):
        result = function(*arguments)
    inputs = [tensor for tensor in (*tensors_in(arguments), *modules.parameters()) if tensor.requires_grad]
    outputs = [tensor for tensor in tensors_in(result) if tensor.requires_grad]
    grads: Sequence[Tensor] = ()
    if outputs:
        device = outputs[0].device
        generator = torch.Generator(device).manual_seed(0)
        directions = [torch.randn(output.shape, generator=generator, device=device).to(output) for output in outputs]
        with torch.autocast(device.type, enabled=False):
            grads = torch.autograd.grad(outputs, inputs, directions, materialize_grads=True)
    for buffer, before in buffers:
        buffer.data.copy_(before)
    return pytree.tree_map_only(Tensor, Tensor.detach, result), grads


def _are_close_gradients(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    """By their norms. A gradient that is tiny beside the others may be all rounding, as a key's bias's is."""
    norms = [float(grad.float().norm()) for grad in expected]
    return all(
        float((ours.float() - plain.float()).norm()) <= GRADIENT_SLACK * _tolerance(plain) * max(norm, max(norms) / 10)
        for ours, plain, norm in zip(found, expected, norms, strict=True)
    )
