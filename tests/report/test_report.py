"""What the reports say."""

import inspect
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from markupsafe import escape
from scipy.stats import linregress

from implementations import with_jax
from study.report import fit, markdown, words
from study.report.document import compose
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


def opening(study):
    return study.markdown.partition("</nav>")[2].partition("<figure>")[0]


def test_the_story_is_short_and_each_opening_answer_has_a_link(study):
    assert len(study.markdown.split()) < 5000  # with its code, tables and folds
    answers = re.findall(r"^\*\*.*\?\*\*.*", opening(study), re.M)
    assert len(answers) >= 5
    assert [answer for answer in answers if not re.search(r"\]\(\S+\)$", answer)] == []


def test_the_opening_names_what_it_speaks_of(study, saved_study):
    bad, text = saved_study.disagreements.most_surprising[0], opening(study)
    assert f"[{bad.case}](guide.md#" in text
    assert f"In {bad.dtype}, the " in text
    assert f"JAX {saved_study.machine.versions['jax']} " in text
    assert [model.name for model in saved_study.models if model.name not in text] == []


def test_a_small_slope_is_written_out():
    assert words.written_out(-4.1399e-8) == "-0.0000000414"
    assert [words.written_out(x) for x in (-0.0, 1e-30, 12345.0)] == ["0", "1e-30", "12,300"]


def test_the_models_page_quotes_the_runs_lengths_and_marks_its_quickest(saved_study):
    logistic = saved_study.models[1]
    logistic.checks = [replace(check, length=7.7) for check in logistic.checks]
    logistic.timings = [replace(logistic.timings[0], quickest=["PyTorch"])]
    text = compose(STUDY[1], saved_study).markdown
    assert "a length of 7.7," in text
    (row,) = re.findall(r"\| logistic, \d.*", text)
    assert ["<b>" in cell for cell in row.split("|")[2:5]] == [False, False, True]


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


def test_the_study_has_one_style_of_number(study):
    text = study.markdown + study.pages["models"]
    prose = re.sub(r"```.*?```|<!--.*?-->", "", text, flags=re.S)
    assert re.findall(r"\S*\de(?:\+|-0)\d\S*", prose) == []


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
    (lead,) = re.findall(r"This run failed.\*\* (.*)", text)
    diagnosis = written(Path("out")).results["implementations"][-1]["diagnosis"]
    assert lead.endswith(markdown.escape(diagnosis.splitlines()[1]))  # its advice, in plain words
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


def test_a_target_that_the_features_reproduce_is_said_to_be(cli):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 50)).round(2)
    output, dataset = fitted(cli, a, b, (a + 0.1 * b).round(3))
    assert dataset["is_exact"]
    assert output.startswith("The features reproduce y exactly.")
    assert not fitted(cli, a, b, a + b + noise / 1e10)[1]["is_exact"]
    assert not fitted(cli, a[:3], b[:3], noise[:3])[1]["is_exact"]


def test_a_rate_is_answered_before_the_coefficients(cli):
    result = cli("compare", ROOT / "docs/houses.csv", "--rate", 0.01, "--out", "out")
    for text in flat(result.output), written(Path("out")).markdown:
        first_screen = text.partition("standard error")[0]
        assert re.search(r"at a rate of 0.01\?.* diverged: the rate must be under", first_screen)
