"""Which step of a backward pass is wrong. At a generic point, a number shows what made it.

Each intermediate of the function has a true cotangent. If the gradient's code has worked those
numbers out, it is right from the result back to there. Each also has a true tangent, as the inputs
move along a random direction. If the code has values to which its answer along that direction
responds by those numbers, it is right from there back to the inputs. The fault lies in between.

Numbers are matched one by one, so their order doesn't matter, and code may go row by row. A number
that we fail to match only leaves more steps under suspicion.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from study import SEED
from study.check.exact.derivative import derivative
from study.check.exact.evaluation import Assumptions, evaluated, midpoints
from study.check.exact.precision import working_precision
from study.check.exact.steps import ZERO, Origin, Step
from study.check.exact.tape import MOST_WORK
from study.check.frameworks import Library
from study.check.gradients import points
from study.check.gradients.by_replay.recording import Replay, replay_claim
from study.check.gradients.claim import Claim, Mode
from study.check.gradients.measurement import Measurement
from study.check.gradients.solver_tolerance import iterates
from study.check.mistakes import Diagnosis, Mistake
from study.check.running.source_lines import Place
from study.errors import Unreplayable

EXACTLY = Assumptions(bits=256, constants=None)
MOVE, NOISE, SAME = 2.0**-100, 2.0**-90, 1e-12
MOST_ARRAYS, MOST_LINES = 6, 3


@dataclass(frozen=True)
class Flow:
    """For each cell, a cotangent and a tangent. Their product is what passes through the cell."""

    cotangents: np.ndarray
    tangents: np.ndarray


@dataclass(frozen=True)
class Suspects:
    """The lines among which a step back is wrong."""

    lines: list[Place]  # of the function
    right_until: str  # a line of the gradient, or one operation of it; empty if none is known
    are_indexed: bool  # their operands were picked by indices, which leaves no step on the tape

    def told(self) -> Diagnosis:
        return Mistake.STEP.told(
            self.lines[-1],
            right=f"Right as far as {self.right_until}.\n" if self.right_until else "",
            lines=" or ".join(f"{place}, `{place.code}`," for place in self.lines),
            indexing=" or through the indexing before it," * self.are_indexed,
        )


def wrong_step(claim: Claim, first: Measurement) -> Suspects | None:
    """The few lines of the function among which a step back is wrong, if the numbers show them."""
    if claim.mode is not Mode.GRADIENT or first.replay is None or iterates(claim, first):
        return None
    try:
        replay = replay_claim(claim, points.beside(claim, first.point), EXACTLY, MOST_WORK / 8)
    except Unreplayable:
        return None
    if replay.formula is None:
        return None
    wrong = [claim.entries.names.index(name) for name in first.wrong_by()][-MOST_ARRAYS:]
    with working_precision(EXACTLY.bits):
        found = [_suspects(replay, *flows) for flows in _flows(claim, replay, wrong)]
    best = min(filter(None, found), key=lambda each: len(each.lines), default=None)
    if best and claim.autodiff and claim.function.library is Library.JAX:
        best = replace(best, right_until="")  # JAX files a backward rule under its caller's line
    return best if best and len(best.lines) <= MOST_LINES else None


def _flows(claim: Claim, replay: Replay, arrays: list[int]) -> list[tuple[Flow, Flow]]:
    """The true flow and the claimed one, along a random direction in each of these arrays."""
    tape, rng, flows = replay.tape, np.random.default_rng(SEED), []
    assert replay.formula is not None
    cells, tape.most_work = np.arange(tape.size), np.inf
    values = tape.balls.values[cells]
    cotangents = _clean(tape.floats(derivative(tape, replay.results, replay.weights, cells)))
    tape.origins[ZERO + 1 : len(cells)] = Origin.VARIED  # a cotangent may be a constant
    for k in arrays:
        block, last = claim.entries.blocks[k], replay.function_steps[-1]
        direction = rng.uniform(1, 2, block.stop - block.start)
        true, claimed = (tape.floats(x[block]) @ direction for x in (replay.slopes, replay.formula))
        if not abs(claimed - true) > 1000 * SAME * abs(true):  # it was wrong only on a corner
            continue
        moves = {claim.varied[k]: MOVE * direction}
        moved = evaluated(replay.function_steps, replace(EXACTLY, moves=moves))
        own, tangents = slice(last.first + last.count), np.zeros(len(cells))
        tangents[own] = midpoints(moved.values[own] - values[own]) / MOVE
        responses = derivative(tape, replay.formula[block], tape.constant(direction), cells)
        by_code = Flow(_clean(midpoints(values)), _clean(tape.floats(responses)))
        flows.append((Flow(cotangents, _clean(tangents)), by_code))
    return flows


def _clean(numbers: np.ndarray) -> np.ndarray:
    """The numbers, with zeros where terms have cancelled."""
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    return np.where(np.abs(numbers) < NOISE * np.median(sizes if len(sizes) else 0), 0, numbers)


def _among(numbers: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """For each number, the first position in `pool` that has it but for its sign; or −1."""
    sizes, positions = np.unique(np.append(np.abs(pool), np.inf), return_index=True)
    at = np.searchsorted(sizes, np.abs(numbers) * (1 - SAME)).clip(max=len(sizes) - 1)
    return np.where((numbers != 0) & (sizes[at] < np.abs(numbers) * (1 + SAME)), positions[at], -1)


def _factors(steps: Sequence[Step], true: Flow) -> list[float]:
    """What a cotangent may be scaled by, since people put the 1/n and the 2 where they like."""
    of_steps = (np.abs(true.cotangents[step.cells]) for step in steps)
    uniform = [each[0] for each in of_steps if len(each) > 1 and (each == each[0]).all()]
    return list(dict.fromkeys(k / x for x in [1, *uniform[-4:]] if x for k in (1, 0.5, 2)))


def _suspects(replay: Replay, true: Flow, claimed: Flow) -> Suspects | None:
    tape, steps = replay.tape, [step for step in replay.function_steps if step.inputs]
    is_live = (true.cotangents != 0) & (true.tangents != 0)
    is_used = (claimed.cotangents != 0) & (claimed.tangents != 0)
    cotangents, tangents = claimed.cotangents * is_used, claimed.tangents * is_used
    factors = _factors(steps, true)
    holders = np.array([_among(true.cotangents * x, cotangents) for x in factors])
    has_tangent = np.array([_among(true.tangents / x, tangents) >= 0 for x in factors])
    due, passing = true.cotangents * true.tangents, cotangents * tangents
    has_product = np.where(due > 0, *(_among(due, (x * passing).clip(0)) >= 0 for x in (1, -1)))
    leaks = (true.cotangents == 0) & has_tangent.any(axis=0)  # as where a ReLU's mask is left out

    # Right from the result: a step whose cotangent is there, and all that is made from it.
    from_result, from_inputs = np.zeros((2, len(is_live)), bool)
    last_right: list[Step] = []  # of the gradient, the furthest back first
    for step in steps:
        if len(live := step.first + np.flatnonzero(is_live[step.cells])):
            held = holders[:, live][(holders[:, live] >= 0).all(axis=1)]
            from_inputs[live] = has_tangent[:, live].all(axis=1).any()
            if len(held) and from_inputs[live[0]] and not has_product[live].all():
                return None  # both halves are there: the fault is a factor, or the entries' order
            from_result[live] = len(held) or any(from_result[x].any() for x in step.inputs)
            last_right += [tape.steps[tape.step_of(cells.max())] for cells in held[:1]]

    # Right from the inputs: a step whose tangent is there, and all that it is made from.
    suspects = []
    for step in reversed(steps):
        operands = np.concatenate([cells.ravel() for cells in step.inputs])
        if leaks[operands].any() and not leaks[step.cells].any():
            suspects.append(step)
        if from_inputs[step.cells].any():
            from_inputs[operands] = True
        elif is_live[step.cells].any() and (is_live[operands] > from_result[operands]).any():
            suspects.append(step)

    places = {step.operation.place for step in suspects}
    lines = sorted(filter(None, places))
    worked_out = (x for x in last_right[:1] if x.inputs and x in replay.gradient_steps)
    until = next(worked_out, None)
    others = {step.operation.place for step in steps if is_live[step.cells].any()}
    others.add(until.operation.place if until else None)
    if not lines or None in places or others <= {*places, None}:  # that would narrow nothing down
        return None
    counts = (np.unique(x[is_live[x]], return_counts=True)[1] for s in suspects for x in s.inputs)
    are_indexed = any(len(set(each)) > 1 for each in counts)
    return Suspects(lines, _named(until, replay.gradient_steps) if until else "", are_indexed)


def _named(step: Step, steps: Sequence[Step]) -> str:
    """The step's line; or only its operation, if the line goes on and may be the wrong one."""
    if (place := step.operation.place) is None:
        return ""
    following = (each for each in steps[steps.index(step) + 1 :] if each.inputs)
    rest_of_line = takewhile(lambda each: each.operation.place == place, following)
    is_last = all(each.operation == step.operation for each in rest_of_line)
    return f"{'' if is_last else f'one `{step.operation.name}` on '}{place}, `{place.code}`"
