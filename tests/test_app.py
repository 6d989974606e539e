import json
import threading

import pyogrio
import pytest
from browser import downloaded, needs_chromium, opened
from helpers import noise, write_raster
from playwright.sync_api import expect

import skyground
from skyground import app as app_module
from skyground import app_examples
from skyground.data.builder import load_examples

pytestmark = needs_chromium


@pytest.fixture(scope="module")
def page(detector_folder, grounder_folder, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", str(tmp_path_factory.mktemp("gradio")))
        patch.setattr(app_examples, "PORT_SIZE", (720, 100))
        app = app_module.build_app(str(detector_folder), str(grounder_folder))
        _, address, _ = app.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)
        with opened(address) as page:
            yield page
        app.close()


def upload(page, path):
    if (clear := page.get_by_label("Clear")).count():
        clear.first.click()
    page.locator("input[type=file]").first.set_input_files(path)
    expect(page.get_by_label(path.name)).to_be_visible()


def search(page, text):
    page.get_by_label("Labels or a sentence").fill(text)
    page.get_by_role("button", name="Search").click()
    return page.frame_locator("#viewer")


def expect_no_results(page):
    expect(page.locator("#viewer")).to_have_count(0)
    expect(page.locator("a[download^='found']")).to_have_count(0)


def test_upload_search_move_the_threshold_mark_and_download(page, detector, tmp_path):
    scene = write_raster(tmp_path / "port.tif", noise(200, 260))
    labels = ["ship", "<b>giraffe</b>"]
    rows = skyground.detect(scene, labels, detector, 0.1).rows
    threshold = round(rows[len(rows) // 2]["score"], 2)
    kept = sum(row["score"] >= threshold for row in rows)

    search(page, "ship")
    expect(page.get_by_role("alert")).to_contain_text("upload an image first")
    page.get_by_role("button", name="ship", exact=True).click()
    expect(page.get_by_label("Labels or a sentence")).to_have_value("ship, ship")
    upload(page, scene)
    viewer = search(page, ", ".join(labels))
    expect(viewer.locator("#notices")).to_contain_text("not trained on '<b>giraffe</b>'")
    link = page.locator("a[download='found.gpkg']")
    before = link.get_attribute("href")
    page.get_by_label("number input for Threshold").fill(str(threshold))
    expect(link).not_to_have_attribute("href", before)
    expect(viewer.locator("#position")).to_contain_text(f"of {kept}")
    assert pyogrio.read_info(downloaded(page, link, tmp_path / "found.gpkg"))["features"] == kept > 0
    assert viewer.locator("b").count() == page.locator("b", has_text="giraffe").count() == 0

    viewer.locator("figure .wrong").first.click()
    marks = downloaded(page, viewer.locator("#download-marked"), tmp_path / "marked.json")
    assert [(row["image"], row["score"]) for row in json.loads(marks.read_text())] == [("port.tif", rows[0]["score"])]
    assert load_examples(scene, marks).rows["wrong_boxes"][0] == [
        pytest.approx(list(rows[0]["box"].values()), abs=0.01)
    ]
    assert not page.faults


def test_nothing_stale_stays_on_show(page, tmp_path, monkeypatch):
    first, second = (write_raster(tmp_path / name, noise(64, 64)) for name in ("first.tif", "second.tif"))
    upload(page, first)
    for ending in (lambda: search(page, " , "), lambda: upload(page, second)):
        search(page, "ship")
        expect(page.locator("a[download='found.gpkg']")).to_be_visible()
        ending()
        expect_no_results(page)

    started, may_go_on = threading.Event(), threading.Event()

    def slow_report(*given, report_html=app_module.report_html):
        started.set()
        may_go_on.wait(60)
        return report_html(*given)

    monkeypatch.setattr(app_module, "report_html", slow_report)
    search(page, "ship")
    expect(page.get_by_text("Drawing")).to_be_visible()
    upload(page, first)
    may_go_on.set()
    expect(page.get_by_text("Drawing")).to_have_count(0)
    page.wait_for_timeout(500)
    assert started.is_set()
    expect_no_results(page)


def test_an_example_is_one_click_on_a_phone(page):
    page.set_viewport_size({"width": 380, "height": 800})
    page.get_by_text("Describe", exact=True).click()
    expect(page.frame_locator("#viewer").locator("figure")).to_contain_text("the leftmost airplane")
    expect(page.locator("#viewer")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
