"""The guide's entries, from planted findings, and its search, in a browser."""

from dataclasses import replace

import pytest

from study.report import charts
from study.report.guide import layers, operations, tails
from study.results.float32 import Condition, Float32Trial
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


FIRST = {
    "Leaky ReLU": "leaky_relu",
    "torch.nn.functional.mse_loss(output, target)": "squared error",
    "nn.BCEWithLogitsLoss": "binary cross-entropy",
    "relu": "relu",
    "nn.LayerNorm(768, eps=1e-5)": "layer norm",
    "layernorm": "layer norm",
    "MaxPool3d": "max pooling",
    "optax.adamw": "AdamW",
    "torch.optim.Adam(params, amsgrad=True)": "AMSGrad",
    "quantized_hardswish": "hardswish",
    "softmx": "softmax",
    "batch norm momentum": "batch norm's running mean",
    "convolution padding": "convolution",
    "weight decay": "AdamW",
    "ignore_index": "cross-entropy",
}


def test_search_opens_the_named_entry_and_puts_it_first(guide):
    everything = shown(guide)
    for query, name in FIRST.items():
        guide.fill("[type=search]", query)
        assert shown(guide)[:1] == shown(guide, ".entry[open]") == [name], query
        assert len(shown(guide)) <= 5, query
    guide.fill("[type=search]", "epsilon")
    assert {"layer norm", "RMSprop"} <= set(shown(guide))
    guide.fill("[type=search]", "<b>nothing")
    assert shown(guide) == []
    assert guide.locator("section:visible").count() == 0
    guide.fill("[type=search]", "")
    assert (shown(guide), shown(guide, ".entry[open]")) == (everything, [])


def test_a_search_is_in_the_address_so_back_and_a_link_work(guide):
    everything, box = shown(guide), guide.locator("[type=search]")
    for query in "gelu", "weight decay":
        box.select_text()
        box.press_sequentially(query)
        box.press("Enter")
    link = guide.url
    guide.go_back()
    assert (box.input_value(), shown(guide)[0]) == ("gelu", "gelu")
    guide.go_back()
    assert (box.input_value(), shown(guide)) == ("", everything)
    guide.goto(link)
    assert (box.input_value(), shown(guide)[0]) == ("weight decay", "AdamW")


def test_the_search_library_is_in_the_page_with_its_licence(browser, study):
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (study.folder / "guide.html").as_uri())
    assert requests == [address]
    assert "Permission is hereby granted" in page.content()
    page.close()


def test_a_layer_is_the_same_only_as_far_as_its_trials_go(study):
    found = read(study.folder / "results.json").layers
    linear = next(each for each in found.compared if each.name == "linear")

    def entry(*trials):
        only = replace(found, compared=[replace(linear, trials=trials)], initial_scales=[])
        (entry,) = layers.entries(only)
        return entry.tags, " ".join(note.text for note in entry.notes)

    agrees = Float32Trial(Condition.MASK, True, 0)
    tags, text = entry(agrees)
    assert (tags, "**The same.**" in text, "agree on masked inputs" in text) == ({}, True, True)
    tags, text = entry(agrees, Float32Trial(Condition.OFFSET, False, 0.22, ["JAX"]))
    assert ([*tags], "**The same.**" in text) == (["different in float32"], False)
    assert "large offset, they differ by 22%, as JAX loses digits" in text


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
