"""The report as a reader meets it, in Chromium where there is one."""

import inspect
import json
import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from markupsafe import escape
from scipy.stats import linregress

from implementations import with_jax
from study.experiments import rates
from study.fit.ways import STUDIED
from study.report import fit
from study.report.markdown import marked, table
from study.report.pages import STUDY
from tests.conftest import ROOT, flat, written

NAMES = ["<b>x</b>", "a|b", "[red]", "$x$", "身長", "*a*_b_`c`\\", "<script>alert(1)</script>"]


def test_the_code_shown_is_the_code_that_ran(study):
    assert inspect.getsource(with_jax.gradient) in study.markdown


def test_the_markdown_finds_its_figures(study):
    text = "".join(study.pages.values())
    figures = re.findall(r"\]\((\S+\.svg)\)", text)
    assert len(figures) > 5
    assert text.count("<figcaption>") == len(figures)
    assert {study.folder / name for name in figures} == set(study.folder.rglob("*.svg"))


def test_differing_digits_are_marked():
    assert marked(1.25, 1.25) == "1.2500000000000000"
    assert marked(1250.0, 1256.25) == "125<b>0.0000000000000</b>"
    assert marked(2.0**-20, 2.0**-20) == "9.5367431640625000e-7"
    assert marked(12.5, 125.0).startswith("<b>1")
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
    targets = page.eval_on_selector_all("ol a", "links => links.map(link => link.hash.slice(1))")
    assert targets == page.eval_on_selector_all("h2", "titles => titles.map(title => title.id)")

    ink = page.evaluate("getComputedStyle(document.body).color")
    assert page.eval_on_selector("svg text", "text => getComputedStyle(text).fill") == ink
    assert (int(re.findall(r"\d+", ink)[0]) > 128) == (scheme == "dark")

    assert not page.eval_on_selector("details table", "table => table.checkVisibility()")
    page.emulate_media(media="print")
    assert page.eval_on_selector("details table", "table => table.checkVisibility()")


def test_the_study_has_one_style_of_number(study):
    prose = re.sub(r"```.*?```|<!--.*?-->", "", study.markdown, flags=re.S)
    assert re.findall(r"\S*\de(?:\+|-0)\d\S*", prose) == []


@pytest.fixture
def page(browser, study):
    page = browser.new_page()
    page.goto((study.folder / "report.html").as_uri())
    yield page
    page.close()


def test_the_slider_descends_as_python_does(page):
    script = "study.bowls.map(bowl => study.rates.map(rate => descend(bowl, study, rate)))"
    drawn = json.loads(page.evaluate(f"JSON.stringify({script})"))
    method, endings = STUDIED[0].load(), set()
    for landscape, runs in zip(rates.landscapes().values(), drawn, strict=True):
        for rate, run in zip(rates.RATES, runs, strict=True):
            walk = rates.walk(method, landscape, rate)
            endings.add(walk.status)
            assert run["status"] == walk.status
            for step, point, distance in zip(walk.steps, walk.path, walk.distances, strict=True):
                if distance < 1e200:
                    assert math.dist(run["path"][step], point) <= 1e-9 * max(math.hypot(*point), 1)
                    assert math.isclose(run["distances"][step], distance, abs_tol=1e-12)
    assert len(endings) == 3


def test_the_slider_works_by_keyboard(page):
    said, path = page.locator("output"), page.locator(".bowl:visible .live polyline").first
    assert said.inner_text().startswith("Diverges. This is 144 times the limit")
    page.get_by_role("radio", name="raw").focus()
    page.keyboard.press("ArrowRight")
    assert "centred data" in page.locator(".bowl:visible").text_content()
    assert said.inner_text().startswith("Too slow.")
    before = path.get_attribute("points")
    page.keyboard.press("Tab")
    for _ in range(rates.RATES.index(0.3) - rates.RATES.index(0.01)):
        page.keyboard.press("ArrowRight")
    assert re.match("Converges.*overshoots", said.inner_text())
    assert path.get_attribute("points") != before
    # The path ends on the star that Matplotlib drew.
    end = page.locator(".bowl:visible circle").last.bounding_box()
    star = page.locator(".bowl:visible .goal use").bounding_box()
    assert 0 < end["x"] - star["x"] < star["width"]
    assert 0 < end["y"] - star["y"] < star["height"]


def test_print_has_fixed_rates_in_place_of_the_slider(page):
    page.emulate_media(media="print")
    assert page.locator(".bowl:visible").count() == 3
    assert page.locator("form:visible, .live:visible").count() == 0
    assert page.get_by_text("0.3: overshoots, converged").is_visible()


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        (" / len(y)", "", "No: mine.py fell short"),
        ("X.T @ (X @ w - y)", "X[:100].T @ (X @ w - y)[:100]", "That doesn't clear mine.py"),
    ],
)
def test_every_section_agrees_with_a_failure(cli, right, wrong, said):
    Path("mine.py").write_text((ROOT / "docs/my_gradient.py").read_text().replace(right, wrong))
    result = cli("compare", ROOT / "docs/houses.csv", "--with", "mine.py", "--out", "out")
    text = written(Path("out")).markdown
    assert result.exit_code == 1
    assert text.index("This run failed") < text.index("What is wrong with") < text.index("area")
    (tally,) = re.findall(r"The gradient of mine.py fails ([1-9]\d* of \d+) checks", text)
    assert f"| mine.py | **FAIL** | **{tally}** | 0 of " in text
    assert said in text
    chart = Path("out/report_figures/opening.svg").read_text()
    assert ">mine.py (failed)<" in chart
    assert re.findall(r">1e-1\d<", chart)
    assert not re.findall(r">1e\d+<", chart)


def fitted(cli, *columns):
    header = ",".join([*"abc"[: len(columns) - 1], "y"])
    np.savetxt("t.csv", np.column_stack(columns), delimiter=",", header=header, comments="")
    output = flat(cli("compare", "t.csv", "--out", "out").stdout)
    return output, written(Path("out")).results["datasets"][0]


def test_a_table_leads_with_its_fit(cli):
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    output, dataset = fitted(cli, x, y := 3 * x + noise / 2)
    line = linregress(x, y)
    assert dataset["standard_errors"] == pytest.approx([line.stderr, line.intercept_stderr])
    assert output.startswith("This fit cuts the error")
    assert f"misses y by {dataset['validation']['mse'] ** 0.5:.3g} " in output
    assert f" a {line.slope:.4g} {line.stderr:.2g} intercept " in output
    assert output.count("could be 0") == 1
    assert "a few rows" not in output


def test_a_table_says_what_its_figures_are_of(cli):
    values = np.random.default_rng(0).normal(size=(20, 8))
    np.savetxt("wide.csv", values, delimiter=",")
    assert cli("compare", "wide.csv", "--no-intercept", "--rate", 99, "--out", "o").exit_code == 0
    assert ", against always guessing 0." in (page := written(Path("o")).markdown)
    assert "the first 6 of 7 coefficients" in page
    assert fit.r2(-3e-17) == "0"
    assert "--:" in table(["", "w"], [["diverged", "-∞"]])


def test_a_useless_or_fragile_fit_says_so(cli):
    a, b, c, y = np.random.default_rng(1).normal(size=(4, 400))
    assert re.match("This fit is of (no|little) use", fitted(cli, a, b, c, y)[0])
    assert "rests on a few rows, and" in fitted(cli, a[:20], (a + y / 9)[:20])[0]
    y[::20] *= 10.0 ** np.linspace(1, 8, 20)
    assert "Look for outliers" in fitted(cli, a, y)[0]


def test_pages_link_only_to_pages_that_exist(cli, study):
    def links():
        cli("compare", ROOT / "docs/houses.csv")
        return re.findall(r'href="([^#"]+)"', written(Path("results/local/houses")).html)

    assert links() == []
    shutil.copytree(study.folder, "results", dirs_exist_ok=True)
    assert links() == [f"../../{page.name}.html" for page in STUDY]
