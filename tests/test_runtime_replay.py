"""Graphs never change an answer. Without a GPU, graphs are imitated."""

import copy
import gc
import weakref

import pytest
import torch
import transformers
from helpers import VOCABULARY, Operations, shaken, tiny_fr, tiny_rs_dino
from imitation import Recording, imitate_graphs
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_leaves

import skyground
from skyground.modeling import (
    FastPathWarning,
    common_constants,
    kernel_base,
    runtime_compiling,
    runtime_graphs,
    runtime_replay,
)

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
LANGUAGE_MODEL = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
MODELS = {
    "rs-dino": lambda: tiny_rs_dino(attention_stages=1),
    "nano": lambda: tiny_rs_dino(
        **{"geometry": "pixel", "content_queries": "selected", "standalone_phrases": True, "attention_stages": 0},
        **{"backbone_config": None, "timm_backbone": "test_resnet"},
    ),
    "chagavlf": lambda: tiny_fr(rank_by_sentence=True),
    "avlf": lambda: tiny_fr(
        fusion="concatenation",
        chag=False,
        text_config=transformers.Qwen2Config(vocab_size=len(VOCABULARY), num_key_value_heads=1, **LANGUAGE_MODEL),
    ),
    "detector": lambda: tiny_fr(skyground.FRForObjectDetection, classes=["ship", "tank"]),
}

pytestmark = pytest.mark.filterwarnings("error::skyground.modeling.FastPathWarning")


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    if DEVICE.type == "cpu":
        imitate_graphs(monkeypatch)
    monkeypatch.setattr(runtime_replay, "CALLS_BEFORE_RECORDING", 1)


class Subject:
    def __init__(self, name="rs-dino"):
        model, self.processor = MODELS[name]()
        self.model, self.name = shaken(model).to(DEVICE), name

    def inputs(self, batch=1, size=(64, 48), text=("ship", "tank")):
        tokens = {} if self.name == "detector" else self.processor(text=list(text)).to(DEVICE)
        return {"pixel_values": torch.randn(batch, 3, *size, device=DEVICE), **tokens}

    def check(self, times=1, **shape):
        """With gradients on, nothing is recorded."""
        for _ in range(times):
            inputs = self.inputs(**shape)
            with torch.no_grad():
                found = self.model(**inputs)
            torch.testing.assert_close(dict(found), dict(self.model(**inputs)), rtol=1e-3, atol=1e-3)

    def graphs(self):
        return runtime_replay.replayer_of(self.model)._graphs()


@pytest.mark.parametrize("name", MODELS)
def test_new_sizes_batches_and_texts_get_their_own_answers(name):
    subject = Subject(name)
    subject.check()
    assert not subject.graphs()
    subject.check(2)
    assert len(subject.graphs()) == (3 if "avlf" in name else 2)
    for _ in range(2):
        subject.check(text=("left", "airplane"))
        subject.check(size=(48, 64))
        subject.check(batch=2, text=("the storage tank on the left", "a"))
    subject.check()


def test_an_answer_outlives_the_next_call():
    subject = Subject()
    with torch.inference_mode():
        features = [subject.model.encode_images(subject.inputs()["pixel_values"]).tokens for _ in range(3)]
    assert subject.graphs() and not torch.equal(features[1], features[2])
    subject.check()  # the same graph, outside inference mode


CHANGES = {
    "values": lambda model: [weight.data.mul_(1.2) for weight in model.parameters()],
    "one word": lambda model: next(model.text_encoder.parameters()).data[VOCABULARY.index("ship")].normal_(),
    "new tensors": lambda model: model.load_state_dict(shaken(copy.deepcopy(model)).state_dict(), assign=True),
    "new storage": lambda model: setattr(model.decoder.norm.weight, "data", 2 * model.decoder.norm.weight.data),
    "new layer": lambda model: setattr(model.decoder, "norm", torch.nn.Identity().eval()),
    "attribute": lambda model: setattr(model.decoder.class_heads[-1], "scale", 3.0),
    "setting": lambda model: setattr(model.config, "num_queries", 9),
    "hook": lambda model: model.decoder.norm.register_forward_hook(lambda layer, inputs, output: -output),
    "precision": lambda model: model.double().float(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_model_gives_its_new_answer(change):
    subject = Subject()
    subject.check(2)
    CHANGES[change](subject.model)
    subject.check(2)
    assert bool(subject.graphs()) == (change != "hook")


def test_a_graph_keeps_the_constants_that_the_cache_drops():
    subject = Subject("chagavlf")
    subject.check(2)
    for number in range(2 * common_constants.MOST_CACHED):
        common_constants.floats((float(number),), DEVICE)
    gc.collect()
    subject.check()


def test_autocast_gets_graphs_of_its_own():
    subject = Subject()
    subject.check(2)
    inputs = subject.inputs()
    with torch.no_grad(), torch.autocast(DEVICE.type, torch.bfloat16):
        plain, _, replayed = (subject.model(**inputs).pred_boxes for _ in range(3))
    with torch.no_grad():
        assert torch.equal(plain, replayed) and not torch.equal(subject.model(**inputs).pred_boxes, replayed)


def test_memory_is_bounded_and_given_back(monkeypatch):
    monkeypatch.setattr(runtime_replay, "MOST_GRAPHS", 3)
    monkeypatch.setattr(runtime_replay, "MOST_MISSES", 12)
    subject, recorded = Subject("nano"), set()
    replayer = runtime_replay.replayer_of(subject.model)
    for number in range(7):
        subject.check(2, size=(48, 48 + number), text=[str(number)])
        recorded |= {graph.inputs[0].shape for graph in subject.graphs()}
        assert len(subject.graphs()) <= 3 and len(replayer.signatures) <= 13
    assert len(recorded) > 3  # later shapes get their turn
    copy.deepcopy(subject.model).train()
    assert subject.graphs()
    subject.model.train().eval()
    assert not subject.graphs()
    subject.check(2)
    model = weakref.ref(subject.model)
    del subject
    gc.collect()
    assert model() is None


def test_no_graph_is_recorded_past_the_limit_in_bytes(monkeypatch):
    monkeypatch.setattr(runtime_replay, "MOST_BYTES", 1000)
    subject = Subject()
    subject.check(3)
    assert len(subject.graphs()) == 1


@pytest.mark.skipif(DEVICE.type == "cuda" or not torch.backends.cuda.is_built(), reason="it stands in for a GPU")
@pytest.mark.parametrize("is_autocast", [False, True])
@pytest.mark.parametrize("name", ["rs-dino", "nano", "chagavlf"])
def test_a_gpu_pass_touches_nothing_on_the_host(name, is_autocast, monkeypatch):
    """With tensors that have only a shape, a type and a device. Reading a value, or mixing devices, is an error."""
    subject, devices = Subject(name), set()
    model, text = subject.model, subject.model.text_encoder(subject.inputs(text=["ship"])["input_ids"])
    monkeypatch.setattr(kernel_base, "_can_launch", lambda _: True)
    monkeypatch.setattr(model.fast_path, "run", lambda _, fast, plain, *arguments, case=None: fast(*arguments))

    def moved(tensor):
        dtype = torch.float16 if tensor.is_floating_point() and not is_autocast else tensor.dtype
        return torch.empty(tensor.shape, dtype=dtype, device="cuda")

    class Devices(Operations):
        def __torch_dispatch__(self, *call):
            result = super().__torch_dispatch__(*call)
            devices.update(leaf.device.type for leaf in tree_leaves((call, result)) if isinstance(leaf, torch.Tensor))
            return result

    def run():
        image, words = model.encode_images(torch.empty(2, 3, 72, 104, device="cuda")), type(text)(*map(moved, text))
        if name == "chagavlf":
            return model.ground(image, torch.zeros(1, dtype=torch.long, device="cuda"), words, (72, 104), True)
        return model.detect(image, words)

    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        weights = {key: moved(value) for key, value in [*model.named_parameters(), *model.named_buffers()]}
        torch.set_autocast_enabled("cuda", is_autocast)  # the context manager would look for a real GPU
        try:
            with torch.nn.utils.stateless._reparametrize_module(model, weights):
                run()  # makes the constants
                with Devices() as operations:
                    assert run().pred_boxes.dtype == torch.float32
        finally:
            torch.set_autocast_enabled("cuda", False)
    assert devices == {"cuda"} and any(operator.startswith("fused_") for operator in operations.names)


def test_arguments_may_be_named():
    subject = Subject()
    for _ in range(4):
        pixels = subject.inputs()["pixel_values"]
        with torch.no_grad():
            found = subject.model.encode_images(pixel_values=pixels)
        torch.testing.assert_close(found, subject.model.encode_images(pixels), rtol=1e-3, atol=1e-3)
    assert subject.graphs()


def test_a_stale_graph_never_runs(monkeypatch):
    subject = Subject()
    subject.check(3)
    CHANGES["new storage"](subject.model)
    monkeypatch.setattr(runtime_graphs.Graph, "replay", lambda *_: pytest.fail("a graph ran"))
    subject.check()


def test_a_graph_that_ignores_its_inputs_drops_out(monkeypatch):
    subject, replay = Subject(), runtime_graphs.Graph.replay
    monkeypatch.setattr(runtime_graphs.Graph, "replay", lambda graph, _: replay(graph, graph.inputs))
    with pytest.warns(FastPathWarning, match="CUDA graph of .* differs") as caught:
        subject.check(5)
    assert len(caught) == 2


def test_the_switch_turns_graphs_off(monkeypatch):
    monkeypatch.setenv("SKYGROUND_FAST_PATHS", "0")
    subject = Subject()
    subject.check(3)
    assert not subject.graphs()


@pytest.mark.skipif(DEVICE.type == "cuda", reason="a failed recording may disturb the tests that follow")
def test_a_pass_that_waits_for_the_gpu_still_runs():
    class Curious(torch.nn.Module):
        def forward(self, hidden):
            return hidden * float(hidden.detach().max())

    subject = Subject()
    subject.model.decoder.norm = Curious().eval()
    with pytest.warns(FastPathWarning, match="CUDA graph of detect is turned off") as caught:
        subject.check(4)
    assert len(caught) == len(subject.graphs()) == 1
    assert not Recording.open_pools and not Recording.is_generator_capturing


def test_only_a_long_job_is_compiled(monkeypatch):
    subject, compiles = Subject(), []
    monkeypatch.setattr(runtime_compiling, "use_kernels", lambda _: True)
    monkeypatch.setattr(runtime_replay, "compiled_layers", lambda: compiles.append(1) or torch.no_grad())
    subject.model.expect_passes(10)
    subject.check(3)
    assert not compiles
    subject.model.expect_passes(10**9)
    subject.check(2)
    signatures = runtime_replay.replayer_of(subject.model).signatures.values()
    assert compiles and [signature.is_compiled for signature in signatures] == [True, True]
