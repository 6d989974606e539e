"""How a fast path proves itself, and the fast paths that need no GPU."""

import copy
import io
from importlib.resources import files

import pytest
import torch
import yaml
from helpers import Operations, noise, random_labels, shaken, tiny_fr, tiny_rs_dino
from skyground.modeling.runtime_fast_paths import FastPath
from torch.utils._pytree import tree_leaves

import skyground
from skyground.modeling import FastPathWarning, common_stage_attention, runtime_layers, runtime_shortcuts

pytestmark = pytest.mark.filterwarnings("error::skyground.modeling.FastPathWarning")


def counted(function, calls):
    return lambda tensor: calls.append(len(tensor)) or function(tensor)


@torch.no_grad()
def test_each_shape_is_compared_once():
    path, fast, plain = FastPath("doubling"), [], []
    for size in (3, 3, 5, 3, 5):
        assert (
            path.run(counted(lambda x: x + x, fast), counted(lambda x: 2 * x, plain), torch.ones(size)).sum()
            == 2 * size
        )
    assert (fast, plain) == ([3, 3, 5, 3, 5], [3, 5])


FAULTS = {
    "one value": lambda x: torch.where(x == x[500], 0, 2 * x),
    "not a number": lambda x: torch.where(x == x[500], torch.nan, 2 * x),
    "shape": lambda x: 2 * x[None],
    "gradient": lambda x: x + x.detach(),
    "error": lambda x: 1 / 0,
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_told_once_and_never_reaches_the_caller(fault, dtype):
    path, calls, x = FastPath("doubling"), [], torch.linspace(1, 2, 1000).to(dtype).requires_grad_()
    with pytest.warns(FastPathWarning, match="doubling is turned off") as caught:
        results = [path.run(counted(FAULTS[fault], calls), lambda x: 2 * x, own) for own in (x, x, x[:700])]
    assert len(caught) == len(calls) == 1
    assert results[0].equal(2 * x) and torch.autograd.grad(results[0].sum(), x)[0].eq(2).all()


@torch.no_grad()
def test_a_later_failure_drops_out_but_bad_input_and_a_full_gpu_do_not():
    def full(_):
        raise torch.OutOfMemoryError

    path, x = FastPath("negating"), torch.ones(2)
    for _ in range(2):
        with pytest.raises(torch.OutOfMemoryError):
            path.run(full, torch.neg, x)
        with pytest.raises(RuntimeError, match="shape"):
            path.run(lambda x: x.view(3), lambda x: x.view(3), x)
        path.run(torch.neg, torch.neg, x)
    with pytest.warns(FastPathWarning, match="failed with RuntimeError"):
        assert path.run(lambda x: x.view(3), torch.neg, x).equal(-x)


def test_a_comparison_leaves_no_trace_in_training():
    def step(run):
        torch.manual_seed(0)
        layer, x = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3)), torch.randn(5, 3)
        output = torch.utils.checkpoint.checkpoint(run, layer, x, use_reentrant=False)
        output.pow(3).sum().backward()
        return output, layer.state_dict(), [weight.grad for weight in layer.parameters()], torch.rand(1)

    path, forward = FastPath("a layer"), torch.nn.Sequential.forward
    torch.testing.assert_close(step(lambda *inputs: path.run(forward, forward, *inputs)), step(forward), atol=0, rtol=0)
    assert path.proven


@pytest.mark.parametrize("build", [tiny_rs_dino, tiny_fr])
def test_shortcuts_change_nothing_and_the_switch_turns_them_off(build, monkeypatch):
    model, processor = build()
    inputs, runs = processor([noise(96, 70), noise(96, 70, 1)], ["ship", "storage tank"]), {}
    monkeypatch.setattr(runtime_shortcuts, "TOKENS_AT_ONCE", 50)
    plain, classes = copy.deepcopy(shaken(model)), {fast: own for own, fast in runtime_layers.FAST_LAYERS.items()}
    for module in plain.modules():
        module.__class__ = classes.get(type(module), type(module))
    for name, subject, switch in (("plain", plain, "1"), ("fast", model, "1"), ("off", model, "0")):
        monkeypatch.setenv("SKYGROUND_FAST_PATHS", switch)
        with torch.no_grad():
            subject(**inputs)  # makes the constants
            with Operations() as operations:
                runs[name] = dict(subject(**inputs)), operations.names
    torch.testing.assert_close(runs["fast"][0], runs["plain"][0], rtol=1e-4, atol=1e-4)
    assert runs["off"][1] == runs["plain"][1] != runs["fast"][1]


def test_every_fast_layer_is_listed_and_a_model_that_has_them_can_be_pickled():
    layers = {
        value for value in vars(runtime_layers).values() if getattr(value, "__module__", "") == runtime_layers.__name__
    }
    assert {layer for layer in layers if isinstance(layer, type)} == set(runtime_layers.FAST_LAYERS.values())
    (model, processor), file = tiny_rs_dino(backbone_config=None, timm_backbone="test_resnet"), io.BytesIO()
    torch.save(model, file)
    inputs = {**processor(noise(64, 64), ["ship"]), "labels": [random_labels(1, 1)]}
    assert torch.load(io.BytesIO(file.getvalue()), weights_only=False)(**inputs).loss == model(**inputs).loss


@pytest.mark.parametrize(
    ("kernel", "dilation", "size"), [(5, 2, (9, 14)), (7, 3, (3, 4)), (9, 4, (41, 37)), (7, 1, (2, 2))]
)
def test_convolving_sub_grids_equals_a_dilated_convolution(kernel, dilation, size):
    layer, features = common_stage_attention.DepthwiseConv(5, kernel, dilation), torch.randn(2, 5, *size)
    torch.testing.assert_close(runtime_shortcuts.depthwise_convolution(layer, features), layer(features))


def test_a_method_that_mixes_its_tokens_is_not_cut_into_pieces():
    method, tokens = runtime_shortcuts.in_pieces(lambda _, tokens: tokens.cumsum(1)), torch.ones(1, 3000, 1)
    with torch.no_grad(), pytest.warns(FastPathWarning, match="in pieces"):
        assert method(torch.nn.Module().eval(), tokens).max() == 3000


def test_a_hooked_layer_is_not_skipped():
    network = runtime_layers.FastFeedForward(4, 8, torch.nn.ReLU())
    network.fc1.register_forward_hook(lambda layer, inputs, output: 0 * output)
    with torch.inference_mode():
        assert not network(torch.randn(1, 3, 4)).any()


def operators_on_mps():
    """From PyTorch's own table of each operator's kernels, which every build carries."""
    table = files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    entries = {entry["func"].partition("(")[0]: entry for entry in yaml.load(table.read_text(), yaml.CSafeLoader)}

    def has_kernel(entry):
        backends = "".join(entry.get("dispatch", {})).replace("SparseMPS", "").replace("SparseCsrMPS", "")
        backends = backends.replace("CompositeImplicitAutogradNestedTensor", "")
        if "structured_delegate" in entry and has_kernel(entries[entry["structured_delegate"]]):
            return True
        return "MPS" in backends or "Composite" in backends or not {"dispatch", "structured_delegate"} & entry.keys()

    return {f"aten::{name}" for name, entry in entries.items() if has_kernel(entry)} | {"torchvision::nms"}


def test_the_default_calls_use_only_what_apples_mps_has(monkeypatch):
    used, dtypes, available = set(), set(), operators_on_mps()

    class Used(Operations):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            result = operator(*arguments, **(keywords or {}))
            used.add(operator.name())
            dtypes.update(leaf.dtype for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor))
            return result

    subjects = [skyground.pipeline(model=name, device="cpu") for name in ("rs-dino-nano", "fr-chagavlf-nano")]
    subjects += [skyground.pipeline(None, model, "cpu", processor=own) for model, own in (tiny_rs_dino(), tiny_fr())]
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    monkeypatch.setattr(torch, "inference_mode", torch.no_grad)  # which shows composite operators' parts
    for finder in subjects:
        monkeypatch.setattr(finder, "check_scores", lambda _: 1 / 0)  # the rest runs on the host
        with Used(), pytest.raises(ZeroDivisionError):
            finder(noise(64, 64), ["the ship"])
    assert "aten::_addmm_activation" not in available and "aten::convolution" in used
    assert {name for name in used - available if not name.endswith("attention_for_cpu")} == set()
    assert torch.float64 not in dtypes
