"""The benchmark's logic. No test here asserts a speed."""

import os
from functools import partial

import pytest

from study.bench import driver, fits, plans, schedule, standings
from study.bench.contestant import Contestant
from study.bench.worker import Entry
from study.frameworks.implementation import Implementation
from study.host.child import Child
from study.models.least_squares import ways
from study.report.document import compose
from study.results import Kind, Machine, Results, Seconds, Timing

TINY = plans.Plan(
    shapes=((40, 3),), widths=(), races=((40, 3),), fits=((40, 3),), rounds=1, seconds=0.001
)


def timing(label, kind, median, spread=0.0, first_call=0.0):
    call = Seconds(median, median - spread, median + spread)
    return Timing(label, label.split()[0], Kind(kind), (5, 3), first_call=first_call, call=call)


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


def test_a_race_and_a_fit_reach_the_report(monkeypatch):
    monkeypatch.setattr(ways, "STUDIED", ways.STUDIED[:2])
    monkeypatch.setattr(fits, "DIRECT", {"exact": fits.DIRECT["exact"]})
    found, _ = driver.measure(TINY, "cpu", None, lambda stage: None)
    (race,) = found.races
    assert min(finish.digits for finish in race.finishes) >= 10
    assert any("whole loop compiled" in finish.label for finish in race.finishes)
    machine = Machine("", 2, 1, "", None, {})
    text = compose(Results("gradstudy bench", 0, "cpu", machine, cost=found)).markdown
    assert "To the closed form at 40" in text
    assert "scikit-learn" in text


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
        Implementation("Odd", "odd", loss=None),
        "cpu",
        partial(Child, environment={"PYTHONPATH": f"{tmp_path}{os.pathsep}."}),
    )
    entries = [(contestant, variant) for variant in contestant.entries]
    (bad,), (good,) = (schedule.time_shape(entries, shape, TINY) for shape in [(5, 3), (6, 3)])
    assert (bad.status, bad.call, good.status) == (status, None, "timed")
    assert reason in bad.reason


def test_without_a_compiler_the_row_says_so(monkeypatch):
    monkeypatch.setenv("PATH", "")
    variant = Entry("PyTorch compile", "PyTorch", Kind.AUTODIFF, needs_compiler=True)
    (row,) = schedule.time_shape([(None, variant)], (5, 3), TINY)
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
