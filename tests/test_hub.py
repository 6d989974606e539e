import base64
import json
import os
import re
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
import torch
import transformers
from helpers import REPOSITORY, corners, noise, tiny_ranker
from huggingface_hub import HfApi, ModelCard
from PIL import Image
from test_conversion import save_grounding_dino

import skyground
from skyground.hub import export
from skyground.hub.cards import Validation, write_card

WITHOUT_SKYGROUND = """
import json, sys
sys.modules["skyground"] = None
import transformers

for folder, task, text in json.loads(sys.argv[1]):
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=True)
    processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=True)
    assert type(processor).__module__.startswith("transformers_modules")
    assert processor.model_config.threshold == config.threshold
    for auto in ["AutoModel"] + ["AutoModelForZeroShotObjectDetection"] * (config.model_type == "rs-dino"):
        model = getattr(transformers, auto).from_pretrained(folder, trust_remote_code=True)
        assert type(model).__name__ == config.architectures[0]
        fast_layer = "FastFeedForward" if config.model_type == "box-ranker" else "FastSwinBlock"
        assert fast_layer in {type(module).__name__ for module in model.modules()}
    print(json.dumps(transformers.pipeline(task, folder, trust_remote_code=True)("photo.jpg", text, threshold=0)))
for snippet in sys.argv[2:]:
    exec(snippet)
"""


@pytest.mark.filterwarnings("ignore::skyground.NothingFitsWarning")
def test_exported_folders_predict_offline_without_skyground(
    tmp_path, run, detector_folder, grounder_folder, detector, grounder
):
    model, processor = tiny_ranker()
    ranker = skyground.pipeline(model=model, processor=processor, detector=detector)
    ranker.save_pretrained(tmp_path / "own")
    Image.fromarray(noise(150, 200)).save(photo := tmp_path / "photo.jpg")
    snippets = []
    for name, folder in (("detector", detector_folder), ("grounder", grounder_folder), ("ranker", tmp_path / "own")):
        assert run("export", "--model", folder, "--out", tmp_path / name)[0] == 0
        snippets.append(
            re.search("```python(.*?)```", (tmp_path / name / "README.md").read_text(), re.S)[1].replace("MODEL", name)
        )
    jobs = [["detector", detector.task, ["ship"]], ["grounder", grounder.task, ["the ship"]]]
    jobs.append(["ranker", ranker.task, ["the ship"]])
    environment = {
        **os.environ,
        "HF_HOME": str(tmp_path / "empty"),
        "HF_HUB_OFFLINE": "1",
    }
    command = [sys.executable, "-c", WITHOUT_SKYGROUND, json.dumps(jobs), *snippets]
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert result.returncode == 0, result.stderr[-3000:]
    lines = result.stdout.splitlines()
    assert len(lines) == 6
    for line, finder, (_, _, text) in zip(lines, (detector, grounder, ranker), jobs, strict=False):
        np.testing.assert_allclose(corners(json.loads(line)), corners(finder(photo, text, threshold=0)), atol=1e-3)


def test_a_checkpoints_own_code_never_runs_unasked(tmp_path, detector_folder):
    folder = shutil.copytree(detector_folder, tmp_path / "model")
    for path in folder.glob("*.py"):
        path.write_text("raise SystemExit('remote code ran')")
    assert skyground.pipeline(model=folder)(noise(64, 64), "ship", threshold=0)
    for auto in (transformers.AutoConfig, transformers.AutoModel, transformers.AutoProcessor):
        assert type(auto.from_pretrained(folder)).__module__.startswith("skyground.")


def test_the_manuals_way_through_transformers_own_functions():
    [program] = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/hub.md").read_text(encoding="utf-8"), re.S)
    exec(program, names := {})
    assert type(names["model"]) is skyground.RSDinoForObjectDetection
    image, own = noise(64, 64), skyground.pipeline(None, names["model"], processor=names["processor"])
    assert names["detect"](image, "ship", threshold=0) == own(image, "ship", threshold=0)


def test_pickled_weights_are_never_read(tmp_path, detector_folder, detector):
    folder = shutil.copytree(detector_folder, tmp_path / "model")
    (folder / "model.safetensors").unlink()
    torch.save(detector.model.state_dict(), folder / "pytorch_model.bin")
    with pytest.raises(OSError, match="safetensors"):
        skyground.pipeline(model=folder)


def test_the_compact_form_fetches_its_text_encoder_or_fails(tmp_path, detector_folder, detector, encoders):
    detector.model.text_encoder.network.save_pretrained(tmp_path / "text")
    export.export(str(detector_folder), tmp_path / "compact", str(tmp_path / "text"))
    loaded = skyground.pipeline(model=tmp_path / "compact").model
    assert loaded.dtype == torch.float32 and loaded.config.external_text_encoder is None
    torch.testing.assert_close(
        loaded.text_encoder.network.state_dict(), detector.model.text_encoder.network.state_dict()
    )
    shutil.rmtree(tmp_path / "text")
    with pytest.raises(OSError, match="needs the text encoder"):
        skyground.pipeline(model=tmp_path / "compact")
    with pytest.raises(ValueError, match="has to be stored"):
        export.export(str(detector_folder), tmp_path / "other", encoders["text_encoder"])


def test_export_never_replaces_a_folders_content(tmp_path, run, detector_folder):
    (tmp_path / "mine.txt").write_text("mine")
    assert run("export", "--model", detector_folder, "--out", tmp_path)[0] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_grounding_dino_is_accepted_wherever_a_model_is(tmp_path, run):
    save_grounding_dino(tmp_path / "theirs")
    assert run("convert", tmp_path / "theirs", "--out", tmp_path / "ours")[0] == 0
    direct, converted = (skyground.pipeline(model=tmp_path / name) for name in ("theirs", "ours"))
    assert type(direct.model) is skyground.RSDinoForObjectDetection
    assert direct(noise(64, 64), "ship", threshold=0) == converted(noise(64, 64), "ship", threshold=0) != []


def test_a_card_holds_the_runs_own_scores(tmp_path, detector):
    scores = {"mAP": 41.256, "APs": None, "per_class": {}}
    write_card(tmp_path, detector.model, "timm/resnet18", ["nwpu"], "cc-by-nc-4.0", Validation("nwpu", "val", scores))
    card = ModelCard.load(tmp_path / "README.md")
    assert [(result.metric_type, result.metric_value) for result in card.data.eval_results] == [("mAP", 41.26)]
    assert card.data.license == "cc-by-nc-4.0" and "| mAP | 41.26 |" in card.text


@pytest.fixture
def hub(serve, monkeypatch):
    state = {"commits": [], "private": None, "broken": False}

    class Hub(BaseHTTPRequestHandler):
        def reply(self, content, status=200):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def do_GET(self):
            self.reply({"id": "me/model", "private": state["private"]})

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path.endswith("/create"):
                request = json.loads(body)
                if state["private"] is None:
                    state["private"] = bool(request.get("private")) or request.get("visibility") == "private"
                self.reply({"url": f"{address}/me/model"})
            elif "/preupload/" in self.path:
                self.reply(
                    {
                        "files": [
                            {**file, "uploadMode": "regular", "shouldIgnore": False}
                            for file in json.loads(body)["files"]
                        ]
                    }
                )
            elif "/commit/" in self.path and state["broken"]:
                self.reply({"error": "no room"}, 400)
            elif "/commit/" in self.path:
                files = [json.loads(line)["value"] for line in body.splitlines()[1:]]
                state["commits"].append({file["path"]: base64.b64decode(file["content"]) for file in files})
                self.reply({"commitUrl": f"{address}/me/model/commit/{'0' * 40}", "commitOid": "0" * 40})
            else:
                self.reply({})

    address = serve(Hub)
    monkeypatch.setattr(export, "HfApi", lambda: HfApi(address, token="test"))
    return state


def test_push_is_one_private_commit_of_a_complete_folder(hub, run, detector_folder, tmp_path):
    status, _, err = run("push", "--model", detector_folder, "me/model")
    assert status == 0, err
    [files] = hub["commits"]
    assert hub["private"] and {"README.md", "modeling_rs_dino.py", "pipeline_detection.py"} <= set(files)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert skyground.pipeline(model=tmp_path)(noise(64, 64), "ship", threshold=0)


@pytest.mark.parametrize(
    ("change", "message"), [({"broken": True}, "upload failed"), ({"private": False}, "is public")]
)
def test_a_refused_push_loses_and_leaks_nothing(hub, run, detector_folder, change, message):
    hub.update(change)
    before = {path: path.read_bytes() for path in detector_folder.iterdir()}
    status, _, err = run("push", "--model", detector_folder, "me/model")
    assert status == 1 and message in err and not hub["commits"]
    assert {path: path.read_bytes() for path in detector_folder.iterdir()} == before
