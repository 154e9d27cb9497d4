"""The slider for the learning rate, in Chromium where there is one."""

import json
import math
import re

import numpy as np
import pytest

from study.experiments import rates
from study.fit.ways import STUDIED
from study.text import number


@pytest.fixture
def page(open_page, study):
    return open_page(study.folder / "report.html")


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
    said, path = page.locator("output"), page.locator(".bowl:visible .live path").first
    assert said.inner_text().startswith("Diverges. This is 144 times the limit")
    page.get_by_role("radio", name="raw").focus()
    page.keyboard.press("ArrowRight")
    assert "centred data" in page.locator(".bowl:visible").text_content()
    assert said.inner_text().startswith("Too slow.")
    before = path.get_attribute("d")
    page.keyboard.press("Tab")
    for _ in range(rates.RATES.index(0.3) - rates.RATES.index(0.01)):
        page.keyboard.press("ArrowRight")
    assert re.match("Converges.*overshoots", said.inner_text())
    assert path.get_attribute("d") != before
    # The path ends on the star that Matplotlib drew.
    end = page.locator(".bowl:visible circle").last.bounding_box()
    star = page.locator(".bowl:visible .goal use").bounding_box()
    assert 0 < end["x"] - star["x"] < star["width"]
    assert 0 < end["y"] - star["y"] < star["height"]


def choose(page, scaling, rate):
    page.get_by_role("radio", name=scaling).check()
    page.get_by_role("slider").fill(str(rates.RATES.index(rate)))


@pytest.mark.parametrize(("scaling", "rate"), [("raw", 0.01), ("raw", 3), ("standardised", 2.2)])
def test_what_is_drawn_of_a_blow_up_lies_on_its_true_steps(page, scaling, rate):
    choose(page, scaling, rate)
    bowl = page.evaluate(f"study.bowls[{list(rates.SHOWN).index(scaling)}]")
    (left, right), (bottom, top) = bowl["windows"][0]
    live = page.locator(".bowl:visible .live").first
    size = [float(live.get_attribute(side)) for side in ("width", "height")]
    path = rates.walk(STUDIED[0].load(), rates.landscapes()[scaling], rate).path[:4]
    true = (np.array(path) - (left, top)) / (right - left, bottom - top) * size
    outline = live.locator("path").get_attribute("d")
    drawn = np.array(re.findall(r"[^ML, ]+", outline), float).reshape(-1, 2, 2)
    assert len(drawn) >= 2
    assert (np.abs(drawn / size - 0.5) < 0.501).all()
    for ends, start, (across, down) in zip(drawn, true, np.diff(true, axis=0), strict=False):
        assert np.abs((ends - start) @ (down, -across)).max() / math.hypot(across, down) < 0.01


@pytest.mark.parametrize("scaling", rates.SHOWN)
def test_the_limit_is_marked_where_runs_begin_to_diverge(page, scaling):
    limit = rates.landscapes()[scaling].curvature.rate_limit
    choose(page, scaling, 0.01)
    mark = page.locator(".limit")
    assert mark.inner_text() == f"limit: {number(limit)}"
    mark.scroll_into_view_if_needed()
    track = page.get_by_role("slider").bounding_box()
    offset = mark.evaluate("mark => parseFloat(getComputedStyle(mark, '::before').left)")
    for side, diverges in (-4, False), (4, True):
        page.mouse.click(mark.bounding_box()["x"] + offset + side, track["y"] + track["height"] / 2)
        said = page.locator("output").inner_text()
        assert (said.startswith("Diverges"), "To cure it" in said) == (diverges, diverges)


def test_print_has_fixed_rates_in_place_of_the_slider(page):
    page.emulate_media(media="print")
    assert page.locator(".bowl:visible").count() == 3
    assert page.locator("form:visible, .live:visible").count() == 0
    assert page.get_by_text("0.3: overshoots, converged").is_visible()
