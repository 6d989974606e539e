import functools
import http.server
import signal
import threading

import datasets
import pytest
import torch
import transformers
from helpers import shaken, tiny_encoders, tiny_fr, tiny_rs_dino, tiny_tokenizer, two_object_scene
from perfect import perfect_like

import skyground
from skyground.cli import main
from skyground.processing import pipeline_naming
from skyground.scene import search


@pytest.fixture(scope="session", autouse=True)
def private_dataset_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("datasets")
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", folder)
        patch.setenv("HF_DATASETS_CACHE", str(folder))
        patch.setenv("SKYGROUND_JOBS", str(tmp_path_factory.mktemp("jobs")))
        yield


def saved(folder, model, processor):
    shaken(model).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def detector_folder(tmp_path_factory):
    """Random weights: for tests of everything around the model. Its tiles never count as full."""
    model, processor = tiny_rs_dino(threshold=0.99, trained_labels={"ship": ["ship", "boats"]})
    torch.nn.init.constant_(model.decoder.class_heads[-1].bias.weight, -1.0)
    return saved(tmp_path_factory.mktemp("detector"), model, processor)


@pytest.fixture(scope="session")
def grounder_folder(tmp_path_factory):
    return saved(
        tmp_path_factory.mktemp("grounder"), *tiny_fr(threshold=0.0, trained_labels={"ship": ["ship", "boat"]})
    )


@pytest.fixture(scope="session")
def detector(detector_folder):
    return skyground.pipeline("zero-shot-object-detection", detector_folder)


@pytest.fixture(scope="session")
def grounder(grounder_folder):
    return skyground.pipeline("visual-grounding", grounder_folder)


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    """Folders that stand in for a pretrained Swin and BERT."""
    folder, configs = tmp_path_factory.mktemp("encoders"), tiny_encoders()
    transformers.SwinModel(configs["backbone_config"]).save_pretrained(folder / "swin")
    transformers.BertModel(configs["text_config"]).save_pretrained(folder / "bert")
    tiny_tokenizer().save_pretrained(folder / "bert")
    return {"backbone": str(folder / "swin"), "text_encoder": str(folder / "bert")}


@pytest.fixture(scope="session")
def drawn_dataset(tmp_path_factory):
    """Six small scenes in DOTA's layout."""
    root = tmp_path_factory.mktemp("drawn")
    for folder in ("images", "labelTxt"):
        (root / folder).mkdir()
    for seed in range(6):
        scene = two_object_scene(["airplane", "storage tank"] if seed % 2 else ["storage tank"] * 2, seed)
        scene.image.save(root / "images" / f"{seed}.png")
        lines = [
            f"{left} {top} {right} {top} {right} {bottom} {left} {bottom} {label.replace(' ', '-')} 0\n"
            for label, (left, top, right, bottom) in zip(scene.labels, scene.boxes, strict=True)
        ]
        (root / "labelTxt" / f"{seed}.txt").write_text("".join(lines))
    return root


@pytest.fixture
def run(capsys):
    """Run the command in this process. Returns its exit status, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        signal.signal(signal.SIGTERM, handler)
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def serve():
    """Start a request handler on loopback. Returns the server's address."""
    servers = []

    def serve(handler):
        quiet = type("Quiet", (handler,), {"log_message": lambda *_: None})
        servers.append(http.server.ThreadingHTTPServer(("127.0.0.1", 0), quiet))
        threading.Thread(target=functools.partial(servers[-1].serve_forever, 0.05), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def perfect(detector):
    return perfect_like(detector)


@pytest.fixture
def run_perfect(run, perfect, monkeypatch):
    """`skyground detect` for ships, with the perfect detector."""
    monkeypatch.setattr(search, "pipeline", lambda *_: perfect)
    return lambda *arguments: run("detect", "--labels", "ship", *arguments)


@pytest.fixture(autouse=True)
def no_large_download(monkeypatch):
    monkeypatch.setattr(pipeline_naming, "fetch", lambda name, _: pytest.fail(f"a test would download {name}"))
