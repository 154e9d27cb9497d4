"""The benchmark's logic. No test here asserts a speed."""

import os
import pickle
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from study.bench import driver, fits, plans, race, schedule, standings, worker
from study.bench.contestant import Contestant
from study.bench.entries import Entry
from study.check import frameworks
from study.fit import ways
from study.fit.implementation import Implementation
from study.host.child import Child
from study.report import costs
from study.report.document import compose
from study.report.pages import BENCHMARK
from study.results.cost import Finish, FitData, Kind, Layout, Seconds, Timing, Way
from study.results.run import Machine, Results
from tests.conftest import flat

ONE_SHAPE = plans.Plan(((40, 3),), rounds=1, seconds=0.001)
TINY = replace(
    ONE_SHAPE, races=((40, 3),), fits=(((40, 9), FitData.ONE_HOT),), networks=(("network", 1),)
)


class InThisProcess:
    """Stands in for a `Child`, so that the frameworks need not be imported again in each."""

    def __init__(self, holds, environment):
        self.held = holds()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if isinstance(self.held, worker.Worker):
            self.held.settings.close()

    def call(self, method, *arguments):
        method, arguments = sent((method, arguments))
        return sent(method(self.held, *arguments))

    def start(self, function, *arguments):
        function, arguments = sent((function, arguments))
        return lambda: sent(function(*arguments))


def sent(value):
    """As it would arrive in another process."""
    return pickle.loads(pickle.dumps(value))


def timing(label, kind, median, spread=0.0, first_call=0.0, layout=Layout.ROWS):
    call = Seconds(median, median - spread, median + spread)
    return Timing(
        label, label.split()[0], Kind(kind), (5, 3), layout, first_call=first_call, call=call
    )


def test_the_brief_benchmark_times_everything(study):
    found = study.results["cost"]
    assert {t["status"] for t in found["timings"]} == {"timed"}
    assert {t["kind"] for t in found["timings"]} == {
        "hand",
        "autodiff",
        "forward",
        "tuned",
        "prepared",
        "floor",
    }
    assert all(
        0 < t["call"]["low"] <= t["call"]["median"] <= t["call"]["high"] for t in found["timings"]
    )


def test_each_implementation_is_timed_in_both_layouts_and_shows_its_code(study):
    found = study.results["cost"]
    seen = {(t["implementation"], t["layout"]) for t in found["timings"]}
    assert seen == {(name, layout) for name, _ in seen for layout in Layout}
    shown = {best["label"] for each in found["standings"] for best in each["best_of_each"]}
    for way in found["ways"]:
        assert way["code"] in study.markdown or way["label"] not in shown or way["kind"] == "floor"
    assert "loss = ((w @ XT - y) ** 2).mean() / 2\njax.jit(jax.grad(loss))" in study.markdown


def test_a_race_and_a_fit_reach_the_report(monkeypatch):
    monkeypatch.setattr(
        driver, "teams", lambda _: [[ways.BY_HAND, ways.GRAM_FORM], [ways.STUDIED[1]]]
    )
    monkeypatch.setattr(driver, "Child", InThisProcess)
    monkeypatch.setattr(fits, "DIRECT", {"exact": fits.DIRECT["exact"]})
    found, failures = driver.measure(TINY, "cpu", None, lambda stage: None)
    (run,) = found.races
    assert failures == []
    assert min(finish.digits for finish in run.finishes) >= 10
    assert any("whole loop compiled" in finish.label for finish in run.finishes)
    assert None not in race.gains(run.finishes)
    machine = Machine("", 2, 1, "", None, {})
    text = compose(BENCHMARK, Results("gradstudy bench", 0, "cpu", machine, cost=found)).markdown
    assert "### At 40" in text
    assert "scikit-learn" in text
    assert [(fit.shape, fit.data) for fit in found.fits] == list(TINY.fits)
    assert "| one-hot |" in text
    assert "| network | 25 |" in text.partition("## The checker against gradcheck")[2]


def test_a_contestant_that_crashes_fails_the_benchmark(cli, monkeypatch):
    broken = Implementation("Broken", "implementations.absent")
    monkeypatch.setattr(driver, "teams", lambda _: [[ways.BY_HAND], [broken]])
    monkeypatch.setitem(plans.FULL, "cpu", ONE_SHAPE)
    result = cli("bench")
    assert result.exit_code == 1
    assert "Broken crashed at 40 × 3" in flat(result.output)


def test_the_record_says_where_few_rows_were_checked(monkeypatch):
    monkeypatch.setattr(worker, "DENSE_CHECK_WORK", 1000)
    here, rows = worker.Worker(), []
    entry = here.load(ways.BY_HAND, "cpu")[1][-1]
    for shape in (50, 2), (50, 9):
        here.forget()
        rows.append(here.start(entry, shape))
    assert [row.rows_checked for row in rows] == [50, 8]
    assert "At 50 × 9 the" in flat(costs.partly_checked(SimpleNamespace(timings=rows)))


@pytest.mark.parametrize("layout", Layout)
def test_jax_takes_the_data_without_a_copy(layout):
    X = np.arange(1.0, 3002)[1:].reshape(-1, 3)
    laid = worker.laid_out(X, layout)
    assert np.array_equal(laid, X)
    stored = laid if layout is Layout.ROWS else laid.T
    assert frameworks.jax().array(stored, "cpu").unsafe_buffer_pointer() == laid.ctypes.data


def test_the_headline_has_each_side_in_its_best_layout():
    rows = [timing("J", "autodiff", 8), timing("J", "autodiff", 3, layout=Layout.COLUMNS)]
    rows += [timing("F", "tuned", 1), timing("F", "tuned", 2, layout=Layout.COLUMNS)]
    found = [standings.standing(rows, layout) for layout in (None, *Layout)]
    assert [each.tuned_beats_autodiff for each in found] == [3, 8, 1.5]


def test_entrants_are_chosen_by_total_time():
    rows = [timing("T eager", "autodiff", 3), timing("T compiled", "autodiff", 1, first_call=100)]
    chosen = [standings.quickest_over(rows, calls) for calls in (10, 1000)]
    assert chosen == [rows[:1], rows[1:]]


def test_the_gram_forms_gain_is_not_credited_to_the_derivation():
    ran = [(Kind.TUNED, False, 100), (Kind.AUTODIFF, True, 300), (Kind.DIRECT, False, 0.5)]
    ran += [(Kind.PREPARED, False, 1), (Kind.PREPARED, True, 2)]
    assert race.gains([Finish("", *each, 12) for each in ran]) == [3, 2, 100, 150]


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        ("return X.T @ (X @ w - y)", "wrong", "what rounding can explain"),
        ("import os; os.kill(os.getpid(), 9)", "crashed", "memory"),
        ("raise MemoryError", "crashed", "out of memory"),
    ],
)
def test_trouble_is_a_row_and_the_next_shape_still_runs(tmp_path, body, status, reason):
    source = f"def gradient(w, X, y):\n    if len(y) == 5:\n        {body}\n"
    source += "    return X.T @ (X @ w - y) / len(y)\n"
    (tmp_path / "odd.py").write_text(source)
    contestant = Contestant(
        [Implementation("Odd", "odd", loss=None)],
        "cpu",
        partial(Child, environment={"PYTHONPATH": f"{tmp_path}{os.pathsep}."}),
    )
    entries = [(contestant, variant) for variant in contestant.entries[:1]]
    (bad,), (good,) = (schedule.time_shape(entries, shape, TINY) for shape in [(5, 3), (6, 3)])
    assert (bad.status, bad.call, good.status) == (status, None, "timed")
    assert reason in bad.reason


def test_without_a_compiler_the_row_says_so(monkeypatch):
    monkeypatch.setenv("PATH", "")
    way = Way("PyTorch compile", "PyTorch", Kind.AUTODIFF, True, "", "")
    row = schedule._start(None, Entry(way, Layout.ROWS, needs_compiler=True), (5, 3), TINY)
    assert (row.status, "compiler" in row.reason) == ("skipped", True)


def test_differences_inside_the_noise_are_ties():
    rows = [
        timing("a", "autodiff", 10, 2),
        timing("b", "autodiff", 13, 2),
        timing("c", "autodiff", 20, 2),
    ]
    found = standings.standing(
        [*rows, timing("f", "tuned", 4), timing("r", "floor", 2), timing("g", "prepared", 1)]
    )
    assert (found.fastest, found.fastest_autodiff) == (["f"], ["a", "b"])
    assert (found.tuned_beats_autodiff, found.tuned_in_reads) == (2.5, 2)


def test_a_wide_spread_does_not_make_a_tie_of_twice_the_time():
    assert not standings.tied(timing("a", "autodiff", 10, 9), timing("b", "autodiff", 20, 2))


def test_the_models_times_tie_by_the_same_rule():
    calls = {"slow": Seconds(20, 10, 22), "near": Seconds(13, 11, 15), "quick": Seconds(10, 8, 12)}
    assert standings.quickest(calls) == ["quick", "near"]


def test_break_even():
    rows = [
        timing("T plain", "autodiff", 3, first_call=3),
        timing("T compiled", "autodiff", 1, first_call=103),
        timing("T slow", "autodiff", 9),
    ]
    assert [(row.label, row.calls) for row in standings.break_even(rows)] == [
        ("T compiled", 51),
        ("T slow", None),
    ]


def test_compiling_one_entry_leaves_the_others_compiled(monkeypatch):
    built = []

    def backend(graph, _):
        built.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    (variant,) = (each for each in frameworks.torch().variants if each.needs_compiler)
    losses = []
    for _ in range(10):  # past the number of programs that PyTorch keeps for one function
        losses.append(variant.make(torch.sum)[0])
        for loss in losses:
            loss(torch.ones(2))
    assert len(built) == 10
