"""The report as a reader meets it, in Chromium where there is one."""

import inspect
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from markupsafe import escape
from playwright.sync_api import sync_playwright

from implementations import with_jax
from study.report.markdown import marked
from tests.conftest import flat, written

NAMES = ["<b>x</b>", "a|b", "[red]", "$x$", "身長", "*a*_b_`c`\\", "<script>alert(1)</script>"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def test_the_code_shown_is_the_code_that_ran(study):
    assert inspect.getsource(with_jax.gradient) in study.markdown


def test_the_markdown_finds_its_figures(study):
    figures = re.findall(r"\]\((\S+\.svg)\)", study.markdown)
    assert len(figures) > 10
    assert {study.folder / name for name in figures} == set(study.folder.rglob("*.svg"))


def test_differing_digits_are_marked():
    assert marked(1.25, 1.25) == "1.2500000000000000"
    assert marked(1250.0, 1256.25) == "1.25<b>00000000000000</b>e3"
    assert marked(-1e-12, 2.0).startswith("<b>-")


def test_names_appear_as_typed(cli):
    rows = "".join(",".join(str(k**p % 11) for p in range(1, 8)) + ",0\n" for k in range(30))
    Path("<i>$t$.csv").write_text(",".join([*NAMES, "[bold]\x1b[2J"]) + "\n" + rows)
    for target in NAMES[0], NAMES[3]:
        result = cli("compare", "<i>$t$.csv", "--target", target, "--no-timing", "--out", "out")
        report = written(Path("out"))
        assert f"<i>$t$.csv: predicting {target} on" in flat(result.output)
        assert f">actual {escape(target)}</text>" in report.html
    assert "Set aside [bold]\\x1b[2J" in flat(result.output)
    on_a_code_host = MarkdownIt().enable("table").render(report.markdown)
    for name in NAMES[:3] + NAMES[4:]:
        assert f">{escape(name)}</td>" in report.html
        assert f">{escape(name)}</td>" in on_a_code_host
    assert "<script" not in report.html
    assert "<i>" not in report.html


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_the_page(browser, study, width, scheme):
    page, requests = (
        browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme),
        [],
    )
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (study.folder / "report.html").as_uri())
    assert requests == [address]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("svg").first.bounding_box()["y"] < 700
    assert page.locator("math").count() > 10
    assert page.locator("pre .k").count() > 5
    targets = page.eval_on_selector_all("ol a", "links => links.map(link => link.hash.slice(1))")
    assert targets == page.eval_on_selector_all("h2", "titles => titles.map(title => title.id)")

    ink = page.evaluate("getComputedStyle(document.body).color")
    assert page.eval_on_selector("svg text", "text => getComputedStyle(text).fill") == ink
    assert (int(re.findall(r"\d+", ink)[0]) > 128) == (scheme == "dark")

    assert not page.eval_on_selector("details table", "table => table.checkVisibility()")
    page.emulate_media(media="print")
    assert page.eval_on_selector("details table", "table => table.checkVisibility()")
