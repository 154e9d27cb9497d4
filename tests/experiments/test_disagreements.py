"""The truth, the grades and the trials of advice. What the frameworks do today is measured, and
never fixed: each fault here is planted."""

from dataclasses import replace

import jax
import mpmath
import numpy as np
import pytest
import torch

from study.experiments.disagreements import grading, truth
from study.experiments.disagreements.batches import Purpose, batch_for
from study.experiments.disagreements.cases import CASES, Case
from study.experiments.disagreements.kinks import OTHER_CHOICES
from study.experiments.disagreements.namesakes import NAMESAKES, Namesake
from study.experiments.disagreements.remedies import REMEDIES, Remedy
from study.experiments.disagreements.survey import survey
from study.results.disagreements import Grade
from study.results.float32 import Condition
from tests.planted_survey import planted_survey

NAMED = {case.name: case for case in CASES}
IN_MPMATH = {
    "binary cross-entropy": lambda x: -mpmath.log(mpmath.sigmoid(x)),
    "cross-entropy": lambda x: -mpmath.log(mpmath.exp(x) / (mpmath.exp(x) + 1 + mpmath.exp(-2))),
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
    batch = batch_for(case)
    rows = batch.rows(Purpose.TAIL)[::3]
    x, y = batch.x[rows], batch.y[rows]
    with mpmath.workdps(400):
        step = mpmath.mpf(10) ** -40
        expected = [
            float(mpmath.diff(IN_MPMATH[name], t, h=step)) for t in x.reshape(len(x), -1)[:, 0]
        ]
    # The π in sinc's definition is a float64, and sin(πx) magnifies that by x.
    tolerance = 1e-13 if name == "sinc" else 3e-16
    assert truth.true_slopes(case.definition, x, y)[:, 0] == pytest.approx(expected, tolerance, 0)


def test_an_input_outside_the_domain_is_refused():
    with pytest.raises(ArithmeticError, match="domain"):
        truth.true_slopes("log(x)", np.array([1.0, -1.0]), np.zeros(2))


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
        ("maximum", [0.25, 0.75], Grade.FREE),
        ("maximum", [1, 1], Grade.WRONG),  # though each entry is in its range
        ("median along an axis", [0.2, 0.3, 0.5], Grade.FREE),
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
    around = truth.slopes_around(
        case.definition, np.array(case.special[:1], float), np.zeros(1), got
    )
    assert grading.grade_among(got, around) is grade


def test_all_advice_is_about_a_point_that_is_tried():
    assert set(OTHER_CHOICES) <= set(NAMED)
    for remedy in (each for each in REMEDIES if each.at is not None):
        batch = batch_for(NAMED[remedy.case])
        tried = batch.x[batch.rows(Purpose.TAIL, Purpose.SPECIAL)].tolist()
        assert np.array(remedy.at, np.float32).tolist() in tried, remedy


def test_planted_trouble_is_found_and_no_other():
    found = planted_survey()
    faulty = {t.case for t in found.tails if any(grade.is_fault for grade, _, _ in t.stretches)}
    assert faulty == {"planted", "unexplained"}
    assert found.not_run == ["jnp.no_such_thing(x) raises AttributeError"]
    bad, good = found.most_surprising
    assert (bad.case, bad.x, bad.framework, bad.returned) == ("planted", (-17,), "PyTorch", [0])
    assert good.grade is Grade.RIGHT


def test_a_default_is_named_by_its_gradient():
    defaults = planted_survey().defaults
    assert [(d.meanings, d.differ, d.reconciled) for d in defaults] == [
        (["doubles", None], True, True),
        (["triples", "triples"], False, False),
    ]
    assert [each.confirmed for each in defaults[0].imitations] == [True, False]


def test_a_kink_is_found_and_each_line_for_it_is_tried():
    (kinked,) = (each for each in planted_survey().operations if each.at_kinks)
    assert [(p.x, p.gradients) for p in kinked.at_kinks] == [((0,), [[1], [-1]])]
    assert [each.misses for each in kinked.imitations] == [0, 1]


def test_calls_of_two_functions_are_not_said_to_agree():
    """Their slopes are both true, so only the values tell."""
    (shifted,) = (each for each in planted_survey().operations if each.elsewhere)
    assert (shifted.name, shifted.elsewhere[0].same_values) == ("shifted", False)


def test_a_cause_is_shown_only_with_its_trouble():
    explanation, _ = planted_survey().explanations
    (rewriting,) = explanation.rewritings
    assert (explanation.cause, rewriting.before.framework) == ("Planted.", "PyTorch")
    assert (rewriting.after.grade, rewriting.confirmed) == (Grade.RIGHT, True)


SERIES = "1 - (torch.pi * x) ** 2 / 6 + (torch.pi * x) ** 4 / 120"
FLAWED = {
    "drops the label": ("binary cross-entropy", "-F.logsigmoid(x)"),
    "is poor between the grid's points": (
        "sinc",
        f"torch.where(abs(x) < 0.005, {SERIES}, x.sinc())",
    ),
    "is NaN where classes are masked": (
        "cross-entropy",
        "others = x.masked_fill(F.one_hot(y, 3).bool(), -math.inf).logsumexp(1)\n"
        "-F.logsigmoid(x.gather(1, y[:, None])[:, 0] - others)",
    ),
    "is for the first entry alone": ("softmax", "F.softmax(x - x.amax(-1, True), -1)[:, [0] * 3]"),
    "has the slopes but not the values": ("sigmoid", "F.logsigmoid(x).exp() + 0.001"),
    "loses small values": ("expm1", "x.exp() - 1"),
}


@pytest.mark.parametrize("flaw", FLAWED)
def test_a_rewriting_that_is_no_replacement_is_not_confirmed(flaw):
    """Each is right at the point that it is about. The usual call's slope is spoilt there."""
    name, code = FLAWED[flaw]
    (remedy,) = (each for each in REMEDIES if each.case == name and each.at is not None)
    case = NAMED[name]
    spoil = f"x = torch.where(x == {np.ravel(remedy.at)[0]}, x.detach(), x)\n"
    case = replace(
        case,
        jax="x" if case.returns_rows or not case.beside else "x.sum(1)",
        torch=spoil + case.torch,
    )
    sound = replace(remedy, jax="")
    flawed, sound = survey([case], [], [replace(sound, torch=code), sound], {}).explanations
    assert [each.rewritings[0].confirmed for each in (flawed, sound)] == [False, True]


def test_a_line_for_a_default_must_be_finite_where_the_other_is():
    (std,) = (each for each in NAMESAKES if each.name == "std")
    naive = replace(std, name="naive", jax_as_torch="jnp.sqrt(jnp.var(x, ddof=1))")
    assert [each.reconciled for each in survey([], [std, naive]).defaults] == [True, False]


def test_a_line_for_a_default_must_use_the_labels():
    meanings = {"is the error": "x - y"}
    fixed = Namesake("fixed", [[2]], "x - y", "x - y", "x - 1", "x - y", meanings, (1.0, 0.0))
    (default,) = survey([], [fixed]).defaults
    assert [each.confirmed for each in default.imitations] == [False, True]


def test_a_program_prints_the_slope_before_and_after():
    stopped = Case("stopped", "x * y", "lax.stop_gradient(x * y)", "x * y", [2], labels=(1.0, 3.0))
    (in_jax,) = survey([stopped], [], [Remedy("stopped", 2, "", "x * y", label=1)]).explanations
    printed, usual = [], (jax.enable_x64.value, torch.get_default_dtype())
    try:
        for explanation in (in_jax, planted_survey().explanations[0]):
            exec(explanation.rewritings[0].code, {"print": printed.append})
    finally:
        jax.config.update("jax_enable_x64", usual[0])
        torch.set_default_dtype(usual[1])
    assert printed == pytest.approx([0, 3, 0, np.exp(-30)], 1e-6, 0)


def test_the_study_confirms_all_its_advice(study):
    found = study.results["disagreements"]
    assert found["cases"] == len(found["operations"]) >= 40
    assert {len(tail["digits"]) for tail in found["tails"]} == {len(found["inputs"])}
    rewritings = [each for about in found["explanations"] for each in about["rewritings"]]
    imitations = [i for each in found["operations"] + found["defaults"] for i in each["imitations"]]
    imitations += [
        i for o in found["operations"] for gap in o["float32_gaps"] for i in gap["lines"]
    ]
    assert found["not_run"] == []
    assert {each["still_in_trouble"] for each in rewritings} == {0}
    assert {each["misses"] for each in imitations} == {0}
    assert all(each["code"] in study.pages["guide"] for each in rewritings)


def test_a_value_that_only_float32_loses_is_found_and_its_cure_tried():
    lossy = "(x.detach().exp() + 1 - 1) + (x.exp() - x.detach().exp())"
    case = Case("lossy", "exp(x)", "jnp.exp(x)", lossy, domain=(-21, 5))
    remedies = [Remedy("lossy", None, "In vain.", torch=f"{lossy} + 0")]
    remedies.append(Remedy("lossy", None, "Planted.", torch="x.exp()"))
    ((gap,),) = (each.float32_gaps for each in survey([case], [], remedies).operations)
    assert (gap.at_fault, gap.cause, gap.values[1]) == (["PyTorch"], "Planted.", [0])
    assert [(line.code, line.confirmed) for line in gap.lines] == [("x.exp()", True)]


def test_slopes_that_part_only_at_an_offset_and_under_a_mask_are_found():
    from_result = "top = x.detach().logsumexp(-1)\n"
    from_result += "top + ((x - x.detach()) * (x.detach() - top[:, None]).exp()).sum(-1)"
    case = replace(NAMED["logsumexp"], torch=from_result, edges=())
    (found,) = survey([case], [], []).operations
    assert {gap.condition: gap.at_fault for gap in found.float32_gaps} == {
        Condition.OFFSET: ["PyTorch"],
        Condition.MASK: ["PyTorch"],
    }


def test_calls_that_agree_only_on_rows_of_three_are_told_apart():
    mean = Case("mean", "x.mean(1)", "x.mean(-1)", "x.sum(-1) / 3", beside=(1, 2))
    sound = replace(mean, name="sound", torch="x.mean(-1)")
    assert [each.second_shape.agree for each in survey([mean, sound], []).operations] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("slip", "instead"), [("y != -100", "y != -1"), ("jnp.moveaxis(x, 1, -1)", "x")]
)
def test_a_line_for_cross_entropy_must_skip_ignored_labels_and_find_the_classes(slip, instead):
    (sound,) = (each for each in NAMESAKES if each.name == "cross-entropy")
    naive = replace(sound, name="naive", jax_as_torch=sound.jax_as_torch.replace(slip, instead))
    assert [each.reconciled for each in survey([], [sound, naive]).defaults] == [True, False]
