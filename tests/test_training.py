import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import transformers
import yaml
from helpers import REPOSITORY, TINY_FR, TINY_RS_DINO, corners, noise, tiny_encoders, tiny_rs_dino, write_raster
from safetensors.torch import load_file
from test_conversion import save_grounding_dino

import skyground
from skyground.data.builder import load_labelled
from skyground.data.expressions import describe, write_expressions
from skyground.evaluation import scoring
from skyground.modeling import runtime_compiling
from skyground.training import crops, loop
from skyground.training.batches import PromptBatches
from skyground.training.loop import Trainer
from skyground.training.optimization import follow_schedule
from skyground.training.recipe import Recipe, load_recipe
from skyground.training.starting import MODELS, start_model
from skyground.training.state import read_progress

CONFIGS = sorted(path for path in (REPOSITORY / "configs").rglob("*.yaml") if path.name != "base.yaml")


@pytest.fixture
def config(tmp_path, encoders, drawn_dataset):
    source = {"dataset": "dota", "root": str(drawn_dataset), "split": "all"}
    values = {
        "output_dir": str(tmp_path / "run"),
        "start": encoders,
        "model": TINY_RS_DINO,
        "sources": {"drawn": source},
        "validation": source,
        "augmentation": {"crop_size": 64, "mosaic": 0.5},
        "optimization": {"steps": 4, "batch_size": 2, "learning_rate": 1e-3, "warmup_steps": 1},
        "save_every": 2,
    }
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(json.loads(json.dumps(values))))
    return tmp_path / "tiny.yaml"


def launch(*arguments):
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
    ]
    result = subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, timeout=300, cwd=REPOSITORY
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_every_config_builds(path):
    recipe = load_recipe(path)
    model_class = {**MODELS, "box-ranker": skyground.BoxRankerForVisualGrounding}[recipe.architecture]
    classes = {"classes": ["ship"]} if recipe.architecture == "fr-detector" else {}
    config = model_class.config_class(**tiny_encoders(), **recipe.model, **classes)
    with torch.device("meta"):
        assert any(value.requires_grad for value in model_class(config).parameters())
    assert recipe.output_dir == f"runs/{path.relative_to(REPOSITORY / 'configs').with_suffix('').as_posix()}"


def shrunken(name, tmp_path, encoders, roots):
    values = load_recipe(name).model_dump()
    tiny = TINY_RS_DINO if values["architecture"] == "rs-dino" else TINY_FR
    values["model"] = {**tiny, **values["model"]}
    values["start"] |= encoders
    values["augmentation"]["crop_size"] = 64
    values["optimization"] |= {"epochs": 0.1, "batch_size": 2}
    for source in filter(None, [*values["sources"].values(), values["validation"]]):
        dataset = "expressions" if "rsvg" in source["dataset"] else "dota"
        source |= {
            "dataset": dataset,
            "root": str(roots[dataset]),
            "split": "all",
            "tile_size": source["tile_size"] and 48,
        }
    return Recipe(**values)


@pytest.mark.parametrize(
    "names",
    [
        ["rs-dino/zero-shot-dior", "rs-dino/finetune-dior-half"],
        ["grounding/detector-swin-l", "grounding/fr-chagavlf-pre"],
        ["grounding/fr-rsvg-swin-t"],
    ],
)
def test_a_shrunken_copy_of_each_protocol_runs(names, tmp_path, encoders, drawn_dataset, monkeypatch):
    monkeypatch.chdir(tmp_path)
    roots = {"dota": drawn_dataset, "expressions": tmp_path / "all.jsonl"}
    write_expressions(describe(load_labelled("dota", drawn_dataset, "all"), 2), roots["expressions"])
    for name in names:
        folder = Trainer(shrunken(name, tmp_path, encoders, roots)).run()
    finder = skyground.pipeline(model=folder.parent)
    options = {"whole_size": 96, "threshold": 0} if "rs-dino" in name else {"threshold": 0}
    boxes = corners(finder(noise(40, 70), ["storage tank"], **options))
    assert len(boxes) and (boxes <= [70.001, 40.001] * 2).all()


def test_rs_dino_trains_on_expressions(config, tmp_path, drawn_dataset):
    write_expressions(describe(load_labelled("dota", drawn_dataset, "all"), 2), tmp_path / "all.jsonl")
    source = json.dumps({"dataset": "expressions", "root": str(tmp_path)})
    folder = Trainer(
        load_recipe(config, [f"sources.drawn={source}", f"validation={source}", "optimization.steps=1"])
    ).run()
    assert json.loads((folder / "metrics.json").read_text())["count"] == 12


def test_a_grounding_dino_is_fine_tuned_tracked_and_pushed(config, tmp_path, monkeypatch):
    save_grounding_dino(tmp_path / "theirs")
    pushed = []
    monkeypatch.setattr(loop, "push", lambda *arguments: pushed.append(arguments))
    changes = [
        f"start.checkpoint={tmp_path / 'theirs'}",
        "trackers=[tensorboard]",
        "push_to=me/mine",
        "validation=null",
    ]
    recipe = load_recipe(config, changes).model_copy(update={"model": {"num_queries": 40}})
    model = skyground.pipeline(model=(folder := Trainer(recipe).run())).model
    assert model.image_encoder.refiners[0].gain.weight.any()
    assert (model.config.num_queries, list(model.config.trained_labels)) == (40, ["airplane", "storage tank"])
    assert b"decoder_giou" in next(folder.parent.glob("skyground/events.*")).read_bytes()
    assert pushed == [(str(folder), "me/mine")]
    with pytest.raises(ValueError, match="'tensorbored' is not installed"):
        Trainer(recipe.model_copy(update={"trackers": ["tensorbored"]}))


KILLED_WHILE_SAVING = """
import os, signal, sys
from skyground.cli import main
from skyground.training import state

def save_or_die(tensors, path, metadata, save=state.save_file):
    if '"step": 4' in metadata["progress"]:
        path.write_bytes(b"half")
        os.kill(os.getpid(), signal.SIGKILL)
    save(tensors, path, metadata)

state.save_file = save_or_die
main(sys.argv[1:])
"""


def test_a_run_killed_while_saving_resumes_bit_for_bit(config, tmp_path, run):
    changes = ["start.backbone=timm/resnet18.a1_in1k", "optimization.accumulation=2", "validation=null"]
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, "train", config, *changes], cwd=REPOSITORY)
    assert killed.returncode == -signal.SIGKILL
    status, _, err = run("train", config, *changes)
    assert status == 0 and "resuming from step 2" in err
    assert run("train", config, *changes, f"output_dir={tmp_path / 'straight'}")[0] == 0
    resumed, straight = (load_file(tmp_path / name / "state.safetensors") for name in ("run", "straight"))
    torch.testing.assert_close(resumed, straight, atol=0, rtol=0)
    left = {path.name for path in (tmp_path / "run").iterdir()} - {".lock"}
    assert left == {"curves.png", "first-batch.png", "model", "state.safetensors"}


def test_two_processes_train_and_give_the_figures_and_layers_of_one(
    config, tmp_path, drawn_dataset, detector_folder, run
):
    launch("train.py", config, "optimization.gradient_checkpointing=true", "validate_every=2")
    _, out, _ = run("eval", "--model", tmp_path / "run", "--dataset", "dota", "--root", drawn_dataset, "--split", "all")
    shared = json.loads((tmp_path / "run/model/metrics.json").read_text())
    alone = json.loads(out)
    assert shared.pop("per_class") == pytest.approx(alone["per_class"], abs=1e-6)
    assert [shared[name] for name in ("mAP", "mAP50", "images")] == pytest.approx(
        [alone[name] for name in ("mAP", "mAP50", "images")]
    )
    assert shared["mAP"] == max(
        entry.get("mAP", 0) for entry in read_progress(tmp_path / "run/state.safetensors").history
    )

    scenes = [write_raster(tmp_path / f"{seed}.tif", noise(64, 90, seed)) for seed in range(3)]
    arguments = ["detect", *scenes, "--model", detector_folder, "--labels", "ship", "--threshold", 0]
    rows, expected = json.loads(launch("-m", "skyground", *arguments)), json.loads(run(*arguments)[1])
    assert [row["image"] for row in rows] == [row["image"] for row in expected]
    np.testing.assert_allclose(corners(rows), corners(expected), atol=1e-3)


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_state(config):
    trainer = Trainer(load_recipe(config))
    norm = trainer.model.decoder.norm
    norm.register_forward_hook(lambda _, __, output: output * (torch.nan if trainer.progress.step == 3 else 1))
    with pytest.raises(FloatingPointError, match="step 4"):
        trainer.run()
    assert read_progress(trainer.state_file).step == 2
    assert all(tensor.isfinite().all() for tensor in load_file(trainer.state_file).values())


def test_a_time_budget_ends_the_run_and_another_recipe_cannot_take_its_folder(config, run):
    trainer = Trainer(
        load_recipe(config, ["optimization.steps=100000", "optimization.minutes=1e-6", "validation=null"])
    )
    card = (trainer.run() / "README.md").read_text()
    assert trainer.progress.step == 1
    assert "Not measured" in card and "`storage tank`" in card and str(config.parent.parent) not in card
    status, _, err = run("train", config, "validation=null", "seed=1")
    assert status == 1 and "seed=0, not 1" in err


def test_a_second_run_in_one_folder_is_refused_until_the_first_ends(config):
    first = Trainer(load_recipe(config, ["optimization.steps=1", "validation=null"]))
    with pytest.raises(OSError, match="another run is training here"):
        Trainer(first.recipe)
    first.run()
    assert Trainer(first.recipe).progress.step == 1


@pytest.mark.parametrize("is_version_1", [False, True])
def test_a_finished_run_refuses_other_labels(config, tmp_path, drawn_dataset, is_version_1):
    root = shutil.copytree(drawn_dataset, tmp_path / "data")
    trainer = Trainer(load_recipe(config, [f"sources.drawn.root={root}", "optimization.steps=1", "validation=null"]))
    if is_version_1:
        trainer.progress.labels_digest = None
    trainer.run()
    labels = root / "labelTxt/0.txt"
    labels.write_text(labels.read_text().replace("storage-tank", "ship" if is_version_1 else "airplane"))
    with pytest.raises(ValueError, match="other images or labels"):
        Trainer(trainer.recipe)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("classes=[airplane, storage tnak]", "did you mean 'storage tank'"),
        ("classes=[giraffe]", "none of its boxes"),
        ("rename={airplaen: jet}", "`rename` names 'airplaen'"),
        ("labelled_from={boat: 9}", "`labelled_from` names 'boat'"),
    ],
)
def test_a_misspelt_class_is_refused(config, override, message):
    with pytest.raises(ValueError, match=message):
        Trainer(load_recipe(config, [f"sources.drawn.{override}"]))


def test_a_fine_tune_inherits_licence_and_resolutions_and_refits_its_thresholds(
    config, tmp_path, drawn_dataset, monkeypatch
):
    model, processor = tiny_rs_dino(ground_resolutions=(1.0, 2.0), threshold=0.55)
    skyground.pipeline(model=model, processor=processor).save_pretrained(tmp_path / "start")
    (tmp_path / "start/README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    root = shutil.copytree(drawn_dataset, tmp_path / "data")
    for path in (root / "labelTxt").iterdir():
        path.write_text("gsd:0.25\n" + path.read_text())

    def predict(_, data):
        """Every object at 0.3, and as many false boxes at 0.2."""
        return [
            {"boxes": row["boxes"] + [[0, 0, 1, 1]] * 2, "labels": row["labels"] * 2, "scores": [0.3, 0.3, 0.2, 0.2]}
            for row in data.rows
        ]

    monkeypatch.setattr(scoring, "predict_boxes", predict)
    changes = [f"start.checkpoint={tmp_path / 'start'}", f"sources.drawn.root={root}", "validation=null"]
    folder = Trainer(load_recipe(config, [*changes, "optimization.steps=1"])).run()
    stored = json.loads((folder / "config.json").read_text())
    assert "license: cc-by-nc-4.0" in (folder / "README.md").read_text()
    assert stored["ground_resolutions"] == [0.25, 2.0]
    assert 0.2 < stored["threshold"] <= 0.3 and 0.2 < stored["class_thresholds"]["storage tank"] <= 0.3


def test_each_source_may_have_its_own_validation_split(config, tmp_path, drawn_dataset):
    (tmp_path / "some.txt").write_text("1\n3\n")
    changes = [f"sources.drawn.validation_split={tmp_path / 'some.txt'}", "optimization.steps=1"]
    scores = json.loads((Trainer(load_recipe(config, changes)).run() / "metrics.json").read_text())
    assert {name: own["images"] for name, own in scores["sources"].items()} == {"validation": 6, "drawn": 2}
    assert scores["mAP"] == pytest.approx(np.mean([own["mAP"] for own in scores["sources"].values()]))


def test_a_licence_is_spelt_as_the_hub_spells_it(config):
    assert load_recipe(config, ["license=CC BY 4.0"]).license == "cc-by-4.0"


def test_pretrained_parts_hold_their_pretrained_values(config, tmp_path):
    names = {"timm": "timm/resnet18.a1_in1k", "swin": "microsoft/swin-tiny-patch4-window7-224"}
    text_encoder, pixels = "sentence-transformers/all-MiniLM-L6-v2", torch.randn(1, 3, 224, 224)
    for kind, name in names.items():
        model, _ = start_model(
            load_recipe(config, [f"start.backbone={name}", f"start.text_encoder={text_encoder}"]), []
        )
        model.save_pretrained(tmp_path / kind)
        encoder = (loaded := skyground.RSDinoForObjectDetection.from_pretrained(tmp_path / kind)).image_encoder
        if kind == "timm":
            expected = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().forward_features(pixels)
        else:
            expected = transformers.SwinBackbone.from_pretrained(name)(pixels).feature_maps[-1]
        torch.testing.assert_close(encoder.backbone(pixels, encoder.refiners)[-1], expected, atol=1e-4, rtol=1e-4)
    reference = transformers.AutoModel.from_pretrained(text_encoder, add_pooling_layer=False)
    torch.testing.assert_close(loaded.text_encoder.network.state_dict(), reference.state_dict())


def test_batches_follow_from_seed_step_and_rank_and_their_boxes_from_the_pixels(config, drawn_dataset):
    plain = [
        "augmentation.colour=0",
        "augmentation.blur=0",
        "augmentation.rotation=0.5",
        "augmentation.rewording=0",
        "augmentation.scales=[0.8, 1, 1.2]",
    ]
    recipe, (model, processor) = load_recipe(config, plain), tiny_rs_dino()
    first, again, other = (
        PromptBatches(recipe, [load_labelled("dota", drawn_dataset, "all")], processor, model.config, rank)
        for rank in (0, 0, 1)
    )
    checked = 0
    for batch in (first[step] for step in range(25)):
        for pixels, tokens, places, label in zip(
            *(batch[key] for key in ("pixels", "input_ids", "label_ids", "labels")), strict=True
        ):
            for place, (x, y, _, _) in zip(label["class_labels"], (label["boxes"] * 64).long(), strict=True):
                name = processor.tokenizer.decode(tokens[places == place])
                assert name in ("storage tank", "airplane")
                assert name == "airplane" or pixels[y, x].min() > 180
                checked += 1
    assert checked > 30
    assert again[7]["pixels"].equal(first[7]["pixels"]) and not other[7]["pixels"].equal(first[7]["pixels"])


def test_the_scene_cache_is_bounded(tmp_path):
    cache = crops.SceneCache(megabytes=1)
    for number in range(6):
        cache.get(str(write_raster(tmp_path / f"{number}.tif", noise(300, 300))))
    assert len(cache.scenes) == 2


def test_large_scenes_are_cropped_with_half_overlap():
    assert crops.half_overlapping_tiles((1700, 600), 800) == [(left, 0, left + 800, 600) for left in (0, 400, 800, 900)]


def test_one_cycle_agrees_with_torchs():
    settings = load_recipe("grounding/fr-avlf-swin-t").optimization
    ours, theirs = (torch.optim.Adam([{"params": [torch.zeros(1)], "peak_lr": 1e-4}]) for _ in range(2))
    cycle = torch.optim.lr_scheduler.OneCycleLR(
        theirs, 1e-4, 1000, div_factor=100, final_div_factor=1, base_momentum=0.8, max_momentum=0.9
    )
    for step in range(999):
        follow_schedule(ours, step, step / 1000, settings)
        assert ours.param_groups[0]["lr"] == pytest.approx(cycle.get_last_lr()[0], abs=1e-6)
        assert ours.param_groups[0]["betas"][0] == pytest.approx(theirs.param_groups[0]["betas"][0], abs=1e-3)
        theirs.step()
        cycle.step()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("optimisation.steps=3", "did you mean 'optimization'"),
        ("model.num_querys=3", "did you mean 'num_queries'"),
        ("sources.drawn.splt=val", "did you mean 'split'"),
        ("model.decoder_ffn=mlp", "decoder_ffn"),
        ("optimization.steps=-1", r"optimization\.steps"),
        ("seed", "key=value"),
        ("license=CC BY NC 4", "did you mean 'cc-by-nc-4.0'"),
        ("sources.drawn.augmentation.crop_size=96", "same for all sources"),
        ("sources.drawn.augmentation.scale=2", "did you mean 'scales'"),
        ("model={d_model: 8, d_model: 9}", "appears twice"),
    ],
)
def test_a_bad_setting_is_named(config, override, message):
    with pytest.raises(ValueError, match=message):
        load_recipe(config, [override])


def test_configs_read_the_same_as_windows_saves_them(config):
    expected = load_recipe(config, ["optimization.learning_rate=3e-4", "optimization.mixed_precision=no"])
    config.write_bytes(b"\xef\xbb\xbf" + config.read_bytes().replace(b"\n", b"\r\n"))
    assert load_recipe(config, ["optimization={learning_rate: 0.0003, mixed_precision: 'no'}"]) == expected


@pytest.mark.parametrize(("compile_seconds", "compiled_steps"), [(0.0, 2), (1e6, 0)])
def test_only_a_long_run_compiles_its_layers(config, monkeypatch, compile_seconds, compiled_steps):
    entered = []
    monkeypatch.setattr(runtime_compiling, "use_kernels", lambda _: True)
    monkeypatch.setattr(runtime_compiling, "COMPILE_SECONDS", compile_seconds)
    monkeypatch.setattr(loop, "TIMED_STEPS", 2)
    monkeypatch.setattr(loop, "compiled_layers", lambda: entered.append(1) or torch.enable_grad())
    Trainer(load_recipe(config, ["validation=null"])).run()
    assert len(entered) == compiled_steps
