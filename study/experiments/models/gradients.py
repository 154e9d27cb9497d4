"""Are the three the same function, with the right gradient, and how many digits does each keep?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from flint import arb

from study.check.checker import judge
from study.check.claim import Claim
from study.check.exact.precision import working_precision
from study.check.frameworks import Library
from study.check.gather import gather
from study.check.margins import ORDINARY_ROUNDINGS, SHARP
from study.check.measurement import Measurement, correct_digits
from study.check.program import Program
from study.check.trees import is_float, length
from study.check.verdict import Outcome
from study.experiments.models.blame import blaming
from study.experiments.models.others import Model, TrialPoint
from study.fit.implementation import Implementation
from study.results.agreement import Status
from study.results.models import ModelCheck
from study.text import tenths

NAMES = ["w", "X", "y", "penalty"]
BITS = 192


def program(way: Implementation, name: str) -> Program:
    framework = way.framework()
    return Program.of(framework.compile(way.function(name)), Library(framework.name))


def check(
    model: Model, spots: list[TrialPoint], dtypes: Sequence[str] = ("float64", "float32")
) -> tuple[list[ModelCheck], dict[str, str]]:
    """The rows, and the first fault of each implementation that has one."""
    programs = {way: (program(way, "loss"), program(way, "gradient")) for way in model.ways}
    rows, faults = [], dict[str, str]()
    for dtype in dtypes:
        for spot in spots:
            values = [x.astype(dtype) if is_float(x) else x for x in (spot.w, *spot.args)]
            claims = {
                way: Claim(NAMES, values, *pair, example=f"the {spot.name} point")
                for way, pair in programs.items()
            }
            for row, fault in _at(spot, claims):
                rows.append(row)
                if fault:
                    faults.setdefault(row.method, fault)
    return rows, faults


def _at(spot: TrialPoint, claims: dict[Implementation, Claim]) -> Iterator[tuple[ModelCheck, str]]:
    """An operation that we don't know costs an implementation its proof, and is no fault."""
    findings, losses = {}, {}
    for way, claim in claims.items():
        with blaming(way, "checked"), way.framework().precision():
            findings[way] = gather(claim, go_further=False)
            losses[way] = _loss(claim, findings[way][0])
    for way, claim in claims.items():
        dtype, finding = claim.dtype.name, findings[way][0]
        with working_precision(BITS):
            gaps = [losses[way] / losses[other] - 1 for other in losses if other is not way]
        gap = min(float(gap.abs_upper()) for gap in gaps)
        row = ModelCheck(way.name, spot.name, dtype, Status.FAIL, gap)
        where = f"at {claim.example} in {dtype}"
        if not finding.finite:
            yield row, f"it is not finite {where}."
            continue
        with blaming(way, "checked"), way.framework().precision():
            verdict = judge(findings[way], claim)
        row = _with_digits(row, finding, spot)
        if not any(gap.contains(0) for gap in gaps):
            yield row, f"its loss is not the others': {where} it is off by {gap:.2g} of its size."
        elif verdict.outcome is Outcome.FAIL:
            yield row, f"its gradient is wrong {where}: {verdict.mistake}. {verdict.lines[0]}"
        elif verdict.proved and gap <= SHARP:
            yield replace(row, status=Status.PASS), ""
        else:
            yield replace(row, status=Status.INCONCLUSIVE), ""


def _with_digits(row: ModelCheck, finding: Measurement, spot: TrialPoint) -> ModelCheck:
    counted = slice(None) if finding.entries.are_directions else spot.counted
    true, errors = finding.true[counted], (finding.received - finding.true)[counted]
    digits = tenths(correct_digits(errors, length(true), finding.dtype))
    row = replace(row, resolution=finding.resolution(), digits=digits)
    return replace(row, length=length(true), error=length(errors))


def _loss(claim: Claim, finding: Measurement) -> arb:
    """The exact loss or, with no replay, the real one with room for its rounding."""
    if finding.replay is not None:
        return finding.replay.tape.balls.values[finding.replay.results[0]]
    (value,) = claim.results(claim.start)
    return arb(value, ORDINARY_ROUNDINGS * claim.roundoff * (1 + abs(value)))
