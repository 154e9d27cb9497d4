"""The pages, their navigation and their print, in Chromium where there is one."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

from study.report.files import write
from study.report.pages import STUDY
from study.results.saved import read
from tests.conftest import ROOT, written

FILES = [f"{page.name}.html" for page in STUDY] + ["bench/report.html"]
LABELS = [page.label for page in STUDY] + ["Benchmark"]
PAPERS = {"A4": (680, 1009), "Letter": (702, 942)}  # in pixels, inside margins of 15 mm


@pytest.fixture(scope="module")
def site(study, saved_benchmark, tmp_path_factory):
    """The study and the benchmark, each drawn with the other in place."""
    folder = tmp_path_factory.mktemp("site") / "results"
    shutil.copytree(study.folder, folder)
    write(saved_benchmark, folder / "bench")
    write(read(folder / "results.json"), folder)
    return folder


@pytest.mark.parametrize(("width", "scheme"), [(1920, "light"), (360, "dark")])
def test_the_page(browser, study, width, scheme):
    page, requests = (
        browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme),
        [],
    )
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (study.folder / "report.html").as_uri())
    assert requests == [address]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("main").bounding_box()["width"] >= min(width, 1000)
    code = page.locator("pre code").first
    assert code.evaluate("code => parseFloat(getComputedStyle(code).fontSize)") >= 12
    assert page.eval_on_selector_all("pre", "all => all.every(p => p.scrollWidth <= p.clientWidth)")
    assert page.locator("math").count() > 10
    assert page.locator("pre .k").count() > 5
    targets = page.eval_on_selector_all(
        ".contents a", "links => links.map(link => link.hash.slice(1))"
    )
    assert targets == page.eval_on_selector_all("h2", "titles => titles.map(title => title.id)")

    ink = page.evaluate("getComputedStyle(document.body).color")
    assert page.eval_on_selector("svg text", "text => getComputedStyle(text).fill") == ink
    assert (int(re.findall(r"\d+", ink)[0]) > 128) == (scheme == "dark")

    assert not page.eval_on_selector("details table", "table => table.checkVisibility()")
    page.emulate_media(media="print")
    assert page.eval_on_selector("details table", "table => table.checkVisibility()")


@pytest.mark.parametrize("file", FILES)
def test_every_link_leads_to_a_place_that_exists(site, file):
    links = re.findall(r'<a href="(?!https?:)([^"]*)"', (site / file).read_text())
    assert len(links) > len(FILES)
    for target, _, anchor in (unquote(link).partition("#") for link in links):
        text = ((site / file).parent / target if target else site / file).read_text()
        assert not anchor or f'id="{anchor}"' in text


def test_one_navigation_stays_in_view_and_leads_through_every_page(open_page, site):
    page = open_page(site / FILES[-1], width=390)
    for file, label in zip(FILES, LABELS, strict=True):
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        assert page.locator("nav").bounding_box()["y"] == 0
        assert page.locator("nav .pages a").all_inner_texts() == LABELS
        page.locator("nav .pages").get_by_text(label).click()
        page.wait_for_url((site / file).as_uri())
        assert page.locator("[aria-current]").inner_text() == label
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_contents_menu_brings_a_section_to_just_below_the_navigation(open_page, site):
    page = open_page(site / "report.html", width=390)
    page.get_by_role("button", name="Contents").click()
    page.locator("#sections a").nth(3).click()
    assert not page.locator("#sections").is_visible()
    bar, title = page.locator("nav").bounding_box(), page.locator("h2").nth(3).bounding_box()
    assert bar["height"] <= title["y"] < 100


def printed(open_page, path, paper):
    """The page as it is laid out for this paper, on which each table and chart must fit."""
    width, height = PAPERS[paper]
    page = open_page(path, width=width)
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= width  # or all of it shrinks
    heights = page.eval_on_selector_all("figure", "all => all.map(each => each.offsetHeight)")
    assert max(heights) <= height
    return page


def test_long_column_names_stay_on_the_paper(open_page, cli):
    names = ",".join(f"average_monthly_household_consumption_{k}" for k in range(7))
    np.savetxt("t.csv", np.random.default_rng(0).normal(size=(30, 7)), "%.3f", ",", header=names)
    assert cli("compare", "t.csv", "--rate", 99, "--out", "out").exit_code == 0
    for paper in PAPERS:
        printed(open_page, Path("out/report.html").absolute(), paper)


@pytest.mark.parametrize("width", [390, 1280])
def test_tabbing_through_the_navigation_leaves_the_page_where_it_is(open_page, site, width):
    page = open_page(site / "report.html", width=width)
    page.evaluate("scrollTo(0, 2000)")
    page.locator("nav a").first.focus()
    for _ in LABELS:
        page.keyboard.press("Tab")
    assert page.evaluate("[document.activeElement.tagName, scrollY]") == ["BUTTON", 2000]


@pytest.mark.parametrize("file", FILES)
def test_a_charts_text_alternative_says_what_it_shows(site, file):
    labels = re.findall(r'<svg role="img" aria-label="([^"]*)"', (site / file).read_text())
    assert min(len(label.split()) for label in labels) >= 8


@pytest.mark.parametrize("paper", PAPERS)
@pytest.mark.parametrize("file", FILES)
def test_in_print_all_fits_the_paper_and_labels_keep_their_place(open_page, site, file, paper):
    page = printed(open_page, site / file, paper)
    assert not page.locator("nav").is_visible()
    assert page.eval_on_selector_all("table", "all => all.every(each => each.checkVisibility())")
    breaks = "all => all.map(label => getComputedStyle(label).breakAfter)"
    assert set(page.eval_on_selector_all("h2, summary, p:has(+ .scroll)", breaks)) == {"avoid"}


def test_the_cost_charts_text_can_be_read_on_a_phone(open_page, site):
    chart = open_page(site / "report.html", width=390).get_by_role("img", name="Bar chart")
    size = "text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a"
    assert min(text.evaluate(size) for text in chart.locator("text").all()) >= 12


def test_a_run_on_a_gpu_is_told_from_its_neighbours(saved_benchmark, tmp_path):
    write(saved_benchmark, tmp_path / "bench")
    write(replace(saved_benchmark, device="cuda"), tmp_path / "bench-cuda")
    text = written(tmp_path / "bench-cuda").markdown
    assert "[Benchmark](../bench/report.md) ·\n**Benchmark (GPU)**" in text


def test_pages_link_only_to_pages_that_exist(cli, study):
    def links():
        cli("compare", ROOT / "docs/houses.csv")
        return re.findall(r'href="([^#"]+)"', written(Path("results/local/houses")).html)

    assert links() == []
    shutil.copytree(study.folder, "results", dirs_exist_ok=True)
    assert links() == [f"../../{page.name}.html" for page in STUDY]
