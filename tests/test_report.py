import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import shapely
from browser import downloaded, needs_chromium, opened
from helpers import corners, write_raster
from perfect import cut_up, harbour, write_area
from PIL import Image
from playwright.sync_api import expect

import skyground
from skyground.data.builder import load_examples
from skyground.processing import box_dict, open_image
from skyground.report.pyramid import build_pyramid
from skyground.scene.findings import Findings, SceneFindings

PIXELS, BOXES = harbour()
HOSTILE = "</script><img src=x onerror=alert(1)>$script"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells(page, table):
    return [[cell.inner_text() for cell in line.locator("td").all()] for line in page.locator(f"#{table} tr").all()[1:]]


@needs_chromium
def test_a_report_is_checked_offline_and_its_marks_can_be_taught(perfect):
    cut_up(Path("tiles"), PIXELS, 100)
    write_area("a.gpkg", [shapely.box(60, 60, 200, 330), shapely.box(200, 60, 420, 330)], name=[HOSTILE, "East"])
    found = skyground.detect("tiles", [HOSTILE, "ship"], perfect, area="a.gpkg")
    found.save("report.html")
    west, east = (counts[HOSTILE] for counts in found.counts_by_area().values())
    with opened(Path("report.html").absolute().as_uri()) as page:
        assert cells(page, "counts") == [[f"{HOSTILE}\nuntrained label; ignored word", str(west + east)], ["ship", "0"]]
        assert cells(page, "areas") == [[HOSTILE, str(west), "0"], ["East", str(east), "0"]]
        expect(page.locator("#notices")).to_contain_text("searched as one mosaic")
        expect(page.locator("#settings")).to_contain_text("threshold0.99")
        expect(page.locator("figure").first).to_contain_text("1.00untrained label")
        for crop in page.locator("figure canvas").all()[::13]:  # each shows its own bright object
            picture = np.asarray(Image.open(io.BytesIO(crop.screenshot())).convert("L"))
            assert picture[len(picture) // 2, len(picture) // 2] > 200 > np.median(picture)

        page.locator("figure canvas").nth(3).click()
        page.locator(".leaflet-popup-close-button").click()
        page.locator("#map").click()  # its centre, where that box now is
        page.locator(".leaflet-popup .wrong").click()
        page.locator("figure .right").nth(5).click()
        page.reload()
        assert cells(page, "counts")[0][1:] == [str(west + east), "1", str(west + east - 1)]
        marks = downloaded(page, page.locator("#download-marked"), Path("marked.json"))
        downloaded(page, page.locator("#download-all"), Path("all.json"))
        downloaded(page, page.locator("#save"), Path("checked.html"))

        page.set_viewport_size({"width": 380, "height": 800})
        page.goto(Path("checked.html").absolute().as_uri())
        expect(page.locator("#marked")).to_contain_text("1 wrong, 1 right")
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        assert page.locator("img").count() == 0 and not page.faults and not page.refused

    expected = [found.rows[3], found.rows[5]]
    marked = json.loads(marks.read_text())
    assert [(row["image"], row["box"]) for row in marked] == [(row["image"], row["box"]) for row in expected]
    examples = load_examples("tiles", marks).rows
    assert [sum(map(len, examples[column][:])) for column in ("wrong_boxes", "boxes")] == [1, 1]
    assert sum(map(len, load_examples("tiles", "all.json").rows["boxes"][:])) == west + east - 1
    found.save("report.html")
    with pytest.raises(FileExistsError, match="without marks"):
        found.save("checked.html")


@needs_chromium
def test_a_hundred_thousand_boxes_make_a_small_page():
    rng = np.random.default_rng(0)
    low, scores = rng.uniform(0, 320, (100_000, 2)), rng.uniform(0.2, 1, 100_000)
    rows = [
        {"image": "a.tif", "label": "car", "score": score, "box": box_dict(box)}
        for score, box in zip(scores.tolist(), np.hstack([low, low + 1.5]).tolist(), strict=True)
    ]
    Findings([SceneFindings(write_raster("a.tif", PIXELS), rows)], ["car"]).save("report.html")
    assert Path("report.html").stat().st_size < 10e6
    with opened(Path("report.html").absolute().as_uri()) as page:
        page.locator("#threshold").fill("0.5")
        assert cells(page, "counts") == [["car", f"{(scores >= 0.5).sum():,}"]]
        page.locator("#page").press("End")
        expect(page.locator("figure").last).to_contain_text("car 0.50")
        assert page.locator("*").count() < 1000 and not page.faults


def test_a_large_scene_is_reduced_but_sharp_around_its_boxes():
    pixels = np.tile(PIXELS, (7, 6, 1))
    pyramid = build_pyramid(open_image(pixels), np.array([[1100.0, 850, 1120, 870]]), most_tiles=30)
    assert (pyramid["base"], pyramid["details"]) == (2, [(4, 3)]) and len(pyramid["tiles"]) <= 30
    reduced = np.asarray(Image.fromarray(pixels).reduce(4))
    for key, expected in (("0/4/3", pixels[768:1024, 1024:1280]), ("2/1/1", reduced[256:512, 256:512])):
        tile = np.asarray(Image.open(io.BytesIO(base64.b64decode(pyramid["tiles"][key]))))
        assert np.abs(tile.astype(int) - expected).mean() < 6


def test_an_image_that_has_gone_costs_the_report_only_its_picture(perfect):
    found = skyground.detect(write_raster("a.tif", PIXELS), "ship", perfect)
    Path("a.tif").unlink()
    found.save("report.html")
    content = json.loads(re.search(r'id="content"[^>]*>(.*?)</script>', Path("report.html").read_text())[1])
    assert content["rows"]["box"] == corners(found.rows).flatten().tolist()
    assert content["notes"] == ["no picture: a.tif: no such file"]
