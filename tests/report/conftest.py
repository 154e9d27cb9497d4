import shutil

import pytest
from playwright.sync_api import sync_playwright

from study.results.saved import read
from tests.conftest import released_file


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser):
    """Opens a file in a window of some width. An error in its script fails the test."""
    pages, errors = [], []

    def open_page(path, width=1280):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}))
        page.set_default_timeout(10_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert errors == []


@pytest.fixture(scope="module")
def saved_benchmark(tmp_path_factory):
    """The results of a full benchmark, which would take minutes to run."""
    return read(released_file("bench-0.1.0", tmp_path_factory.mktemp("saved")))
