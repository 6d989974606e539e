import json
import shutil

import pyogrio
import pytest
from helpers import noise, write_raster
from PIL import Image

import skyground


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my scenes").mkdir()
    for seed, name in enumerate(("a.tif", "b.TIF")):
        write_raster(tmp_path / "my scenes" / name, noise(100, 150, seed))
    Image.fromarray(noise(60, 90)).save("photo.jpg")
    (tmp_path / "notes.tif").write_text("not an image")
    return tmp_path


@pytest.fixture
def detect(run, inputs, detector_folder):
    return lambda *arguments: run("detect", "--model", detector_folder, "--threshold", 0, "--labels", *arguments)


def test_json_goes_to_standard_output_and_notices_to_standard_error(detect, detector):
    status, out, err = detect("Boats, giraffe", "./photo.jpg", "--plot", "pictures/out.png")
    assert status == 0
    expected = detector("photo.jpg", ["Boats", "giraffe"], threshold=0)
    assert json.loads(out) == [{"image": "./photo.jpg", **row} for row in expected]
    assert "not trained on 'giraffe'," in err
    assert Image.open("pictures/out.png").width == 640


def test_a_folder_becomes_one_layer_and_a_table_of_counts(detect, detector):
    status, out, _ = detect("ship", "my scenes", "--out", "ships.gpkg", "--plot", "view.png")
    found = skyground.detect("my scenes", ["ship"], detector, threshold=0)
    assert status == 0
    assert out.split()[2:4] == [str(found.counts()["ship"]), "ship"]
    info, _, _, fields = pyogrio.raw.read("ships.gpkg")
    columns = dict(zip(info["fields"], fields, strict=True))
    assert set(columns["image"]) == {"my scenes/a.tif", "my scenes/b.TIF"}
    assert columns["width_m"] == pytest.approx((columns["xmax"] - columns["xmin"]) / 2, rel=1e-3, abs=2e-3)
    assert Image.open("view-2-b.png").width == 640


def test_one_bad_file_loses_no_other_files_results(detect, inputs):
    shutil.copy("notes.tif", "my scenes/aa.tif")
    status, _, err = detect("ship", "my scenes", "gone.tif", "photo.jpg", "--out", "out.geojson")
    assert status == 1
    assert all(
        name in err for name in ("aa.tif: is not a readable", "gone.tif: no such", "photo.jpg: has no usable CRS")
    )
    features = json.loads((inputs / "out.geojson").read_text())["features"]
    assert {feature["properties"]["image"] for feature in features} == {"my scenes/a.tif", "my scenes/b.TIF"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.jpg", "--out", "earlier.json"], "gone.jpg: no such file"),
        (["notes.tif", "--out", "earlier.json"], "notes.tif: is not a readable image"),
        (["photo.jpg", "--out", "out.gpkg"], "write .json or .csv"),
        (["photo.jpg", "--out", "out.shp"], "must end in"),
        (["photo.jpg", "--out", "notes.tif/out.json"], "cannot be written"),
        (["photo.jpg", "--plot", "./photo.jpg"], "would overwrite an input"),
        (["photo.jpg", "--treshold", "1"], "--treshold"),
        (["photo.jpg", "--threshold", "2"], "--threshold"),
        ([], "Missing argument"),
        (["photo.jpg", "--bands", "r,g,b"], "--bands takes numbers"),
        (["photo.jpg", "--scale", "0"], "scale must be above 0"),
        (["photo.jpg", "--model", "nowhere"], "nowhere: is not a folder"),
        (["photo.jpg", "--device", "gpu"], "gpu"),
        (["photo.jpg", "--device", "cuda:99"], "cuda:99"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(detect, inputs, arguments, message):
    (inputs / "earlier.json").write_text("[]")
    before = {path: path.read_bytes() for path in inputs.iterdir() if path.is_file()}
    status, out, err = detect("ship", *arguments)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert message in err
    assert {path: path.read_bytes() for path in inputs.iterdir() if path.name != "my scenes"} == before


def test_labels_cannot_steer_the_terminal(detect):
    _, out, err = detect("\x1b[31m[bold]ship", "photo.jpg", "--out", "out.csv")
    assert "\x1b" not in out + err
    assert "[31m[bold]ship" in out


def test_ground_writes_the_same_formats_and_heat_maps(run, inputs, grounder_folder):
    texts = ["the ship, on the left", "a giraffe"]
    arguments = ["ground", "my scenes/a.tif", "--model", grounder_folder, "--text", texts[0], "--text", texts[1]]
    status, out, err = run(*arguments, "--plot", "plain.png")
    assert status == 0
    assert [(row["text"], row["label"]) for row in json.loads(out)] == [(texts[0], "ship"), (texts[1], texts[1])]
    assert "no trained class is named in 'a giraffe'" in err
    assert run(*arguments, "--top-k", 2, "--out", "out.gpkg", "--plot", "heat.png", "--heat-maps")[0] == 0
    assert pyogrio.raw.read("out.gpkg", columns=["text"])[3][0].tolist() == [texts[0]] * 2 + [texts[1]] * 2
    assert Image.open("heat.png").height > Image.open("plain.png").height + 400


def test_the_wrong_kind_of_model_is_named(run, inputs, grounder_folder):
    status, _, err = run("detect", "photo.jpg", "--model", grounder_folder, "--labels", "ship")
    assert status == 1 and "not zero-shot-object-detection" in err


def test_describe_then_eval_scores_both_families(run, tmp_path, drawn_dataset, detector_folder, grounder_folder):
    path = tmp_path / "deep" / "test.jsonl"
    assert run("describe", "--dataset", "dota", "--root", drawn_dataset, "--split", "all", "--out", path)[0] == 0
    for model in (grounder_folder, detector_folder):
        status, out, _ = run("eval", "--model", model, "--dataset", "expressions", "--root", path.parent)
        scores = json.loads(out)
        assert status == 0
        assert scores["count"] == len(path.read_text().splitlines()) == scores["by_training"]["unseen"]["count"]
        assert 0 <= scores["meanIoU"] < 50


def test_eval_writes_metrics_and_a_dota_submission(run, tmp_path, drawn_dataset, detector_folder):
    arguments = ["--dataset", "dota", "--root", drawn_dataset, "--split", "all", "--out", tmp_path / "metrics.json"]
    status, out, err = run("eval", "--model", detector_folder, *arguments, "--submission", tmp_path / "task2")
    assert status == 0
    assert "6 images, 12 boxes" in err and "airplane 3" in err
    assert json.loads(out) == json.loads((tmp_path / "metrics.json").read_text())
    assert set(json.loads(out)) >= {"mAP", "mAP50", "APs", "APm", "APl", "per_class", "mAP_voc07", "seen", "unseen"}
    files = sorted((tmp_path / "task2").iterdir())
    assert [path.name for path in files] == ["Task2_plane.txt", "Task2_storage-tank.txt"]
    assert {len(line.split()) for path in files for line in path.read_text().splitlines()} <= {6}
