"""Every case through both frameworks. These are findings, and fail nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from study.check.trace.program import quietly
from study.experiments.disagreements import autodiff, grading, truth
from study.experiments.disagreements.cases import CASES, NAMESAKES, Case, Namesake, Point
from study.experiments.disagreements.remedies import REMEDIES, Remedy
from study.results.disagreements import (
    FRAMEWORKS,
    Default,
    Disagreements,
    Explanation,
    Grade,
    Rewriting,
    Slope,
    Tail,
)


@quietly()  # PyTorch warns of its own default in kl_div
def survey(
    cases: Sequence[Case] = CASES,
    namesakes: Sequence[Namesake] = NAMESAKES,
    remedies: Sequence[Remedy] = REMEDIES,
) -> Disagreements:
    not_run: list[str] = []

    def runs(at: Point, *calls: str) -> bool:
        """Another release may lack a function. That is one more finding."""
        x, given = np.array([at], float), zip(FRAMEWORKS, calls, strict=False)
        refusals = [
            why for name, call in given if call and (why := autodiff.refusal(name, call, x))
        ]
        not_run.extend(refusals)
        return not refusals

    cases = [case for case in cases if runs(case.example, case.jax, case.torch)]
    named = {case.name: case for case in cases}
    namesakes = [n for n in namesakes if runs(n.at, n.jax, n.torch) and runs(n.at, n.jax_as_torch)]
    remedies = [r for r in remedies if r.case in named and runs(r.at, r.jax, r.torch)]
    tails = [list(grading.in_tails(framework, cases)) for framework in FRAMEWORKS]
    special = [list(grading.at_special_points(framework, cases)) for framework in FRAMEWORKS]
    slopes = [slope for each in special + tails for slope in each]
    return Disagreements(
        cases=len(cases),
        inputs=grading.INPUTS.tolist(),
        tails=[tail for each in tails for tail in _summaries(each)],
        special_points=list(zip(*special, strict=True)),
        defaults=[_default(namesake) for namesake in namesakes],
        explanations=list(_explanations(named, remedies, slopes)),
        most_surprising=_most_surprising(*tails),
        not_run=not_run,
    )


def _summaries(slopes: list[Slope]) -> Iterator[Tail]:
    for key, group in groupby(slopes, lambda s: (s.case, s.framework, s.dtype)):
        row = list(group)
        digits = {slope.x[0]: slope.digits for slope in row}
        alike = [list(stretch) for _, stretch in groupby(row, lambda slope: slope.grade)]
        stretches = [(each[0].grade, each[0].x[0], each[-1].x[0]) for each in alike]
        yield Tail(*key, [digits.get(x) for x in grading.INPUTS], stretches)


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


def _default(namesake: Namesake) -> Default:
    def same(a: np.ndarray, b: np.ndarray) -> bool:
        return np.allclose(a, b, rtol=grading.SAME, atol=0)

    x = np.array([namesake.at], float)
    calls = [(namesake.jax, x), (namesake.jax_as_torch, x)]
    in_jax, adjusted = autodiff.gradients("JAX", calls, "float64")
    (in_torch,) = autodiff.gradients("PyTorch", [(namesake.torch, x)], "float64")
    truths = {words: truth.true_slopes(each, x) for words, each in namesake.meanings.items()}
    return Default(
        name=namesake.name,
        x=grading.as_tuple(x),
        calls=[namesake.jax, namesake.torch],
        meanings=[
            next((words for words, true in truths.items() if same(got, true)), None)
            for got in (in_jax, in_torch)
        ],
        gradients=[in_jax[0].tolist(), in_torch[0].tolist()],
        shared_digits=int(grading.correct_digits(in_jax, in_torch, "float64").item()),
        differ=not same(in_jax, in_torch),
        jax_as_torch=namesake.jax_as_torch,
        reconciled=same(adjusted, in_torch),
    )


def _explanations(
    cases: dict[str, Case], remedies: Sequence[Remedy], slopes: list[Slope]
) -> Iterator[Explanation]:
    rewritten = [replace(cases[r.case], jax=r.jax, torch=r.torch) for r in remedies]
    again: list[Slope] = []
    for framework in FRAMEWORKS:
        offered = [case for case in rewritten if case.call(framework)]
        again += grading.at_special_points(framework, offered)
        again += grading.in_tails(framework, offered)
    for remedy, case in zip(remedies, rewritten, strict=True):
        x = np.array([remedy.at], np.float32)
        point = grading.as_tuple(x)
        there = [slope for slope in slopes if (slope.case, slope.x) == (case.name, point)]
        rewritings = []
        for framework in filter(case.call, FRAMEWORKS):
            before = next(
                (s for s in there if s.framework == framework and s.grade.is_trouble), None
            )
            if before is None:
                continue
            tried = [s for s in again if (s.case, s.framework) == (case.name, framework)]
            after = next(s for s in tried if (s.x, s.dtype) == (point, before.dtype))
            calls = cases[case.name].call(framework), case.call(framework)
            code = autodiff.program(framework, before.dtype, np.array([remedy.at], float), *calls)
            judged = [s.grade for s in tried if s.grade is not Grade.UNJUDGED]
            still = sum(grade.is_trouble for grade in judged)
            rewritings.append(Rewriting(before, after, code, len(judged), still))
        if rewritings:
            yield Explanation(remedy.cause, there, rewritings)
