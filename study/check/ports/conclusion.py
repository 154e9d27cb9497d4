"""The verdict, from what the searches of the values and of the gradients found."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from study.check.ports import remarks, wording
from study.check.ports.difference import Difference, PortVerdict
from study.check.ports.pairs import TIGHT, Gap, Pair, largest_gap, of_outputs
from study.check.ports.precision import OwnPrecision, casts_that_matter
from study.check.ports.record.journal import is_inexact
from study.check.ports.runs import LOOSEST, PortStanding
from study.check.ports.search import Search
from study.check.ports.sides import Entrant
from study.check.verdict import Outcome
from study.text import number

_HIDDEN = "Other differences may be hidden behind these. Mend them, and run again."


def concluded(entrants: Sequence[Entrant], values: Search, gradients: Search | None) -> PortVerdict:
    last, weights = gradients or values, values.start.runs.weights
    own = [OwnPrecision.of(each.written, each.journal) for each in entrants]
    casts = casts_that_matter(own)
    asides = [*values.asides, *(gradients.asides if gradients else []), *casts]
    found = _measured(entrants, values, gradients, own)
    if last.differences:
        outcome, headline = Outcome.FAIL, _how_they_part(found, gradients is not None)
        lines = [*_described(last.differences), *["", _HIDDEN] * (not last.is_complete)]
        lines += [""] * bool(asides)
    elif not last.is_complete:
        outcome, lines = Outcome.INCONCLUSIVE, []
        headline = "the two differ by their rounded tables in more places than we could follow."
    elif doubt := doubt_about(last.standing):
        outcome, headline, lines = Outcome.INCONCLUSIVE, doubt, []
    else:
        outcome, headline = Outcome.PASS, "the two are the same mathematics at these inputs."
        if any(casts.values()) or weights.differ_in_16_bits or any(x.is_ruined for x in own):
            outcome = Outcome.UNSTABLE
            headline = "the mathematics is the same, but as they are written rounding parts them."
        elif doubt := _doubt_as_written(entrants, values.start, max(x.epsilon for x in own)):
            outcome, headline = Outcome.INCONCLUSIVE, doubt
        lines = list(_digits_shared(found, entrants, own))
        asides += remarks.of_blank_weights(weights)
        asides += remarks.of_blunt_outputs(values.standing.pairs)
        asides += remarks.of_lonely_weights(weights) if gradients is None else []
    asides = list({each.text: each for each in asides}.values())
    lines += [each.text for each in asides]
    return replace(
        found, outcome=outcome, headline=headline, lines=tuple(lines), asides=tuple(asides)
    )


def doubt_about(standing: PortStanding) -> str:
    """Why results that agree within their rounding are no pass, if they aren't."""
    if not any(pair.values[0].size for pair in standing.pairs):
        return "both return only empty arrays, which is no agreement. Try other inputs."
    sources = standing.journals[0].sources.values()
    nothing = TIGHT * max((step.fingerprint.peak for step in sources), default=1)
    for pair in standing.pairs:
        first, second = (np.abs(value * 1.0) for value in pair.values)
        if np.isnan(first).any():
            return f"{pair.name} is NaN in both, which is no agreement. Try other inputs."
        if first.size and not np.isfinite(first).any():
            return f"{pair.name} is infinite in both, which is no agreement. Try other inputs."
        is_zero = max(first.max(initial=0), second.max(initial=0)) < nothing
        if pair.gap.overall > LOOSEST and not is_zero:
            return (
                f"{pair.name} differs by {number(pair.gap.overall, 2)} of its size, but even "
                "float64's rounding moves it that much. Try fewer steps, or other inputs."
            )
    return ""


def _doubt_as_written(entrants: Sequence[Entrant], standing: PortStanding, epsilon: float) -> str:
    """Whether float64 has changed more than their rounding, as where code looks at its dtype."""
    runs = standing.runs
    written = of_outputs(entrants[0].written, entrants[1].written, runs.order)
    wide = of_outputs(entrants[0].journal.outputs, entrants[1].journal.outputs, runs.order)

    def unexplained() -> Iterator[Pair]:
        for ours, exact in zip(written, wide, strict=True):
            allowed = runs.allowed.get(ours.name, Gap(TIGHT)).overall * epsilon / 2.0**-52
            is_whole = not any(map(is_inexact, ours.values))
            if ours.gap.overall > exact.gap.overall + (0 if is_whole else allowed):
                yield ours

    if any(unexplained()) and not runs.allowed:
        runs.measure_rounding(standing)
    for pair in unexplained():
        return (
            f"in float64 the two agree, but as they are written {pair.name} differs by "
            f"{number(pair.gap.overall, 2)} of its size. Look for code that depends on its dtype, "
            "for whole numbers that overflow, or for a near tie."
        )
    return ""


def _measured(
    entrants: Sequence[Entrant], values: Search, gradients: Search | None, own: list[OwnPrecision]
) -> PortVerdict:
    """A verdict with its numbers, and no outcome or words yet."""

    def gap(search: Search) -> float | None:
        pairs = (search.start if search.differences else search.standing).pairs
        return _finite(largest_gap([x for x in pairs if x.is_gradient == (search is gradients)]))

    written = of_outputs(entrants[0].written, entrants[1].written, values.start.runs.order)
    last, of_values = gradients or values, gap(values)
    return PortVerdict(
        Outcome.INCONCLUSIVE,
        "",
        dtype=" and ".join(dict.fromkeys(each.dtype for each in own)),
        digits=None if of_values is None else _digits(of_values),
        differences=tuple(last.differences),
        complete=last.is_complete,
        gap=of_values,
        gradient_gap=gap(gradients) if gradients else None,
        own_gap=_finite(largest_gap(written)),
    )


def _how_they_part(found: PortVerdict, in_gradients: bool) -> str:
    count = len(found.differences)
    places = f"{count} places" if count > 1 else "one place"
    if in_gradients:
        return f"the values agree, but the gradients part in {places}."
    gap = f" The outputs differ by {number(found.gap, 2)} of their size." if found.gap else ""
    return f"the two part in {places}.{gap}"


def _described(differences: list[Difference]) -> Iterator[str]:
    for position, difference in enumerate(differences, 1):
        yield from wording.described(difference, position if len(differences) > 1 else None)


def _digits_shared(
    found: PortVerdict, entrants: Sequence[Entrant], own: list[OwnPrecision]
) -> Iterator[str]:
    gap = found.gradient_gap
    gradients = "" if gap is None else f", and the gradients to {_digits(gap)}"
    yield f"In float64 the outputs agree to {found.digits} digits{gradients}."
    errors = [
        f"the {name} ({entrant.side.library.value}, {each.dtype}) is "
        + (f"off by {number(each.error, 1)}" if math.isfinite(each.error) else "not finite")
        for name, entrant, each in zip(wording.SIDES, entrants, own, strict=True)
    ]
    yield f"As they are written, {' and '.join(errors)}."


def _finite(gap: float) -> float | None:
    return gap if math.isfinite(gap) else None


def _digits(gap: float) -> int:
    return max(0, math.floor(-math.log10(max(gap, 1e-16))))
