"""The pass that tells a solver from closed-form code: some line of it settles as it repeats."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from study.check.exact.steps import Apply, Compare, Origin, Product, Step
from study.check.exact.tape import Tape
from study.check.tolerances import CONVERGED, NARROWING, SMALL_STEP

ROUNDS = 3  # the fewest that show a trend


def iterates(tape: Tape, steps: Sequence[Step]) -> bool:
    """Whether it converges, or goes on in small steps as the solver of an ODE does."""
    return narrows_down(tape, steps) or _settles(tape, steps, SMALL_STEP)


def converges(tape: Tape, steps: Sequence[Step]) -> bool:
    """Whether a loop has nearly stopped changing its result."""
    return narrows_down(tape, steps) or _settles(tape, steps, CONVERGED)


def narrows_down(tape: Tape, steps: Sequence[Step]) -> bool:
    """Whether a comparison is repeated with an ever smaller gap, as in a bisection."""
    for rounds in _repeats([step for step in steps if isinstance(step, Compare)]):
        first, *later = (_gap(tape, step) for step in (rounds[0], *rounds[-2:]))
        if max(later) < first and later[-1] < NARROWING * first:
            return True
    return False


@np.errstate(all="ignore")
def has_arrived(tape: Tape, steps: Sequence[Step]) -> bool:
    """Whether a result is at its limit in each entry, if its changes keep shrinking as they did."""
    for first, second, last in _iterates_of(tape, steps):
        before, change = np.abs(second - first), np.abs(last - second)
        is_still = change <= np.spacing(np.abs(last)) * 64
        if (is_still | (change**2 < CONVERGED * np.abs(last) * (before - change))).all():
            return True
    return False


def _settles(tape: Tape, steps: Sequence[Step], share: float) -> bool:
    """Whether a result stays within that share of its own last value."""
    return any(
        all(np.linalg.norm(b - a) < share * np.linalg.norm(b) for a, b in pairwise(values))
        for values in _iterates_of(tape, steps)
    )


def _iterates_of(tape: Tape, steps: Sequence[Step]) -> Iterator[list[np.ndarray]]:
    """The last values of each result that is made from its own last value, by more than adding."""
    depths = np.zeros(tape.size, np.int32)  # the most steps other than sums on a way to each cell
    for step in (step for step in steps if step.inputs and step.count):
        is_sum = not isinstance(step, Product | Apply) or _adds(step)
        depth = max(int(depths[cells].max(initial=0)) for cells in step.inputs) + (not is_sum)
        depths[step.cells] = depth * (tape.origins[step.cells] == Origin.VARIED)
    for rounds in _repeats([step for step in steps if isinstance(step, Product | Apply)]):
        last = rounds[-ROUNDS:]
        is_chain = all(depths[a.cells].max() < depths[b.cells].max() for a, b in pairwise(last))
        if is_chain and _adds_up(last, depths) and _has_moved(tape, rounds):
            yield [tape.floats(np.arange(step.count) + step.first) for step in last]


def _has_moved(tape: Tape, rounds: Sequence[Step]) -> bool:
    """The powers of 1 settle too, and are no solver."""
    first, last = (tape.floats(np.arange(rounds[k].count) + rounds[k].first) for k in (0, -1))
    return not np.array_equal(first, last)


def _adds(step: Step) -> bool:
    return isinstance(step, Apply) and step.function in ("add", "subtract", "negative")


def _adds_up(rounds: Sequence[Step], depths: np.ndarray) -> bool:
    """Whether each round is equally far from the last, as the rounds of one loop are."""
    return len({depths[b.cells].max() - depths[a.cells].max() for a, b in pairwise(rounds)}) == 1


def _repeats(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """The steps that one operation of one line made, again and again."""
    sites: dict[tuple, list[Step]] = defaultdict(list)
    for step in steps:
        if step.operation.place and step.inputs[0].size:
            kind = step.turn if isinstance(step, Compare) else getattr(step, "function", "")
            sites[step.operation, kind, step.count].append(step)
    return (rounds for rounds in sites.values() if len(rounds) >= ROUNDS)


def _gap(tape: Tape, step: Step) -> float:
    return float(np.abs(tape.floats(step.inputs[0]) - tape.floats(step.inputs[1])).max())
