"""The bundled ranker, with the caller's boxes or with a detector that makes no mistakes."""

import json
import os

import numpy as np
import pytest
import shapely
from helpers import UTM, corners, write_raster
from perfect import perfect_like, write_area
from PIL import Image
from rasterio import Affine

import skyground
from skyground.processing import box_dict

pytestmark = pytest.mark.filterwarnings("ignore::skyground.SkygroundWarning")

RED, BLUE, WHITE = (200, 40, 40), (40, 70, 200), (235, 235, 235)
THINGS = {
    "red": ("ship", [20, 200, 50, 220], RED),
    "long": ("ship", [90, 30, 180, 46], WHITE),
    "moored": ("ship", [215, 130, 245, 150], BLUE),
    "large": ("ship", [400, 200, 460, 260], WHITE),
    "last": ("ship", [540, 60, 570, 80], RED),
    "harbor": ("harbor", [260, 110, 320, 170], (120, 120, 120)),
    "near zorb": ("Zorb_7", [480, 270, 500, 290], WHITE),
    "far zorb": ("Zorb_7", [20, 20, 40, 40], WHITE),
}
ROWS = [{"label": label, "box": box_dict(box)} for label, box, _ in THINGS.values()]


def painted(things, shape=(300, 600)):
    pixels = np.full((*shape, 3), (50, 75, 70), np.uint8)
    for *_, (left, top, right, bottom), colour in things:
        pixels[top:bottom, left:right] = colour
    return pixels


def names(rows):
    return {name for name, (_, box, _) in THINGS.items() for row in rows if row["box"] == box_dict(box)}


def ships(*lefts, top=40):
    return painted([([left, top, left + 16, top + 16], WHITE) for left in lefts], (100, 240))


@pytest.fixture(scope="module")
def ground(detector):
    return skyground.pipeline("visual-grounding", perfect_like(detector))


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("the second ship from the left", {"long"}),
        ("Could you find the 2nd boat counting from the right? Thanks!", {"large"}),
        ("teh bigest shpi", {"large"}),
        ("the elongated vessel", {"long"}),
        ("the ship in the lower left", {"red"}),
        ("the blue ship", {"moored"}),
        ("rightmost red ship", {"last"}),
        ("the ship next to the harbor", {"moored"}),
        ("the white ship between the two red ships", {"large"}),
        ("the zorb 7 nearest the largest ship", {"near zorb"}),
        ("the ship that is neither red nor white", {"moored"}),
        ("the ships left of the harbor", {"red", "long", "moored"}),
        ("all red boats", {"red", "last"}),
        ("the two largest ships", {"large", "long"}),
    ],
)
def test_sentences(ground, text, meant):
    rows = ground(painted(THINGS.values()), text=text, candidates=ROWS, plurals=True)
    assert names(rows) == meant and not any("doubt" in row for row in rows)


@pytest.mark.parametrize(
    "text", ["the yellow ship", "the ninth ship from the left", "the giraffe", "the ship next to the bridge"]
)
def test_when_nothing_fits_it_says_so(ground, text):
    with pytest.warns(skyground.NothingFitsWarning, match="nothing fits"):
        row = ground(painted(THINGS.values()), text=text, candidates=ROWS)
    assert row.keys() == {"score", "text", "label", "box", "doubt"}
    assert row["doubt"] == "nothing fits" and row["score"] < 0.5


def test_words_that_went_unused_are_named(ground):
    image = painted(THINGS.values())
    with pytest.warns(skyground.IgnoredWordWarning, match="'rusty'"):
        assert ground(image, text="the leftmost rusty ship", candidates=ROWS)["doubt"] == "ignored word"
    with pytest.warns(skyground.IgnoredWordWarning, match="'yacht'.*'ship'"):
        assert ground(image, text="the leftmost yacht", candidates=ROWS)["doubt"] == "similar label"


@pytest.mark.parametrize("text", ["?", "\u200b\u0301", "船", "the " * 400, "1e9th", "ship " * 300])
def test_odd_text_gets_an_answer(ground, text):
    assert 0 <= ground(painted(THINGS.values()), text=text, candidates=ROWS)["score"] <= 1


def test_top_k_is_best_first_and_marks_the_rest(ground):
    rows = ground(painted(THINGS.values()), text="the leftmost ship", candidates=ROWS, top_k=3)
    assert corners(rows)[:, 0].tolist() == [20, 90, 215]
    assert [row.get("doubt") for row in rows] == [None, "low score", "low score"]
    assert ground(painted([]), text="the ship", candidates=[], top_k=3) == []


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_weak_and_doubled_boxes_are_not_counted_on_any_scale(ground, scale):
    rows = [{**row, "score": 0.9 * scale} for row in ROWS]
    rows.append({"label": "ship", "box": [21, 201, 52, 221], "score": 0.6 * scale})
    rows.append({"label": "ship", "box": [55, 90, 80, 110], "score": 0.1 * scale})
    assert names([ground(painted([]), text="the second ship from the left", candidates=rows)]) == {"long"}


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        (ROWS[0], "must be a list"),
        ([ROWS[0], {"box": [0, 0, 1, 1]}], "candidate 2 needs a label"),
        ([{"label": "ship", "box": {"xmin": 0}}], "candidate 1 needs numbers"),
        ([{"label": "ship", "box": [9, 9, 2, 20]}], "which is not xmin"),
        ([{"label": "ship", "box": [0, 0, np.nan, 1]}], "which is not xmin"),
        ([{**ROWS[0], "score": -1}], "has the score"),
        ([{**ROWS[0], "image": name} for name in "ab"], "none is named so"),
    ],
)
def test_bad_candidates_are_named(ground, candidates, message):
    with pytest.raises(ValueError, match=message):
        ground(painted([]), text="the ship", candidates=candidates)


def test_compass_words_follow_the_georeference(ground, tmp_path):
    """The picture's right is north."""
    path = write_raster(tmp_path / "turned.tif", ships(20, 100, 200), transform=UTM["transform"] * Affine.rotation(-90))
    answers = ground(path, text=["the northernmost ship", "the southernmost ship", "the leftmost ship"])
    assert corners(answers)[:, 0].tolist() == [200, 20, 20]


def test_the_detector_runs_once_for_each_image_and_never_answers_for_an_old_one(ground, tmp_path):
    def leftmost(image, is_new):
        before = ground.detector.tiles_seen
        left = ground(image, text="the leftmost ship")["box"]["xmin"]
        assert (ground.detector.tiles_seen > before) == is_new
        return left

    pixels = ships(20, 100)
    assert [leftmost(pixels, True), leftmost(Image.fromarray(pixels.copy()), False)] == [20, 20]
    pixels[:] = ships(60, 100)
    assert leftmost(pixels, True) == 60

    path = write_raster(tmp_path / "a.tif", ships(20, 100))
    assert [leftmost(path, True), leftmost(str(path), False)] == [20, 20]
    written = path.stat()
    write_raster(path, ships(60, 100))
    os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))
    assert leftmost(path, True) == 60

    band = '<VRTRasterBand dataType="Byte" band="1"><SimpleSource><SourceFilename relativeToVRT="1">a.tif'
    band += "</SourceFilename></SimpleSource></VRTRasterBand>"
    (virtual := tmp_path / "a.vrt").write_text(f'<VRTDataset rasterXSize="240" rasterYSize="100">{band}</VRTDataset>')
    assert [leftmost(virtual, True), leftmost(virtual, False)] == [60, 60]
    write_raster(path, ships(100))
    assert leftmost(virtual, True) == 100


def test_a_layer_gets_all_that_fit_and_no_box_for_what_is_absent(ground, tmp_path):
    path = write_raster(tmp_path / "port.tif", ships(20, 60, 160, 200))
    texts = ["the ships in the right half", "the last ship", "the red ships", "the red ship"]
    found = skyground.ground(path, texts, ground, resume=False)
    assert list(found.counts().values()) == [2, 1, 0, 1]
    assert found.doubts() == dict.fromkeys(texts[2:], "nothing fits")
    assert len(skyground.ground(path, texts[0], ground, top_k=3, resume=False).rows) == 3

    area = write_area(tmp_path / "area.geojson", [shapely.box(50, 10, 190, 90)])
    within = skyground.ground(path, ["the leftmost ship", "all ships"], ground, area=area, resume=False)
    assert sorted(corners(within.rows)[:, 0].tolist()) == [60, 60, 160]
    assert ground(path, text="the leftmost ship")["box"]["xmin"] == 20


def test_the_command_grounds_with_a_detector_and_takes_heat_maps_from_the_papers_model(run, tmp_path, detector_folder):
    Image.fromarray(ships(20)).save(photo := tmp_path / "photo.png")
    status, out, err = run("ground", photo, "--model", detector_folder, "--text", "the giraffes")
    assert status == 0 and json.loads(out) == [] and "no 'giraffe' was found" in err
    status, out, err = run("ground", photo, "--text", "the ship", "--heat-maps", "--plot", tmp_path / "heat.png")
    assert status == 0 and len(json.loads(out)) == 1 and "fr-chagavlf-nano answers" in err


def test_a_named_ranker_has_no_heat_maps(ground):
    with pytest.raises(ValueError, match="no heat maps"):
        ground(ships(20), text="the ship", heat_maps=True)
