"""The pass that holds what each operation really returned to its exact value.

That shows where the digits went. It also guards the user: if an operation's real result is far
from ours though its inputs were good, then it is our rule that is wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from study.check.exact.real_run import RealRun
from study.check.exact.steps import Apply, Origin, Step
from study.check.exact.tape import Tape
from study.check.running.source_lines import Operation
from study.check.running.trees import finfo
from study.check.tolerances import LEEWAY

STEEP_AT_ONE = ("arcsin", "arccos", "arccosh")


@dataclass(frozen=True)
class Culprit:
    """The operation that cost the most digits."""

    operation: Operation
    real: float
    exact: float
    chain: tuple[str, ...] = ()  # every operation that the error came through, or came from
    is_near_one: bool = False  # one of its operands is, as in 1 − p
    is_step_back: bool = False  # autodiff made it, so its line shows no such operation
    edge: tuple[str, float] | None = (
        None  # a function on its line, and where it is infinitely steep
    )


@np.errstate(all="ignore")
def misread(tape: Tape, steps: Sequence[Step], kernel_error: float) -> Operation | None:
    """The first operation among those of `steps` that does not return what our rule for it gives.

    A kernel may be off by `kernel_error` of its largest number, besides its rounding.
    """
    if not steps:
        return None
    span = range(steps[0].first, steps[-1].first + steps[-1].count + 1)
    for operation, first, inputs, output, real in _real_run(tape).returned:
        if first not in span:
            continue
        cells = np.concatenate([output[:0], *(each.ravel() for each in inputs)])
        doubt = float(_errors(tape, cells).max(initial=0))
        exact, info, values = tape.floats(output), finfo(real.dtype), real.astype(np.float64)
        sizes = np.abs(np.concatenate([exact, tape.floats(cells)]))
        share = LEEWAY * (doubt + float(info.eps)) + kernel_error
        allowed = share * sizes[np.isfinite(sizes)].max(initial=0)
        both = np.isfinite(values) & np.isfinite(exact)
        if doubt < 1 / LEEWAY and (np.abs(values - exact)[both] > allowed + float(info.tiny)).any():
            return operation
    return None


def culprit(tape: Tape, cell: int, roundoff: float) -> Culprit | None:
    """Follows the worst error back from `cell`, to the operation that raised it the most."""
    run, found, most, chain = _real_run(tape), None, 16.0, []
    at = np.array([cell])
    while len(at) and (maker := run.makers(at)[0]) >= 0:
        operation, sources = run.returned[maker].operation, _observed_sources(tape, int(at[0]))
        chain.append(operation.name)
        errors = _errors(tape, sources)
        growth = _errors(tape, at)[0] / max(errors.max(initial=0), roundoff)
        if growth > most:
            exact = float(tape.balls.values[at[0]])
            is_near_one = bool(np.isclose(np.abs(tape.floats(sources)), 1, 0.01).any())
            found, most = (
                Culprit(operation, float(run.reals(at)[0]), exact, (), is_near_one),
                growth,
            )
        at = sources[np.argsort(-errors, kind="stable")[:1]]
    return found and replace(found, chain=tuple(chain))


def edge_among(tape: Tape, steps: Sequence[Step]) -> tuple[str, float] | None:
    """The operation and the argument of a step that has a value there, but an infinite slope."""
    for step in steps:
        if isinstance(step, Apply) and step.function in STEEP_AT_ONE:
            values = tape.floats(step.inputs[0])[tape.origins[step.inputs[0]] == Origin.VARIED]
            if len(on_edge := values[np.abs(values) == 1]):
                return step.operation.name, float(on_edge[0])
    return None


def _real_run(tape: Tape) -> RealRun:
    assert tape.real_run is not None, "only an audited tape has real values"
    return tape.real_run


@np.errstate(all="ignore")
def _errors(tape: Tape, cells: np.ndarray) -> np.ndarray:
    """Relative, with 1 for no correct digit, and 2 for NaN or an infinity that isn't due."""
    exact, real = tape.floats(cells), _real_run(tape).reals(cells)
    errors = np.where(real == exact, 0, np.fmin(np.abs(real / exact - 1), 1))
    return np.where(np.isfinite(real) | ((real == exact) & ~tape.balls.finite[cells]), errors, 2)


def _observed_sources(tape: Tape, cell: int) -> np.ndarray:
    """The nearest cells with a real value: one operation may be several steps."""
    found, waiting, seen = list[int](), [cell], set[int]()
    while waiting:
        inner = waiting.pop()
        step = tape.steps[tape.step_of(inner)]
        sources = np.array(sorted(set(step.sources(np.array([inner - step.first]))) - seen), int)
        seen.update(sources)
        observed = _real_run(tape).makers(sources) >= 0
        found += sources[observed].tolist()
        waiting += sources[~observed].tolist()
    return np.array(found, int)
