"""Are the three the same function, with the right gradient, and how many digits does each keep?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from flint import arb

from study.check.exact.precision import working_precision
from study.check.exact.truth import replayed
from study.check.finding import Evidence, examine, length
from study.check.least_squares.bound import SHARP
from study.check.mistakes import name_the_mistake
from study.check.subject import Point, Subject
from study.check.trace.program import Library, Program
from study.check.trace.tape import Tape
from study.check.trees import is_float
from study.experiments.models.blame import blaming
from study.experiments.models.others import Model, Spot
from study.fit.implementation import Implementation
from study.results.agreement import Status
from study.results.models import ModelCheck
from study.text import tenths

NAMES = ["w", "X", "y", "penalty"]


def program(way: Implementation, name: str) -> Program:
    framework = way.framework()
    return Program.of(framework.compile(way.function(name)), Library(framework.name))


def check(
    model: Model, spots: list[Spot], dtypes: Sequence[str] = ("float64", "float32")
) -> tuple[list[ModelCheck], dict[str, str]]:
    """The rows, and the first fault of each implementation that has one."""
    programs = {way: (program(way, "loss"), program(way, "gradient")) for way in model.ways}
    rows, faults = [], dict[str, str]()
    for dtype in dtypes:
        for spot in spots:
            values = [x.astype(dtype) if is_float(x) else x for x in (spot.w, *spot.args)]
            subjects = {
                way: Subject(NAMES, values, *pair, example=f"the {spot.name} point")
                for way, pair in programs.items()
            }
            for row, fault in _at(spot, subjects):
                rows.append(row)
                if fault:
                    faults.setdefault(row.method, fault)
    return rows, faults


def _at(spot: Spot, subjects: dict[Implementation, Subject]) -> Iterator[tuple[ModelCheck, str]]:
    findings, losses = {}, {}
    for way, subject in subjects.items():
        with blaming(way, "checked"), way.framework().precision():
            findings[way] = examine(subject, Point(subject.example, subject.values, np.ones(1)))
            losses[way] = _exact_loss(subject)
    for way, subject in subjects.items():
        dtype, finding = subject.dtype.name, findings[way]
        with working_precision(subject.settings.bits):
            gaps = [losses[way] / losses[other] - 1 for other in losses if other is not way]
        gap = min(float(gap.abs_upper()) for gap in gaps)
        row = ModelCheck(way.name, spot.name, dtype, Status.FAIL, gap)
        where = f"at {subject.example} in {dtype}"
        if finding is None or not finding.finite:
            yield row, f"it is not finite {where}."
            continue
        true, received = finding.true[spot.counted], finding.received[spot.counted]
        digits = tenths(replace(finding, true=true, received=received).digits)
        row = replace(row, resolution=finding.resolution, digits=digits)
        row = replace(row, length=length(true), error=length(received - true))
        if not any(gap.contains(0) for gap in gaps):
            yield row, f"its loss is not the others': {where} it is off by {gap:.2g} of its size."
        elif finding.wrong.any():
            mistake = name_the_mistake([finding])
            yield row, f"its gradient is wrong {where}: {mistake.name}. {mistake.advice}"
        elif finding.evidence is Evidence.PROOF and finding.sharp and gap <= SHARP:
            yield replace(row, status=Status.PASS), ""
        else:
            fault = f"it can't be replayed {where}, or not sharply enough to prove it right."
            yield replace(row, status=Status.INCONCLUSIVE), fault


def _exact_loss(subject: Subject) -> arb:
    tape = Tape(subject.settings)
    (cell,), _ = replayed(subject.function, subject.values, tape)
    tape.steps.clear()
    return tape.values[cell]
