"""Doubt reaches the caller, the rows, the layers, the counts and the plots."""

import csv
import json
import warnings
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import numpy as np
import pyogrio
import pytest
from helpers import noise, tiny_tokenizer, write_raster
from PIL import Image, ImageColor
from rasterio.transform import from_origin
from skyground.processing.pipeline_grounding import ignored_words
from skyground.processing.text_prompts import encode_prompts

import skyground
from skyground.processing import box_dict, check_labels, open_image, without_secrets
from skyground.scene.findings import Findings, SceneFindings
from skyground.scene.pictures import COLOURS, draw_overview


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_notices(call):
    with warnings.catch_warnings(record=True, action="always", category=skyground.SkygroundWarning) as caught:
        result = call()
    return result, [item.message for item in caught if issubclass(item.category, skyground.SkygroundWarning)]


@pytest.mark.parametrize(
    "text",
    [
        "airplane . ship .",
        "airplane. ship.",
        "airplane; ship;",
        "airplane\r\nship\n",
        "airplane.,ship",
        "airplane，ship",
    ],
)
def test_one_string_is_split_however_it_is_punctuated(text):
    assert check_labels(text) == ["airplane", "ship"]


@pytest.mark.parametrize("text", ["2.5 t truck", "U.S. navy ship", "St. Louis bridge", "no. 2 tank"])
def test_a_stop_inside_a_label_stays(text):
    assert check_labels(text) == [text]


def test_labels_that_the_tokenizer_cannot_tell_apart_are_refused(detector):
    with pytest.raises(ValueError, match=r"cannot read '(飞机|汽车)' or '(飞机|汽车)'"):
        detector(noise(64, 64), "飞机, 汽车")
    with pytest.raises(ValueError, match="cannot read"):  # as training encodes its prompts
        encode_prompts(tiny_tokenizer(), [["ship", "飞机", "汽车"]])
    rows, notices = with_notices(lambda: detector(noise(64, 64), "大 ship", threshold=0))
    assert "cannot read '大'" in str(notices[-1]) and rows[0]["doubt"] == "untrained label; ignored word"


def test_an_untrained_label_warns_once_and_marks_only_its_own_rows(detector):
    images, labels = [noise(64, 64), noise(64, 64, 1)], [["The Boats", "giraffe"], ["giraffe"], ["ship"]]
    results, [notice, _] = with_notices(lambda: [detector(images, own, threshold=0) for own in labels])
    assert type(notice) is skyground.UntrainedLabelWarning and notice.about == ("giraffe",)
    doubts = {(row["label"] == "giraffe", row.get("doubt")) for result in results for rows in result for row in rows}
    assert doubts == {(True, "untrained label"), (False, None)}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("the Red car", ["red"]),
        ("the second car from the left", ["second"]),
        ("the 3rd dark-grey ship that isn't moored", ["3rd", "dark", "grey", "isn't"]),
        ("the first car from the left, covered", []),
        ("the white van", []),
    ],
)
def test_colours_ordinals_and_negations_are_named(text, words):
    assert ignored_words(text, {"white van": ["white van"]}) == words


def test_each_answer_carries_its_own_doubts(grounder):
    texts = ["the ship", "the red ship", "a giraffe"]
    answers, notices = with_notices(lambda: grounder(noise(64, 64), texts))
    assert [answer.get("doubt") for answer in answers] == [None, "ignored word", "untrained label"]
    assert "'red' in 'the red ship'" in str(notices[1])
    answer, [notice] = with_notices(lambda: grounder(noise(64, 64), "the ship", threshold=1.0))
    assert (answer["doubt"], type(notice)) == ("low score", skyground.LowScoreWarning)
    best, second = grounder(noise(64, 64), "the ship", top_k=2)
    between = (best["score"] + second["score"]) / 2
    marked = grounder(noise(64, 64), "the ship", top_k=2, threshold=between)
    assert [row.get("doubt") for row in marked] == [None, "low score"]


def test_a_choice_in_reading_is_told_and_only_a_doubt_marks_rows(detector, monkeypatch):
    monkeypatch.setattr(detector.model.config, "ground_resolutions", (0.1, 2.0))
    deep = write_raster("deep.tif", noise(64, 64).astype(np.uint16) * 8)
    coarse = write_raster("coarse.tif", noise(64, 64), transform=from_origin(500_000, 5_000_000, 30, 30))
    (sure, unsure), notices = with_notices(lambda: detector([deep, coarse], "ship", threshold=0))
    kinds = {(type(notice), notice.image) for notice in notices}
    assert kinds == {(skyground.ReadingWarning, "deep.tif"), (skyground.ImageWarning, "coarse.tif")}
    assert ({row.get("doubt") for row in sure}, {row.get("doubt") for row in unsure}) == ({None}, {"coarse pixels"})


def test_tiles_that_stay_full_cast_doubt_on_the_count(detector, monkeypatch):
    monkeypatch.setattr(detector.model.config, "threshold", 0.0)
    found = skyground.detect(write_raster("crowd.tif", noise(64, 64)), "ship", detector)
    assert found.doubts() == {"ship": "objects may be missing"}


def test_a_pipelines_own_kind_of_doubt_reaches_every_output(grounder, monkeypatch):
    class NothingFitsWarning(skyground.SkygroundWarning):
        doubt = "nothing fits"

    monkeypatch.setattr(grounder, "result_notices", lambda _: [NothingFitsWarning("there is no boat", ["a boat"])])
    found = skyground.ground(write_raster("a.tif", noise(64, 64)), ["a ship", "a boat"], grounder)
    assert found.doubts() == {"a boat": "nothing fits"}
    for ending in ("json", "csv", "geojson", "gpkg"):
        found.save(f"out.{ending}")
    assert [row.get("doubt") for row in json.loads(Path("out.json").read_text())] == [None, "nothing fits"]
    assert [row["doubt"] for row in csv.DictReader(Path("out.csv").read_text().splitlines())] == ["", "nothing fits"]
    for path in ("out.geojson", "out.gpkg"):
        assert pyogrio.raw.read(path, columns=["doubt"])[3][0].tolist() == [None, "nothing fits"]
        assert pyogrio.read_info(path)["layer_metadata"]["DESCRIPTION"] == "there is no boat"


def test_a_count_of_nothing_is_doubted_too(run, detector_folder):
    write_raster("a.tif", noise(64, 64))
    command = ["detect", "--model", detector_folder, "--labels", "ship; giraffe", "--threshold", 1, "--out", "out.gpkg"]
    assert run(*command, "a.tif")[1].splitlines()[1:] == ["        0  ship", "        0  giraffe  (untrained label)"]
    assert "not trained on 'giraffe'" in pyogrio.read_info("out.gpkg")["layer_metadata"]["DESCRIPTION"]
    assert "0  ship  (failed inputs)" in run(*command, "a.tif", "gone.tif")[1]


def test_ground_passes_other_warnings_on(grounder, monkeypatch):
    monkeypatch.setattr(grounder, "check_scores", lambda _: warnings.warn("from a library", FutureWarning, 1))
    with pytest.warns(FutureWarning, match="from a library"):
        skyground.ground(write_raster("a.tif", noise(64, 64)), "a ship", grounder)


def test_an_unforeseen_error_costs_only_its_own_file(detector, monkeypatch):
    def forward(jobs, forward=detector._forward, **settings):
        return {}[0] if jobs[0].source.name == "odd.tif" else forward(jobs, **settings)

    monkeypatch.setattr(detector, "_forward", forward)
    paths = [write_raster(name, noise(64, 64)) for name in ("odd.tif", "a.tif")]
    found = skyground.detect(paths, "ship", detector, mosaic=False)
    assert ([scene.image for scene in found.scenes], found.failures) == (["a.tif"], {"odd.tif": "odd.tif: KeyError: 0"})


def overview(rows, background="white", notices=()):
    found = Findings([SceneFindings("a", rows)], [row["label"] for row in rows], notices=list(notices))
    return np.asarray(draw_overview(open_image(Image.new("RGB", (640, 480), background)), found))


def row(label, box, **fields):
    return {"label": label, "score": 0.5, "box": box_dict(box), **fields}


def pixels_of(picture, colour):
    return (picture == ImageColor.getrgb(colour)).all(-1).sum()


def test_a_box_shows_on_an_object_of_its_own_colour():
    picture = overview([row("bus", (100, 100, 200, 200))], COLOURS[0])
    assert pixels_of(picture[150], "black") == 4


@pytest.mark.parametrize("box", [(100, 100, 200, 200), (0, 0, 640, 480), (0, 200, 30, 280)])
def test_answers_that_coincide_are_all_visible(box):
    picture = overview([row(label, box) for label in "abcd"])
    assert all(pixels_of(picture[(box[1] + box[3]) // 2], colour) >= 2 for colour in COLOURS[:4])


def test_a_plot_dashes_doubtful_boxes_and_prints_the_notices():
    sure = overview([row("bus", (100, 100, 400, 400))])
    notice = skyground.UntrainedLabelWarning("not trained on 'bus'", ["bus"])
    unsure = overview([row("bus", (100, 100, 400, 400), doubt=notice.doubt)], notices=[notice])
    assert 0.4 < pixels_of(unsure[110:480], COLOURS[0]) / pixels_of(sure[110:480], COLOURS[0]) < 0.7
    assert len(unsure) > len(sure) and pixels_of(unsure[480:], COLOURS[0]) > pixels_of(sure[480:], COLOURS[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:p@ss@host/a.tif?sig=1&b=2: failed", "https://host/a.tif: failed"),
        ("for url 'http://host/a@2x.png?t=x' (403)", "for url 'http://host/a@2x.png' (403)"),
        ("what?.tif: no such file", "what?.tif: no such file"),
    ],
)
def test_secrets_are_cut_from_urls(text, expected):
    assert without_secrets(text) == expected


def test_a_signed_urls_token_is_in_no_row_notice_or_error(run, serve, detector_folder):
    Image.fromarray(noise(40, 40)).save("a.png")

    class Signed(BaseHTTPRequestHandler):
        def do_GET(self):
            is_allowed = self.path.startswith("/a.png?sig=SECRET")
            self.send_response(200 if is_allowed else 403)
            self.end_headers()
            self.wfile.write(Path("a.png").read_bytes() if is_allowed else b"")

    address = serve(Signed)
    names = ["a.png", "a.png", "gone.png"]
    urls = [f"{address}/{name}?sig=SECRET{number}" for number, name in enumerate(names)]
    status, out, err = run(
        "detect", *urls, "--model", detector_folder, "--labels", "ship", "--threshold", 0, "--plot", "out.png"
    )
    assert status == 1 and "gone.png" in err and "SECRET" not in out + err
    assert {row["image"] for row in json.loads(out)} == {f"{address}/a.png#1", f"{address}/a.png#2"}
    assert sorted(path.name for path in Path().glob("out*")) == ["out-1-a.png", "out-2-a.png"]
