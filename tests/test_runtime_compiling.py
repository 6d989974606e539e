"""Compiled layers never change an answer."""

import copy
import functools

import pytest
import torch
from helpers import random_labels
from test_runtime_replay import DEVICE, Subject

from skyground.modeling import FastPathWarning, runtime_compiling

pytestmark = pytest.mark.filterwarnings("error::skyground.modeling.FastPathWarning")


@pytest.mark.parametrize("name", ["rs-dino", "chagavlf"])
def test_layers_compile_whole_and_learn_the_same(name, monkeypatch):
    """Traced with their backward passes. The generated code needs a compiler, and is PyTorch's to test."""
    subject, stock = Subject(name), torch.compile
    monkeypatch.setattr(torch, "compile", lambda method, dynamic: stock(method, dynamic=dynamic, backend="aot_eager"))
    subject.model.gradient_checkpointing_enable({"use_reentrant": False})
    subject.model.double()  # in float32, rounding can tip a ReLU and change the gradients
    inputs = subject.inputs(batch=2, text=["ship", "tank"])
    labels = [{key: value.to(DEVICE) for key, value in random_labels(1, 2).items()} for _ in range(2)]

    def learn():
        torch.manual_seed(0)
        model = copy.deepcopy(subject.model).train()
        loss = model(**inputs, labels=labels).loss
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        return loss, torch.autograd.grad(loss, weights, materialize_grads=True), dict(model.named_buffers())

    expected, counters = learn(), torch._dynamo.utils.counters
    counters.clear()
    with runtime_compiling.compiled_layers():
        torch.testing.assert_close(learn(), expected, rtol=1e-5, atol=1e-5)
    assert counters["frames"]["ok"] == counters["frames"]["total"] > 0 and not counters["graph_break"]


def test_training_compiles_a_bounded_number_of_shapes(monkeypatch):
    sizes = set()
    monkeypatch.setattr(torch, "compile", lambda method, dynamic: lambda tensor: sizes.add(len(tensor)) or tensor)
    layer = runtime_compiling.compiled(lambda tensor: tensor)
    layer(torch.zeros(9))
    with runtime_compiling.compiled_layers():
        for size in (1, 2, 1, 3, 4, 5, 2, 5):
            layer(torch.zeros(size))
    assert sizes == {1, 2, 3, 4}


@pytest.mark.parametrize(("fault", "message"), [("wrong", "differs"), ("broken", "no C compiler")])
def test_a_layer_that_compiles_badly_runs_plainly_and_says_so(fault, message, monkeypatch):
    def backend(graph, inputs):
        if fault == "broken":
            raise OSError("no C compiler")
        return lambda *inputs: [output + 1 for output in graph(*inputs)]

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=backend))
    layer, tensor = runtime_compiling.compiled(lambda tensor: tensor.sin()), torch.randn(5, requires_grad=True)
    with runtime_compiling.compiled_layers(), pytest.warns(FastPathWarning, match=f"compiling .*{message}") as caught:
        assert layer(tensor).equal(tensor.sin()) and layer(tensor).equal(tensor.sin())
    assert len(caught) == 1
