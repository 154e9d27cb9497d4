"""The guide's entries, from planted findings, and its search, in a browser."""

from dataclasses import replace

import pytest

from study.report import charts
from study.report.guide import layers, operations, tails
from study.results.saved import read
from tests.conftest import drawn
from tests.planted_survey import planted_survey


@pytest.fixture(scope="module")
def entries():
    return {entry.name: entry for entry in operations.entries(planted_survey())}


def advice(entry):
    return [snippet.code for note in entry.notes for snippet in note.snippets]


def test_each_name_that_ran_has_one_entry_with_both_calls(entries):
    assert list(entries) == [
        "alike",
        "kinked",
        "planted",
        "shifted",
        "sound",
        "twice",
        "unexplained",
    ]
    assert [call.code for call in entries["sound"].calls] == ["jnp.sin(x)", "torch.sin(x)"]


def test_only_those_that_agree_have_no_tag(entries):
    assert [name for name, entry in entries.items() if not entry.tags] == ["alike", "sound"]


def test_only_code_that_the_run_confirmed_is_shown(entries):
    assert {name: advice(entry) for name, entry in entries.items() if advice(entry)} == {
        "kinked": ["jnp.where(x <= 0, -x, x)"],
        "planted": ["x.exp()"],
        "twice": ["x * 5"],
    }


def test_layers_that_were_left_out_are_named(study, tmp_path):
    results = read(study.folder / "results.json")
    results.layers = replace(results.layers, flax=None, left_out={"odd layer": "it is absent"})
    assert "odd layer" in drawn(results, tmp_path).pages["guide"]


def test_a_line_for_a_layer_is_shown_only_if_confirmed(study):
    found = read(study.folder / "results.json").layers
    layer = next(each for each in found.compared if len(each.lines) == 2)
    layer.lines[0] = replace(layer.lines[0], confirmed=False)
    (entry,) = layers.entries(replace(found, compared=[layer], initial_scales=[]))
    assert advice(entry) == [layer.lines[1].code]


def test_the_chart_has_those_that_lose_digits():
    found = planted_survey()
    svg = charts.draw("tails", tails.size(found), lambda axes: tails.picture(axes, found))
    assert ">planted<" in svg
    assert ">sound<" not in svg


@pytest.fixture
def guide(browser, study):
    page, errors = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("pageerror", errors.append)
    page.goto((study.folder / "guide.html").as_uri())
    yield page
    page.close()
    assert errors == []


def shown(page, which=".entry"):
    return page.locator(f"{which}:visible > summary b").all_text_contents()


def test_search_finds_an_entry_by_what_a_porter_has_in_hand(guide):
    everything = shown(guide)
    for query, name in {
        "Leaky ReLU": "leaky_relu",
        "torch.nn.functional.mse_loss(output, target)": "squared error",
        "nn.BCEWithLogitsLoss": "binary cross-entropy",
        "relu": "relu",
        "nn.LayerNorm(768)": "layer norm",
        "MaxPool3d": "max pooling",
        "optax.adamw": "AdamW",
        "quantized_hardswish": "hardswish",
    }.items():
        guide.fill("[type=search]", query)
        assert name in shown(guide, ".entry[open]"), query
        assert len(shown(guide)) <= 3, query
    guide.fill("[type=search]", "<b>nothing")
    assert shown(guide) == []
    assert guide.locator("section:visible").count() == 0
    guide.fill("[type=search]", "")
    assert (shown(guide), shown(guide, ".entry[open]")) == (everything, [])


def test_those_that_agree_can_be_hidden(guide):
    guide.check("[type=checkbox]")
    assert "gelu" in shown(guide)
    assert "exp" not in shown(guide)


def test_a_link_reaches_an_entry_that_a_search_has_hidden(guide):
    guide.fill("[type=search]", "gelu")
    guide.evaluate("location.hash = 'abs'")
    guide.locator("#abs").wait_for()
    assert shown(guide, ".entry[open]") == ["abs"]


def test_no_entry_is_wider_than_a_phone_and_each_has_its_own_address(guide):
    guide.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
    assert guide.evaluate("document.documentElement.scrollWidth") == 390
    ids = guide.eval_on_selector_all(".entry > div, h2", "all => all.map(each => each.id)")
    assert len(set(ids)) == len(ids)


def test_the_guide_needs_no_script(browser, study):
    page = browser.new_page(java_script_enabled=False)
    page.goto((study.folder / "guide.html").as_uri())
    assert not page.is_visible("#search")
    page.click("summary:has(b:text-is('abs'))")
    assert "torch.abs(x)" in page.inner_text("#abs")
    page.close()
