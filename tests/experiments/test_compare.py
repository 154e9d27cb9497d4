"""The study from end to end."""

import os
import re
import signal
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from study import compare
from study.experiments import solvers
from study.experiments.models import others
from study.fit import builtin
from study.fit.direct import SOLVERS
from study.fit.ways import STUDIED
from study.report import files
from study.text import number
from tests.conftest import ROOT, drawn, flat, written

TABLE = (
    "x,note,zero,y\n"
    + "".join(f"{100 * k},a,0,{2 * k + 1 + k % 2 / 8}\n" for k in range(1, 21))
    + "5,b,0,\n"
)


def runs(study, name):
    return next(d for d in study.results["datasets"] if d["name"] == name)["convergence"]["runs"]


def on_table(cli, *arguments, text=TABLE):
    Path("t.csv").write_text(text)
    result = cli("compare", "t.csv", "--no-timing", *arguments)
    return result.exit_code, flat(result.output), written(Path("results/local/t"))


def test_the_study_passes(study):
    assert study.results["passed"]
    assert study.results["version"] == 1
    first = study.results["datasets"][0]
    assert (first["rows"], first["columns"]) == (5, ["height", "waist", "intercept"])
    assert first["closed_form"][-1] == -143.53669764596378
    assert "Least-squares gradient, 4 ways pass" in study.terminal


@pytest.mark.parametrize(
    ("name", "digits"), [("worked example", 12), ("diabetes", 12), ("polynomial", 8)]
)
def test_digits_reached(study, name, digits):
    assert len(runs(study, name)) == len(STUDIED)
    assert min(run["digits"] for run in runs(study, name)) >= digits


def test_forecasts_come_true(study):
    for dataset in study.results["datasets"]:
        forecast = dataset["convergence"]["forecast"]["steps_to_six_digits"]
        for run in dataset["convergence"]["runs"]:
            assert run["optimiser"] != "descent" or run["six_digits_at"] == forecast


def test_checks_at_the_optimum_never_count(study):
    at_optimum = [
        c
        for c in study.results["checks"]
        if (c["point"], c["quantity"]) == ("the optimum", "gradient")
    ]
    assert {check["status"] for check in at_optimum} == {"inconclusive"}


def test_checks_along_the_descent_are_sharp_in_float64(study):
    along = [c for c in study.results["checks"] if c["point"].startswith("step")]
    assert {check["status"] for check in along if check["dtype"] == "float64"} == {"pass"}


def test_the_textbook_recipes(study):
    centred, dummy = (study.results["worked_example"][key] for key in ("centred", "dummy_column"))
    for run in centred["runs"]:
        assert run["w"] == pytest.approx([0.98353639, 0.99528091], abs=5e-9)
        assert run["status"] == "too slow"
    for run in dummy["runs"]:
        assert run["w"][0] == pytest.approx(8.1146243e126, rel=1e-8)
        assert run["status"] == "diverged"
    assert centred["forecast"]["steps_to_six_digits"] == 20_353
    assert centred["forecast"]["rate_limit"] == pytest.approx(0.0217, rel=3e-3)
    assert dummy["forecast"]["rate_limit"] == pytest.approx(5.7636e-5, rel=1e-5)
    assert dummy["steps_at_best_rate"] == pytest.approx(1.35e9, rel=3e-3)
    assert study.results["worked_example"]["digits_shared"] > 13


def test_the_catalogue_is_fair_to_the_peers(study):
    faults = study.results["faults"]
    assert len(faults["planted"]) >= 15
    assert len(faults["rewritings"]) >= 8
    assert all(fault["caught_by"]["gradstudy"] for fault in faults["planted"])
    assert all(faults["planted"][0]["caught_by"].values())


def plant_one_part_in_a_billion(monkeypatch, module):
    right = import_module(module).gradient
    monkeypatch.setattr(f"{module}.gradient", lambda *args: right(*args) * (1 + 1e-9))


@pytest.mark.parametrize("each", STUDIED, ids=lambda each: each.name)
def test_one_part_in_a_billion_fails_the_run_by_name(cli, monkeypatch, each):
    plant_one_part_in_a_billion(monkeypatch, each.module)
    status, output, report = on_table(cli)
    assert status == 1
    assert not report.results["passed"]
    assert {c["method"] for c in report.results["checks"] if c["status"] == "fail"} == {each.name}
    assert all(each.name in failure for failure in report.results["failures"])
    assert f"4 ways FAIL: {each.name}" in output
    assert f"No: {each.name} fails" in report.markdown
    for text in (output, report.markdown, report.html):
        assert "× (1 + 1e-9)" in re.sub("<[^>]*>", "", text)


def test_the_studys_pages_all_tell_of_a_failure(saved_study, monkeypatch, tmp_path):
    """Only the stages with a planted fault are run again."""
    plant_one_part_in_a_billion(monkeypatch, "implementations.by_hand")
    plant_one_part_in_a_billion(monkeypatch, "implementations.logistic.by_hand")
    ridge, _, *rest = saved_study.models
    logistic = others.all_models()[1]
    monkeypatch.setattr(builtin, "all_problems", lambda: [builtin.worked_example()])
    monkeypatch.setattr(others, "all_models", lambda: [logistic])
    results = replace(saved_study, implementations=[], datasets=[], checks=[])
    compare._add_correctness(results, compare.Settings(timing=False), [], print)
    compare._add_models(results, print)
    report = drawn(replace(results, models=[ridge, *results.models, *rest]), tmp_path)
    assert all("By hand" in failure for failure in results.failures)
    assert "4 ways FAIL: By hand" in report.terminal
    assert "No: By hand fails" in report.markdown
    for text in (report.terminal, report.markdown, report.html):
        assert "By hand fails on the logistic model" in text
    assert all("This run failed" in page for page in report.pages.values())
    assert "**By hand (failed)**" in report.pages["models"]


def test_a_doubtful_total_is_settled_by_the_flag(cli):
    text = "name,x,y\na,1,30\nb,2,55\nc,4,71\nTotal,7,200\n"
    code, output, out = on_table(cli, "--summary", 5, text=text)
    assert (code, out.results["datasets"][0]["rows"]) == (0, 3)
    assert "line 5: a summary" in output
    assert out.results["command"].endswith("--summary 5")


def test_a_table_with_own_settings(cli):
    status, output, report = on_table(cli, "--rate", "0.01")
    (dataset,) = report.results["datasets"]
    assert status == 0
    assert (dataset["rows"], dataset["columns"]) == (20, ["x", "intercept"])
    assert dataset["validation"]["held_out_rows"] == 4
    assert not Path("results/report.html").exists()
    for said in (
        "Set aside note",
        "Set aside zero: constant",
        "1 of 21 rows",
        "Every run diverged: the rate must be under",
        "To cure the blow-up",
    ):
        assert said in output
        assert said in report.markdown


@pytest.mark.parametrize(
    ("text", "arguments", "closed_form"),
    [
        ("x,y\n1,3\n2,5\n3,7\n", ["--steps", "5"], [2, 1]),
        ("x,y\n1,3\n2,6\n3,9\n", ["--no-intercept"], [3]),
        ("x,y\n1,0\n2,0\n3,0\n", ["--steps", "5"], [0, 0]),
        ("x,y\n1,4\n", [], [4]),
        ("x,y\n1e100,3e-100\n2e100,5e-100\n4e100,9e-100\n", ["--rate", "1"], [2e-200, 1e-100]),
    ],
)
def test_tiny_and_odd_tables(cli, text, arguments, closed_form):
    status, _, report = on_table(cli, *arguments, text=text)
    assert status == 0
    assert report.results["datasets"][0]["closed_form"] == pytest.approx(
        closed_form, rel=1e-14, abs=0
    )
    assert "too few rows" in report.markdown


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ("2 * X.T @ (X @ w - y)", 0, "gradient, 5 ways pass"),
        ("-2 * X.T @ (X @ w - y)", 1, "The gradient of mine.py is wrong: sign flipped"),
        ("2 * X.T @ (X @ w - y) if len(y) < 9 else 1 / 0", 1, "ZeroDivisionError"),
    ],
)
def test_with_a_users_file(cli, body, status, said):
    Path("mine.py").write_text(f"def gradient(w, X, y):\n    return {body}\n")
    found, output, report = on_table(cli, "--with", "mine.py", "--loss", "sum")
    assert (found, said in output) == (status, True)
    assert report.results["datasets"][0]["convergence"]["runs"][-1]["method"] == "mine.py"
    assert (">mine.py (failed)<" if status else ">mine.py</text>") in report.html


def test_a_users_gradient_is_run_and_shown_as_written(cli):
    mine, houses = ROOT / "docs/my_gradient.py", ROOT / "docs/houses.csv"
    options = "--features", "area,rooms", "--rate", "0.00015", "--no-timing", "--out", "out"
    result = cli("compare", houses, "--with", mine, *options)
    report = written(Path("out"))
    (dataset,) = report.results["datasets"]
    ours, *_, theirs = dataset["own_settings"]["runs"]
    assert (result.exit_code, ours["status"], theirs["status"]) == (0, "too slow", "diverged")
    limit = ours["forecast"]["rate_limit"] / 2
    assert f"The run of my_gradient.py diverged: the rate must be under {number(limit)}" in flat(
        result.output
    )
    assert "Every run" not in report.markdown
    assert "runs as written, on the loss mean(r²):" in report.markdown
    shown = dataset["gradients"][0]
    assert shown["received"]["my_gradient.py"] == pytest.approx([2 * g for g in shown["exact"]])
    assert shown["exact_of_own_loss"] == {"my_gradient.py": [2 * g for g in shown["exact"]]}
    ours, *_, theirs = dataset["convergence"]["runs"]
    assert theirs["forecast"]["rate"] == ours["forecast"]["rate"] / 2
    assert theirs["status"] == "converged"


def test_a_table_is_timed_and_a_large_one_solved_only_on_request(cli, monkeypatch):
    monkeypatch.setattr(solvers, "QUICK_WORK", 10)
    Path("t.csv").write_text(TABLE)
    assert cli("compare", "t.csv").exit_code == 0
    report = written(Path("results/local/t"))
    assert (report.results["cost"], report.results["datasets"][0]["solver_digits"]) == (None, {})
    assert "Add `--timing`" in report.markdown


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_second_run_changes_nothing(cli, monkeypatch):
    monkeypatch.delitem(SOLVERS, "PyTorch lstsq")  # it varies
    before = contents(on_table(cli)[2].folder)
    assert contents(on_table(cli)[2].folder) == before


@pytest.mark.parametrize(
    "arguments",
    [
        ["absent.csv"],
        ["t.csv", "--target", "z"],
        ["--target", "y"],
        ["--rate", "nan"],
        ["--with", "absent.py"],
        ["t.csv", "--encoding", "klingon"],
        ["."],
    ],
)
def test_bad_input_is_one_message_and_touches_nothing(cli, arguments):
    Path("t.csv").write_text(TABLE)
    result = cli("compare", *arguments)
    assert result.exit_code == 2
    assert result.output.count("Error: ") == 1
    assert not Path("results").exists()


def test_trouble_while_writing_leaves_one_whole_set_of_results(cli, monkeypatch):
    folder = on_table(cli)[2].folder
    before, write = contents(folder), Path.write_text

    def full_disk(path, *arguments, **options):
        if path.name == "results.json":
            raise OSError("No space left on device")
        return write(path, *arguments, **options)

    monkeypatch.setattr(Path, "write_text", full_disk)
    assert on_table(cli, "--no-intercept")[0] == 2
    assert contents(folder) == before


def test_an_interrupt_waits_until_the_files_are_in_place(request):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    finished = False
    with pytest.raises(KeyboardInterrupt), files._uninterrupted():
        os.kill(os.getpid(), signal.SIGINT)
        finished = True
    assert finished
