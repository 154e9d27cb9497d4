"""The pass that reads a replay's decisions: its branches, its ties and its guards."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from study.check.trace.places import Operation, is_installed
from study.check.trace.steps import Apply, Compare, Origin, Step
from study.check.trace.tape import Tape

TINY_LIMIT = 1e-4  # a limit this near to 0 or ±1 is there to keep a logarithm or a quotient finite
EXPONENT_LIMIT = 10  # one this large, on its way into an exponential, is there against overflow
HUGE_LIMIT = 1e6  # and so is one this large, wherever it goes
EXPONENTIALS = {"exp", "expm1", "expit", "sinh", "cosh", "tanh", "power"}
_CHOICES = re.compile(r"[lg][te]|(less|greater).*|max(imum)?|min(imum)?|clamp.*|abs.*|relu")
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


def guards(tape: Tape) -> list[Caught]:
    """The clips and thresholds against overflow that caught a value."""
    found = []
    for step in comparisons(tape.steps):
        if (beyond := beyond_guard(tape, step)) and (step.signs == beyond).any():
            found.append(_caught(step, step.signs == beyond))
    return found


def beyond_guard(tape: Tape, step: Compare) -> int:
    """The sign with which this comparison comes out beyond a guard; 0 if it is with no guard."""
    for turn, limits in ((1, step.inputs[1]), (-1, step.inputs[0])):
        if (tape.origins[limits] == Origin.VARIED).any():
            continue
        if len(values := np.unique(tape.floats(limits))) > 1:
            continue
        size, outwards = abs(values[0]), turn * int(np.sign(values[0]))
        if 0 < size <= TINY_LIMIT:
            return -outwards
        is_overflow = size >= HUGE_LIMIT or (size >= EXPONENT_LIMIT and _has_exponential(tape))
        if is_overflow or 0 < 1 - size <= TINY_LIMIT:
            return outwards
    return 0


def feeding(tape: Tape, caught: Sequence[Caught], varied: np.ndarray) -> np.ndarray:
    """For each of the cells `varied`, whether a cell that was caught depends on it."""
    reached = np.zeros(tape.size, bool)
    for each in caught:
        reached[each.cells] = True
    for step in reversed(tape.steps if caught else ()):
        if len(entries := np.flatnonzero(reached[step.cells])):
            reached[step.sources(entries)] = True
    return reached[varied]


def leading_to(tape: Tape, site: Site, sign: float, varied: np.ndarray) -> np.ndarray:
    """For each of the cells `varied`, whether it leads to that outcome of that comparison."""
    steps = [step for step in comparisons(tape.steps) if (step.operation, step.turn) == site]
    return feeding(tape, [_caught(step, step.signs == sign) for step in steps], varied)


def _caught(step: Compare, where: np.ndarray) -> Caught:
    return Caught(step.operation, np.column_stack([cells[where] for cells in step.inputs]))


def _has_exponential(tape: Tape) -> bool:
    return any(isinstance(step, Apply) and step.function in EXPONENTIALS for step in tape.steps)
