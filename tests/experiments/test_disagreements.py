"""The truth, the grades and the page. What the frameworks do today is measured, and never fixed:
each fault here is planted."""

from dataclasses import replace

import jax
import mpmath
import numpy as np
import pytest
import torch

from study.experiments.disagreements import autodiff, grading, truth
from study.experiments.disagreements.cases import CASES, Case, Namesake
from study.experiments.disagreements.remedies import REMEDIES, Remedy
from study.experiments.disagreements.survey import survey
from study.report import charts, tails
from study.results.disagreements import Grade

NAMED = {case.name: case for case in CASES}
IN_MPMATH = {
    "binary cross-entropy": lambda x: -mpmath.log(mpmath.sigmoid(x)),
    "cross-entropy": lambda x: -mpmath.log(mpmath.exp(x) / (mpmath.exp(x) + 1)),
    "cosine similarity": lambda x: mpmath.cos(mpmath.atan2(1, x)),
    "tanh": mpmath.tanh,
    "gelu, exact": lambda x: x * mpmath.ncdf(x),
    "elu": lambda x: x if x > 0 else mpmath.expm1(x),
    "mish": lambda x: x * mpmath.tanh(mpmath.log1p(mpmath.exp(x))),
    "sinc": mpmath.sincpi,
    "log_ndtr": lambda x: mpmath.log(mpmath.ncdf(x)),
    "softsign": lambda x: x / (1 + abs(x)),
    "arccos": mpmath.acos,
}


@pytest.mark.parametrize("name", IN_MPMATH)
def test_the_truth_is_that_of_mpmath(name):
    case = NAMED[name]
    x = grading.Sweep(case.definition, case.domain, case.beside).x[::3]
    with mpmath.workdps(400):
        step = mpmath.mpf(10) ** -40
        expected = [
            float(mpmath.diff(IN_MPMATH[name], t, h=step)) for t in x.reshape(len(x), -1)[:, 0]
        ]
    # The π in sinc's definition is a float64, and sin(πx) magnifies that by x.
    tolerance = 1e-13 if name == "sinc" else 3e-16
    assert truth.true_slopes(case.definition, x)[:, 0] == pytest.approx(expected, tolerance, 0)


def test_an_input_outside_the_domain_is_refused():
    with pytest.raises(ArithmeticError, match="domain"):
        truth.true_slopes("log(x)", np.array([1.0, -1.0]))


@pytest.mark.parametrize(
    ("got", "true", "allowed", "grade"),
    [
        (1.0000001, 1, 7, Grade.RIGHT),
        (1.0001, 1, 7, Grade.SHORT),
        (1.01, 1, 7, Grade.LOST),
        (1.5, 1, 0.5, Grade.RIGHT),  # the input's own rounding forces it
        (0, 1e-20, 7, Grade.LOST),
        (0, 1e-44, 7, Grade.UNJUDGED),
        (np.inf, 1e43, 7, Grade.UNJUDGED),
        (np.nan, 1e-44, 7, Grade.NAN),
        (1, 0, 0, Grade.LOST),
    ],
)
def test_grades_in_a_tail(got, true, allowed, grade):
    assert grading.grade_in_tail(np.array([got]), np.array([true]), allowed, "float32")[0] is grade


@pytest.mark.parametrize(
    ("name", "got", "grade"),
    [
        ("abs", [0.3], Grade.FREE),
        ("abs", [1.001], Grade.WRONG),
        ("max", [0.25, 0.75], Grade.FREE),
        ("max", [1, 1], Grade.WRONG),  # though each entry is in its range
        ("median", [0.2, 0.3, 0.5], Grade.FREE),
        ("norm", [0.92, 0.38], Grade.FREE),  # just inside the circle, between two sides of ours
        ("norm", [0.8, 0.8], Grade.WRONG),
        ("norm", [np.nan, 0], Grade.NAN),
        ("sinc", [0], Grade.RIGHT),
        ("softsign", [1], Grade.RIGHT),  # smooth, though made of a kink
        ("softsign", [1 + 1e-10], Grade.WRONG),
    ],
)
def test_grades_at_a_special_point(name, got, grade):
    case, got = NAMED[name], np.array(got, float)
    around = truth.slopes_around(case.definition, np.array([case.example], float), got)
    assert grading.grade_among(got, around) is grade


# A slope of exp(x) that is rounded away beside 1, in a way that no compiler may undo.
LOSSY = "x * (x.detach().exp() + 1 - 1)"
SOUND = Case("sound", "sin(x)", "jnp.sin(x)", "torch.sin(x)", [0], (-200, 200))
PLANTED = Case("planted", "exp(x)", "jnp.exp(x)", LOSSY, [0], (-70, 5))
ABSENT = Case("absent", "x", "jnp.no_such_thing(x)", "x")
MEANINGS = {"doubles": "2 * x", "triples": "3 * x"}


@pytest.fixture(scope="module")
def found():
    namesakes = [Namesake("twice", 1, "2 * x", "5 * x", "5 * x", MEANINGS)]
    namesakes.append(Namesake("alike", 1, "3 * x", "3 * x", "2 * x", MEANINGS))
    remedies = [
        Remedy("planted", -30, "Planted.", "jnp.exp(x)", "x.exp()"),
        Remedy("sound", -30, "Mended long ago.", torch="x.sin()"),
    ]
    return survey([SOUND, ABSENT, PLANTED], namesakes, remedies)


def test_planted_trouble_is_found_and_no_other(found):
    assert tails.names(found, losing=True) == ["planted"]
    assert tails.names(found, losing=False) == ["sound"]
    assert found.not_run == ["jnp.no_such_thing(x) raises AttributeError"]
    assert "planted at -17" in tails.most_surprising(found)
    assert "PyTorch returns 0." in tails.most_surprising(found)
    assert "none" in tails.most_surprising(replace(found, most_surprising=None))
    svg = charts.draw("tails", tails.size(found), lambda axes: tails.picture(axes, found))
    assert ">planted<" in svg
    assert ">sound<" not in svg


def test_a_default_is_named_by_its_gradient(found):
    assert [(d.meanings, d.differ, d.reconciled) for d in found.defaults] == [
        (["doubles", None], True, True),
        (["triples", "triples"], False, False),
    ]


def test_a_cause_is_shown_only_with_its_trouble(found):
    (explanation,) = found.explanations
    (rewriting,) = explanation.rewritings
    assert (explanation.cause, rewriting.before.framework) == ("Planted.", "PyTorch")
    assert "holds up in all" in tails.outcome(rewriting)


def test_a_rewriting_that_fails_says_so():
    cases = [replace(PLANTED, name="same"), replace(PLANTED, name="partly")]
    remedies = [Remedy("same", -30, "", torch=LOSSY)]
    remedies.append(Remedy("partly", -30, "", torch=f"torch.where(x < -25, x.exp(), {LOSSY})"))
    same, partly = (e.rewritings[0] for e in survey(cases, [], remedies).explanations)
    assert "did not help" in tails.outcome(same)
    assert "still in trouble" in tails.outcome(partly)


def test_a_rewriting_is_the_same_function():
    """The run judges slopes alone, which a missing constant would not change."""
    for remedy in REMEDIES:
        case = NAMED[remedy.case]
        rest = np.atleast_1d(remedy.at)[1:]
        x = np.array([(t, *rest) if len(rest) else t for t in (-6, -0.001, 0.5, 3)])
        expected = eval(case.definition, truth.NAMES | {"x": x})
        if remedy.torch and not autodiff.refusal("PyTorch", remedy.torch, x):
            got = eval(remedy.torch, autodiff.NAMES | {"x": torch.tensor(x)})
            assert got.numpy() == pytest.approx(expected, 1e-5), remedy
        if remedy.jax and not autodiff.refusal("JAX", remedy.jax, x):
            with jax.enable_x64(True):
                got = jax.jit(eval(f"lambda x: {remedy.jax}", autodiff.NAMES))(x)
            assert np.asarray(got) == pytest.approx(expected, 1e-5), remedy


def test_a_program_prints_the_slope_before_and_after(found):
    stopped = Case("stopped", "x", "jax.lax.stop_gradient(x)", "x", [2], None)
    (in_jax,) = survey([stopped], [], [Remedy("stopped", 2, "", jax="x")]).explanations
    printed, usual = [], jax.enable_x64.value
    try:
        for explanation in (in_jax, *found.explanations):
            exec(explanation.rewritings[0].code, {"print": printed.append})
    finally:
        jax.config.update("jax_enable_x64", usual)
    assert printed == pytest.approx([0, 1, 0, np.exp(-30)], 1e-6, 0)


def test_the_study_has_the_section(study):
    found = study.results["disagreements"]
    assert found["cases"] >= 40
    assert {len(tail["digits"]) for tail in found["tails"]} == {len(found["inputs"])}
    for explanation in found["explanations"]:
        assert all(each["code"] in study.pages["guide"] for each in explanation["rewritings"])
    assert "Do JAX and PyTorch always agree?" in study.terminal
    assert f"Optax {study.results['machine']['versions']['optax']}" in study.pages["guide"]
