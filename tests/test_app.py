import re
import shutil

import pyogrio
import pytest
from helpers import noise, write_raster
from playwright.sync_api import expect, sync_playwright

import skyground
from skyground.app import build_app

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def page(detector_folder, grounder_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "gradio"))
    app = build_app(str(detector_folder), str(grounder_folder))
    _, address, _ = app.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page(
            viewport={"width": 1300, "height": 1000}
        )
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.goto(address)
        yield page
    app.close()


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")
def test_upload_search_move_the_threshold_and_download(page, detector, tmp_path):
    expect.set_options(timeout=60_000)
    scene = write_raster(tmp_path / "port.tif", noise(200, 260))
    labels = ["ship", "<b>giraffe</b>"]
    scores = sorted(row["score"] for row in skyground.detect(scene, labels, detector, 0.1).rows)
    threshold = round(scores[len(scores) // 2], 2)

    page.get_by_role("button", name="Search").click()
    expect(page.get_by_text("upload an image first")).to_be_visible()
    page.locator("input[type=file]").first.set_input_files(scene)
    expect(page.get_by_label("port.tif")).to_be_visible()
    page.get_by_label("Labels or a sentence").fill(", ".join(labels))
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_label("Notices")).to_have_value(re.compile("not trained on '<b>giraffe</b>'"))
    link = page.locator("a[download='found.gpkg']")
    before = link.get_attribute("href")
    page.get_by_label("number input for Threshold").fill(str(threshold))
    expect(link).not_to_have_attribute("href", before)
    with page.expect_download() as download:
        link.click()
    download.value.save_as(tmp_path / "found.gpkg")
    assert pyogrio.read_info(tmp_path / "found.gpkg")["features"] == sum(score >= threshold for score in scores) > 0
    assert page.locator("b", has_text="giraffe").count() == 0
    page.screenshot(path=tmp_path / "app.png")

    page.get_by_label("Find the one described").check()
    page.get_by_label("Labels or a sentence").fill("the zebra on the left")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_label("Notices")).to_have_value(re.compile("no trained class is named"))
