"""Every case through both frameworks. These are findings, and fail nothing."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np

from study.experiments.compiling import compiling_in_a_hurry
from study.experiments.disagreements import autodiff
from study.experiments.disagreements.batches import INPUTS
from study.experiments.disagreements.cases import CASES, Case
from study.experiments.disagreements.comparison import comparison
from study.experiments.disagreements.defaults import compare_defaults
from study.experiments.disagreements.kinks import OTHER_CHOICES
from study.experiments.disagreements.namesakes import NAMESAKES, Namesake
from study.experiments.disagreements.remedies import REMEDIES, Remedy
from study.experiments.disagreements.rewritings import explanations
from study.experiments.disagreements.trial import CaseTrial
from study.results.disagreements import DTYPES, FRAMEWORKS, Disagreements, Grade, Slope, Tail


def survey(
    cases: Sequence[Case] = CASES,
    namesakes: Sequence[Namesake] = NAMESAKES,
    remedies: Sequence[Remedy] = REMEDIES,
    other_choices: Mapping[str, Sequence[str]] = OTHER_CHOICES,
) -> Disagreements:
    refusals: list[str] = []  # another release may lack a function: that is one more finding
    trials = [
        CaseTrial(
            case, [r for r in remedies if r.case == case.name], other_choices.get(case.name, ())
        )
        for case in cases
    ]
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns of its own default in kl_div
        _ask_the_frameworks(trials, refusals)
        defaults = compare_defaults(namesakes, refusals)
    trials = [t for t in trials if all(t.ran(name, t.case.call(name)) for name in FRAMEWORKS)]
    tails = [[slope for trial in trials for slope in trial.tails[name]] for name in FRAMEWORKS]
    return Disagreements(
        cases=len(trials),
        inputs=INPUTS.tolist(),
        tails=[tail for each in tails for tail in _summaries(each)],
        special_points=[pair for trial in trials for pair in trial.special_points],
        defaults=defaults,
        explanations=[explanation for trial in trials for explanation in explanations(trial)],
        most_surprising=_most_surprising(*tails),
        operations=[comparison(trial) for trial in trials],
        not_run=list(dict.fromkeys(refusals)),
    )


def _ask_the_frameworks(trials: list[CaseTrial], refusals: list[str]) -> None:
    def ask(framework: str, dtype: str, reshaped: bool = False) -> dict:
        requests = {(t, r.code): r for t in trials for r in t.requests(framework, reshaped)}
        return autodiff.answers(framework, requests, dtype, refusals)

    for framework in FRAMEWORKS:
        for dtype in DTYPES:
            for (trial, code), answer in ask(framework, dtype).items():
                trial.answers[framework, dtype, code] = answer
        with compiling_in_a_hurry():
            for (trial, code), answer in ask(framework, "float32", reshaped=True).items():
                trial.at_second_shape[framework, code] = answer


def _summaries(slopes: list[Slope]) -> Iterator[Tail]:
    for key, group in groupby(slopes, lambda s: (s.case, s.framework, s.dtype)):
        row = list(group)
        digits = {slope.x[0]: slope.digits for slope in row}
        alike = [list(stretch) for _, stretch in groupby(row, lambda slope: slope.grade)]
        stretches = [(each[0].grade, each[0].x[0], each[-1].x[0]) for each in alike]
        yield Tail(*key, [digits.get(x) for x in INPUTS], stretches)


def _most_surprising(in_jax: list[Slope], in_torch: list[Slope]) -> tuple[Slope, Slope] | None:
    """One has no digit and the other all: in the first such case, at the input nearest ±1."""
    splits = [
        (bad, good)
        for pair in zip(in_jax, in_torch, strict=True)
        for bad, good in (pair, pair[::-1])
        if bad.grade.is_trouble and bad.digits == 0 and good.grade is Grade.RIGHT and good.digits
    ]
    first = [pair for pair in splits if pair[0].case == splits[0][0].case]
    return min(first, key=lambda pair: abs(np.log(abs(pair[0].x[0]))), default=None)
