"""The optimisers' page says what the record says, whatever that is."""

from dataclasses import replace

import pytest

from study.report.document import compose
from study.report.pages import STUDY
from study.results.optimisers import Fate, StepMatch
from study.results.saved import read

(PAGE,) = [page for page in STUDY if page.name == "optimisers"]


@pytest.fixture
def results(study):
    return read(study.folder / "results.json")


def test_the_code_on_the_page_is_the_code_that_ran(study, results):
    sides = [
        side
        for pair in results.optimisers.namesakes
        for side in (pair.torch, pair.optax)
        if pair.comparison.match is not StepMatch.SAME
    ]
    ran = [side.call for side in sides] + [side.line.code for side in sides if side.line]
    ran += [source for rule in results.optimisers.matched for source in rule.sources.values()]
    assert [code for code in ran if code not in study.pages["optimisers"]] == []


def test_a_failed_run_with_nothing_to_compare_still_has_its_page(results):
    found, nan = results.optimisers, float("nan")
    broken = replace(found.matched[0], sources={}, faults={"Optax": "its <fault>"}, gap=nan)
    matched, left_out = [broken, *found.matched[1:]], {"Adam": "its <error>"}
    results.optimisers = replace(found, matched=matched, namesakes=[], left_out=left_out)
    document = compose(PAGE, results)
    assert r"its \<fault\>" in document.markdown
    assert r"its \<error\>" in document.markdown
    assert document.figures == {}


def test_every_fate_has_a_place_on_the_page(results):
    pair = results.optimisers.namesakes[0]
    end = next(p.torch.destination for p in results.optimisers.namesakes if p.name == "AdamW")
    pairs = []
    for fate in Fate:
        side = replace(pair.torch, destination=replace(end, fate=fate))
        pairs.append(replace(pair, name=f"Rule that {fate}", torch=side, optax=side))
    results.optimisers = replace(results.optimisers, namesakes=pairs)
    text = compose(PAGE, results).markdown
    assert [pair.name for pair in pairs if f"{pair.name} in " not in text] == []
