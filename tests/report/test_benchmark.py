"""The benchmark's page, drawn from saved results."""

from dataclasses import replace

import pytest

from study.report import costs
from study.report.document import compose
from study.report.pages import BENCHMARK
from study.report.words import duration, megabytes
from study.results.cost import Layout, PortBaseline, PortTiming

LARGE = (1_000_000, 32)


@pytest.fixture
def cost(saved_benchmark):
    return saved_benchmark.cost


def rows(table):
    """The other cells of each row, by its first."""
    lines = [line.strip("| ").split(" | ") for line in table.splitlines() if "|" in line]
    return {" ".join(first.split()): rest for first, *rest in lines}


def test_a_tie_in_one_layout_does_not_hide_a_lead_in_the_other(saved_benchmark, cost):
    tables = [costs.frameworks(cost, layout) for layout in Layout]
    assert [rows(table)["1,000,000 × 32"][-1] for table in tables] == ["JAX, 2.3×", "tie"]
    text = compose(BENCHMARK, saved_benchmark).markdown
    assert all(table in text for table in tables)
    assert all(way.code in text for way in cost.ways if way.kind != "floor")


def test_first_call_and_memory_are_row_major_unless_the_row_says_otherwise(cost):
    shown = rows(costs.variants(cost, LARGE, cost.ways))
    timed = {(t.label, t.layout): t for t in cost.timings if t.shape == LARGE}
    for label, remark, layout in [
        ("PyTorch func.grad", "", Layout.ROWS),  # though it is quicker in the other
        ("JAX jit(grad) on Xᵀ", " (all column-major)", Layout.COLUMNS),
    ]:
        timing = timed[label, layout]
        assert shown[label + remark][2:] == [
            duration(timing.first_call),
            megabytes(timing.peak_bytes),
        ]


def test_a_few_shapes_are_named_and_layouts_that_agree_share_a_sentence(cost):
    def said(size):
        few = [each for each in cost.standings_by_layout if each.shape == size]
        return costs.which_framework(replace(cost, standings_by_layout=few))

    assert said(LARGE).count("1,000,000") == 2
    assert said((5000, 5000)).count("JAX and PyTorch tie") == 1


def test_the_narrow_tables_of_break_even_have_every_shape(cost):
    tables = costs.break_even(cost).split("\n\n")
    assert sum(len(rows(table)["calls to catch up"]) for table in tables) == len(cost.standings)


def test_the_opening_says_where_plain_jax_is_the_slower(cost):
    (standing,) = (each for each in costs.in_layout(cost, Layout.ROWS) if each.shape == LARGE)
    rival = next(best for best in standing.best_of_each if best.implementation == "PyTorch")
    timings = [
        replace(each, call=replace(each.call, median=rival.seconds * by))
        for label, by in (("JAX jit(grad)", 1.05), ("JAX grad", 3))
        for each in cost.timings
        if (each.label, each.shape) == (label, LARGE)
    ]
    said = costs.plain_spellings(replace(cost, timings=timings))
    assert "jit(grad) loses to PyTorch's quickest at 0 of 1 sizes" in said
    assert "and grad at 1 of 1 sizes (3.0 times as slow)" in said


def test_a_port_is_timed_beside_its_baseline_and_named_in_the_opening(saved_benchmark, cost):
    timed = replace(
        cost,
        ports=[PortTiming(2, 1000, 32, False, 13.0, None)],
        port_baselines=[PortBaseline(False, 1.5, None, 2e-6, False)],
    )
    text = compose(BENCHMARK, replace(saved_benchmark, cost=timed)).markdown
    opening, _, rest = " ".join(text.split()).partition("## ")
    assert "13 s, against 1.5 s to run both" in opening
    assert "| allclose | not close, at a gap of 2e-6 | 1.5 s |" in rest
