"""The pass that reads a replay's decisions: its branches, its ties and its guards."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from study.check.exact.steps import Apply, Compare, Origin, Step
from study.check.exact.tape import Tape
from study.check.running.source_lines import Operation, is_installed
from study.check.tolerances import EXPONENT_LIMIT, HUGE_LIMIT, TINY_LIMIT

EXPONENTIALS = {"exp", "expm1", "expit", "sinh", "cosh", "tanh", "power"}
_BARE_COMPARISONS = re.compile(r"[lg][te]|(less|greater).*")
_CHOICES = re.compile(rf"{_BARE_COMPARISONS.pattern}|max(imum)?|min(imum)?|clamp.*|abs.*|relu")
_WRITTEN_CHOICES = re.compile(r"[<>]|\b(where|clip|clamp|abs|relu|sign|m(ax|in)imum)\b")

Site = tuple[Operation, int]  # an operation, and which of its comparisons


class Caught(NamedTuple):
    """The cells that an operation found on a corner, or beyond a guard."""

    operation: Operation
    cells: np.ndarray  # a row for each comparison or pole

    def one_by_one(self) -> list["Caught"]:
        return [Caught(self.operation, row[None]) for row in self.cells]


def comparisons(steps: Sequence[Step]) -> Iterator[Compare]:
    """Those that were about cells that vary."""
    return (step for step in steps if isinstance(step, Compare) and len(step.signs))


def is_choice(operation: Operation) -> bool:
    """Whether the user's own line shows a branch, unlike a softmax that only looks for its top."""
    name, place = operation
    if place is None or is_installed(place.file):
        return False
    return bool(_CHOICES.fullmatch(name) and _WRITTEN_CHOICES.search(place.code))


def outcomes(steps: Sequence[Step]) -> dict[Site, set[float]]:
    """The signs that each comparison came out with."""
    found: dict[Site, set[float]] = defaultdict(set)
    for step in comparisons(steps):
        found[step.operation, step.turn].update(np.unique(step.signs).tolist())
    return found


def ties(tape: Tape, steps: Sequence[Step]) -> list[Caught]:
    """Comparisons that a tiny move would settle either way, and poles."""
    found = [_caught(step, step.close) for step in comparisons(steps) if step.close.any()]
    for step, entries in tape.balls.poles:
        cells = step.inputs[step.function == "divide"][entries]
        if step.first <= steps[-1].first and (tape.origins[cells] == Origin.VARIED).any():
            found.append(Caught(step.operation, cells[:, None]))
    return found


def turns_on_rounding(steps: Sequence[Step]) -> bool:
    """Whether a comparison would go the other way if a constant had been rounded otherwise."""
    return any((step.close & (step.signs != 0)).any() for step in comparisons(steps))


def guards(tape: Tape, steps: Sequence[Step], results: np.ndarray) -> list[Caught]:
    """The values that a clip against overflow has caught, so that the results are flat by them.

    Either the limit goes on in a value's place, or the value is dropped where others go on.
    """
    found, limits = (
        [],
        [(step, limit) for step in comparisons(steps) if (limit := _limit_of(tape, step))],
    )
    if not limits:
        return []
    exponents = [step.inputs[-1] for step in steps if _is_exponential(step)]
    in_results, in_exponent = upstream(tape, [results]), upstream(tape, exponents)
    goes_on = defaultdict[Site, bool](bool)  # which the values in a loop's test never do
    for step, (side, _, needs_exponential) in limits:
        into = in_exponent if needs_exponential else in_results
        goes_on[step.operation, step.turn] |= into[step.inputs[1 - side]].any()
    for step, (side, beyond, needs_exponential) in limits:
        is_clipped = (in_exponent if needs_exponential else in_results)[step.inputs[side]]
        is_dropped = ~in_results[step.inputs[1 - side]] & goes_on[step.operation, step.turn]
        if (caught := (step.signs == beyond) & (is_clipped | is_dropped)).any():
            found.append(_caught(step, caught))
    return found


def may_be_guard(tape: Tape, step: Compare) -> bool:
    """Whether it clips to a limit of the size that guards have. A `<` may pick any formula."""
    limit = None if _BARE_COMPARISONS.fullmatch(step.operation.name) else _limit_of(tape, step)
    return bool(limit and (not limit.needs_exponential or any(map(_is_exponential, tape.steps))))


class _Limit(NamedTuple):
    side: int  # which of the comparison's inputs it is
    beyond: int  # the sign that the comparison has for a value beyond it
    needs_exponential: bool  # to be a guard


def _limit_of(tape: Tape, step: Compare) -> _Limit | None:
    for side, turn in ((1, 1), (0, -1)):
        if (tape.origins[step.inputs[side]] == Origin.VARIED).any():
            continue
        if len(values := np.unique(tape.floats(step.inputs[side]))) > 1:
            continue
        size, outwards = abs(values[0]), turn * int(np.sign(values[0]))
        if 0 < size <= TINY_LIMIT:
            return _Limit(side, -outwards, False)
        if size >= EXPONENT_LIMIT or 0 < 1 - size <= TINY_LIMIT:
            return _Limit(side, outwards, EXPONENT_LIMIT <= size < HUGE_LIMIT)
    return None


def upstream(tape: Tape, cells: Sequence[np.ndarray]) -> np.ndarray:
    """For each cell of the tape, whether it is among `cells` or one of those is made from it."""
    reached = np.zeros(tape.size, bool)
    for each in cells:
        reached[each] = True
    for step in reversed(tape.steps if cells else ()):
        if len(entries := np.flatnonzero(reached[step.cells])):
            reached[step.sources(entries)] = True
    return reached


def feeding(tape: Tape, caught: Sequence[Caught], varied: np.ndarray) -> np.ndarray:
    """For each of the cells `varied`, whether a cell that was caught depends on it."""
    return upstream(tape, [each.cells for each in caught])[varied]


def leading_to(tape: Tape, site: Site, sign: float, varied: np.ndarray) -> np.ndarray:
    """For each of the cells `varied`, whether it leads to that outcome of that comparison."""
    steps = [step for step in comparisons(tape.steps) if (step.operation, step.turn) == site]
    return feeding(tape, [_caught(step, step.signs == sign) for step in steps], varied)


def _caught(step: Compare, where: np.ndarray) -> Caught:
    return Caught(step.operation, np.column_stack([cells[where] for cells in step.inputs]))


def _is_exponential(step: Step) -> bool:
    return isinstance(step, Apply) and step.function in EXPONENTIALS
