"""One case with all that the frameworks answered for it, and what follows from that."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from study.experiments.disagreements import autodiff, likeness
from study.experiments.disagreements.autodiff import Answer, Request
from study.experiments.disagreements.batches import Purpose, as_tuple, batch_for
from study.experiments.disagreements.cases import Case
from study.experiments.disagreements.grading import Grader
from study.experiments.disagreements.remedies import Remedy
from study.results.disagreements import (
    DTYPES,
    FRAMEWORKS,
    ComparedOperation,
    Explanation,
    Grade,
    Parting,
    Rewriting,
    Slope,
)


class Trial:
    """Put its `requests` to the frameworks, and fill in its `answers`, before all else."""

    def __init__(
        self, case: Case, remedies: Sequence[Remedy], other_choices: Sequence[str]
    ) -> None:
        self.case, self.remedies = case, remedies
        self.other_choices = dict(zip(FRAMEWORKS, other_choices, strict=False))
        rewritings = [remedy.call(framework) for remedy in remedies for framework in FRAMEWORKS]
        self.batch = batch_for(case, [*rewritings, *other_choices])
        self.grader = Grader(case, self.batch)
        self.answers: dict[tuple[str, str, str], Answer] = {}  # by framework, dtype and code

    def requests(self, framework: str, dtype: str) -> list[Request]:
        codes = [self.case.call(framework), *(remedy.call(framework) for remedy in self.remedies)]
        if dtype == "float64":
            codes.append(self.other_choices.get(framework, ""))
        x, y = self.batch.x, self.batch.y
        weights = np.eye(x.shape[1])[y] if self.case.returns_rows else 1.0
        return [Request(code, x, y, weights) for code in codes if code]

    def ran(self, framework: str, code: str) -> bool:
        return all((framework, dtype, code) in self.answers for dtype in DTYPES)

    def usual(self, framework: str, dtype: str = "float64") -> Answer:
        return self.answers[framework, dtype, self.case.call(framework)]

    @cached_property
    def tails(self) -> dict[str, list[Slope]]:
        """Of each framework's usual call."""
        return {
            name: self._in_tails(name, self.case.call(name), Purpose.TAIL) for name in FRAMEWORKS
        }

    @cached_property
    def special_points(self) -> list[tuple[Slope, Slope]]:
        in_jax, in_torch = (self._at_special(name, self.case.call(name)) for name in FRAMEWORKS)
        return list(zip(in_jax, in_torch, strict=True))

    def _in_tails(self, framework: str, code: str, *purposes: Purpose) -> list[Slope]:
        rows = self.batch.rows(*purposes)
        return [
            slope
            for dtype in DTYPES
            for slope in self.grader.in_tails(
                framework, dtype, self.answers[framework, dtype, code].slopes, rows
            )
        ]

    def _at_special(self, framework: str, code: str) -> list[Slope]:
        slopes, rows = (
            self.answers[framework, "float64", code].slopes,
            self.batch.rows(Purpose.SPECIAL),
        )
        return [self.grader.at_special_point(framework, slopes, row) for row in rows]

    def comparison(self) -> ComparedOperation:
        """The two usual calls against each other, in float64."""
        in_jax, in_torch = map(self.usual, FRAMEWORKS)
        same_values = likeness.alike(in_jax.values, in_torch.values)
        apart = ~(same_values & likeness.alike(in_jax.slopes, in_torch.slopes))

        def partings(rows: Sequence[int] | np.ndarray) -> list[Parting]:
            return [
                Parting(
                    *self.grader.point(row),
                    values=[list(as_tuple(each.values[row])) for each in (in_jax, in_torch)],
                    gradients=[each.slopes[row].tolist() for each in (in_jax, in_torch)],
                    same_values=bool(same_values[row]),
                )
                for row in rows
                if apart[row]
            ]

        special = zip(self.batch.rows(Purpose.SPECIAL), self.special_points, strict=True)
        kinks = [row for row, pair in special if all(s.grade is Grade.FREE for s in pair)]
        graded = [s for each in (*self.tails.values(), *self.special_points) for s in each]
        has_a_fault = any(slope.grade.is_fault for slope in graded)
        ungraded = [] if has_a_fault else partings(self.batch.rows(Purpose.TAIL, Purpose.FURTHER))
        rows = self.batch.rows(*set(Purpose) - {Purpose.EXTREME})
        imitations = [
            likeness.imitation(name, code, self.answers[name, "float64", code], model, rows)
            for (name, code), model in zip(
                self.other_choices.items(), (in_torch, in_jax), strict=False
            )
            if (name, "float64", code) in self.answers
        ]
        return ComparedOperation(
            name=self.case.name,
            calls=[self.case.jax, self.case.torch],
            inputs=len(rows),
            width=1 + len(self.case.beside),
            returns_rows=self.case.returns_rows,
            at_kinks=partings(kinks),
            elsewhere=partings(self.batch.rows(Purpose.EDGE)) + ungraded[:1],
            imitations=imitations,
        )

    def explanations(self) -> Iterator[Explanation]:
        """One for each remedy whose trouble this run has found."""
        graded = [s for each in (*self.special_points, *self.tails.values()) for s in each]
        for remedy in self.remedies:
            y = as_tuple(self.case.labels[remedy.label]) if self.case.has_labels else ()
            point = as_tuple(np.array(remedy.at, np.float32)), y
            there = [slope for slope in graded if (slope.x, slope.y) == point]
            rewritings = []
            for framework in FRAMEWORKS:
                faults = [s for s in there if s.framework == framework and s.grade.is_fault]
                if faults and self.ran(framework, remedy.call(framework)):
                    worst = max(faults, key=lambda slope: slope.grade.is_trouble)
                    rewritings.append(self._rewriting(remedy, worst))
            if rewritings:
                yield Explanation(remedy.cause, there, rewritings)

    def _rewriting(self, remedy: Remedy, before: Slope) -> Rewriting:
        """It is held to the truth at every input that has one, and to the usual call's values."""
        framework, code = before.framework, remedy.call(before.framework)
        graded = self._at_special(framework, code)
        graded += self._in_tails(framework, code, Purpose.TAIL, Purpose.FURTHER)
        after = next(s for s in graded if (s.x, s.y, s.dtype) == (before.x, before.y, before.dtype))
        troubles = {(s.x, s.y, s.dtype) for s in graded if s.grade.is_trouble}
        for dtype in DTYPES:
            rewritten, usual = self.answers[framework, dtype, code], self.usual(framework, dtype)
            fits = likeness.stands_in(rewritten, usual, self.usual(framework), self.batch)
            troubles |= {(*self.grader.point(int(row)), dtype) for row in np.flatnonzero(~fits)}
        label = self.case.labels[remedy.label]
        return Rewriting(
            before,
            after,
            code=autodiff.program(framework, before.dtype, self.case, remedy.at, label, code),
            inputs=len(self.batch.x) * len(DTYPES),
            still_in_trouble=len(troubles),
            still_short=sum(slope.grade is Grade.SHORT for slope in graded),
            replacement=code,
        )
