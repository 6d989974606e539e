"""Chromium, with no way out to the network."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")


@contextmanager
def opened(address, width=1300):
    """The page has `faults`, its scripts' errors, and `refused`, the other addresses that it asked for."""
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(viewport={"width": width, "height": 1000})
        page.faults, page.refused = [], []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: page.faults.append(error))
        page.route(
            lambda url: not url.startswith((address, "file:")),
            lambda route: page.refused.append(route.request.url) or route.abort(),
        )
        page.goto(address)
        yield page
        browser.close()


def downloaded(page, button, path):
    with page.expect_download() as download:
        button.click()
    download.value.save_as(path)
    return path
