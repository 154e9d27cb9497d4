"""From a request to one explicit call, and to its verdict.

Where the functions can be read in several ways, a rough look at their slopes tells which is meant.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from operator import attrgetter

import numpy as np

from study.check.gradients import modes
from study.check.gradients.by_differences.measure import by_differences
from study.check.gradients.call import Call, Returns
from study.check.gradients.checker import check
from study.check.gradients.least_squares.loss import LOSSES, SquaredError
from study.check.gradients.least_squares.method import LocalMethod
from study.check.infer import by_autodiff, by_hand, least_squares
from study.check.infer.arrangements import Arrangement, Ones
from study.check.infer.attempts import Attempt, attempts
from study.check.infer.example import device_of
from study.check.infer.readings import Reading, is_by_autodiff, misfit, readings
from study.check.infer.request import Request
from study.check.mistakes import Mistake
from study.check.running.loop_limit import Endless
from study.check.running.state import ONE_AT_A_TIME, Surroundings
from study.check.running.trees import is_array, leaves
from study.check.tolerances import APPROXIMATE
from study.check.verdict import Verdict
from study.errors import BadInput, CallFailed, own_faults_admitted
from study.text import number, rounded_up

MOST_CANDIDATES = 16
ROUGH = 1e-3  # slopes that are this near are the same, for telling readings apart
RAISES, RIGHT = -1.0, 1.0  # the worst and the best `fit`


def verdict_for(request: Request) -> Verdict:
    """The verdict. A FAIL also gives any option that makes it a pass, in case that was meant."""
    with own_faults_admitted(), handed_over(request) as (request, surroundings):
        chosen = _chosen(_candidates(request, surroundings))
        verdict = check(_explicit_call(chosen))
        for other, advice in _alternatives(chosen, verdict):
            with suppress(BadInput):
                if check(_explicit_call(_chosen(_candidates(other, surroundings)))).passed:
                    return replace(verdict, lines=(*verdict.lines[:-1], advice, verdict.lines[-1]))
        return verdict


def _alternatives(chosen: "Candidate", verdict: Verdict) -> Iterator[tuple[Request, str]]:
    """Requests that could pass where this one fails, each with the advice to give if it does."""
    request, example = chosen.request, chosen.attempt.example
    if chosen.reading is None and verdict.cause in (Mistake.MISSING, Mistake.STOPPED):
        right = set(verdict.varied) - set(verdict.wrong_by)
        if kept := [k for k, name in enumerate(example.names) if name in right]:
            wrt = by_hand.names_for_wrt(example, kept)
            advice = f"If that is meant, give {by_hand.as_wrt(example, kept)}."
            yield replace(request, wrt=wrt), advice
    may_be_meant = verdict.cause in (Mistake.UNKNOWN, Mistake.STEP, Mistake.STOPPED)
    if may_be_meant and verdict.gap and verdict.gap < APPROXIMATE:
        rtol = number(rounded_up(2 * verdict.gap), 1)
        advice = f"If it is approximate on purpose, give rtol={rtol} or --rtol {rtol}."
        yield replace(request, options=replace(request.options, rtol=float(rtol))), advice


@contextmanager
def handed_over(request: Request) -> Iterator[tuple[Request, Surroundings]]:
    """Inside, autodiff is switched on. Afterwards, all that the functions reach is as it was."""
    with ONE_AT_A_TIME, ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
        if sys.modules.keys() & {"flax", "equinox"}:
            from study.check.infer.jax_weights import with_module_as_argument

            request = with_module_as_argument(request)
        given = [(str(path[0]), leaf) for path, leaf in leaves(request.arguments or {})]
        objects = [(name, leaf) for name, leaf in given if not is_array(leaf)]
        surroundings = stack.enter_context(Surroundings(*request.functions, named=objects))
        surroundings.refuse_lazy_modules()
        arrays = [leaf for _, leaf in [*given, *surroundings.parameters] if is_array(leaf)]
        if "cuda" in {device_of(array) for array in arrays}:
            request = replace(request, device="cuda")
        yield request, surroundings


@dataclass(frozen=True)
class Candidate:
    """One way to call the user's functions and to read their results."""

    request: Request
    surroundings: Surroundings
    attempt: Attempt
    reading: Reading | None  # None for autodiff

    @cached_property
    def call(self) -> Call:
        if self.reading is None:
            return by_autodiff.call_of(self.request, self.attempt, self.surroundings)
        return by_hand.call_of(self.request, self.attempt, self.reading, self.surroundings)

    @cached_property
    def fit(self) -> float:
        """From RAISES to RIGHT: roughly how much of the derivative is right, if it is read so."""
        call, groups = self.call, 2 if self.attempt.arrangement is None else 64
        try:
            claims = [modes.first_order(call)]
            if call.returns is Returns.GRADIENT_AND_DIAGONAL:
                claims += islice(modes.diagonals(call, claims[0]), 1)
            measurements = [by_differences(claim, claim.start, "", groups) for claim in claims]
        except (BadInput, CallFailed, Endless):
            return RAISES
        fits = []
        for measurement in measurements:
            if measurement is None or not np.isfinite(measurement.error).all():
                return 0
            doubt = np.where(np.isfinite(measurement.doubt), measurement.doubt, -np.inf)
            sizes = measurement.entries.spread(measurement.sizes)
            near = np.abs(measurement.error) <= np.fmin(doubt, measurement.size / 4) + ROUGH * sizes
            with np.errstate(all="ignore"):
                ratios = measurement.received / measurement.true
            is_multiple = len(ratios) > 1 and np.allclose(ratios, ratios[0], ROUGH, 0)
            fits.append(max(near.mean(), 0.9 * is_multiple))
        return float(np.mean(fits))

    @property
    def by(self) -> list[int]:
        """The leaves that a derivative by hand is by, in the order of its results."""
        assert self.reading is not None
        return by_hand.in_result_order(self.attempt, self.reading)

    def is_rival_of(self, first: "Candidate") -> bool:
        """A pass on one feature would say nothing of a failure on many."""
        a, b = (each.attempt.arrangement or Arrangement() for each in (self, first))
        return (a.one_feature, a.classes) == (b.one_feature, b.classes)


def _explicit_call(chosen: Candidate) -> Call:
    request, surroundings = chosen.request, chosen.surroundings
    call, attempt, reading = chosen.call, chosen.attempt, chosen.reading
    if reading is None or reading.returns is not Returns.GRADIENT:
        return call
    convention = least_squares.convention_of(request, attempt, reading)
    surroundings.put_back()
    notes = least_squares.overruling(request, convention) if reading.loss else []
    if convention is None:
        return replace(call, notes=(*call.notes, *notes))
    probing = least_squares.probing_of(request, attempt, reading, convention)
    notes.append(least_squares.held_to(convention))
    return replace(call, probing=probing, notes=(*call.notes, *notes))


def for_the_study(request: Request) -> tuple[LocalMethod, SquaredError]:
    """For `compare`, which needs a least-squares gradient that takes a table of any shape."""
    with handed_over(request) as (request, surroundings):
        for attempt in attempts(request, surroundings):
            arrangement = attempt.arrangement or Arrangement()
            if (
                is_by_autodiff(attempt)
                or arrangement.ones is not Ones.IN_TABLE
                or arrangement.one_feature
            ):
                continue
            for reading in readings(attempt) or _however_shaped(attempt):
                if convention := least_squares.convention_of(request, attempt, reading):
                    method = least_squares.method_of(attempt, reading)
                    notes = (
                        *least_squares.overruling(request, convention),
                        least_squares.held_to(convention),
                    )
                    return replace(method, about=replace(method.about, notes=notes)), convention
    raise BadInput(
        "The study takes a gradient(w, X, y) for a table of any shape, of the loss "
        f"{', or '.join(each.formula for each in LOSSES)}. For anything else, run gradstudy check."
    )


def _candidates(request: Request, surroundings: Surroundings) -> Iterator[Candidate]:
    """The likeliest first. If no attempt has a reading, it says why."""
    first, has_any = None, False
    for attempt in attempts(request, surroundings):
        first = first or attempt
        if request.only_autodiff and not is_by_autodiff(attempt):
            raise BadInput(
                f"{attempt.last.caller.name} ran in NumPy, which has no autodiff. Give it tensors "
                "or JAX arrays, or check a gradient of your own with assert_gradient."
            )
        if attempt.gradient and not attempt.example.floats(attempt.wrt):
            raise BadInput("There is no float among the inputs to take the derivative by.")
        for reading in [None] if is_by_autodiff(attempt) else readings(attempt):
            has_any = True
            yield Candidate(request, surroundings, attempt, reading)
    assert first is not None
    if not has_any:
        if not (shapeless := _however_shaped(first)):
            raise misfit(first)
        yield Candidate(request, surroundings, first, shapeless[0])


def _however_shaped(attempt: Attempt) -> list[Reading]:
    """A gradient of least squares on our plainest inputs is by w, even if its shape is wrong."""
    if attempt.loss or attempt.arrangement != Arrangement():
        return []
    return [Reading(None, [], attempt.example.floats(attempt.wrt), [()])]


def _chosen(candidates: Iterator[Candidate]) -> Candidate:
    first = next(candidates)
    if first.attempt.arrangement is None:
        return _chosen_for_example(first, list(islice(candidates, MOST_CANDIDATES)))
    tried: list[Candidate] = []
    for candidate in chain([first], candidates):
        running = [each for each in tried if each.fit > RAISES]
        if running and not candidate.is_rival_of(running[0]):
            continue
        tried.append(candidate)
        if candidate.fit == RIGHT or len(tried) == MOST_CANDIDATES:
            break
    return max(tried, key=lambda candidate: candidate.fit)


def _chosen_for_example(first: Candidate, others: list[Candidate]) -> Candidate:
    """A name may break a tie. But if the result is right by other arguments, we ask."""
    if not others or first.fit == RIGHT:
        return first
    assumed = first.by
    best_alike = max(
        (each for each in (first, *others) if each.by == assumed), key=attrgetter("fit")
    )
    right = next((other for other in others if other.fit == RIGHT), None)
    if best_alike.fit == RIGHT or right is None:
        return best_alike
    raise _question(first, right)


def _question(first: Candidate, right: Candidate) -> BadInput:
    example, returns = first.attempt.example, right.call.returns
    meant, assumed = (", ".join(example.names[k] for k in each.by) for each in (right, first))
    as_what = "" if first.call.returns is returns else f" as the {first.call.returns.value}"
    how = f"give {by_hand.as_wrt(example, right.by)}"
    if returns is Returns.GRADIENT_AND_DIAGONAL:
        how += ", or call the arguments preds and labels"
    return BadInput(
        f"The result is right as the {returns.value} by {meant}, and wrong{as_what} by {assumed}. "
        f"If you mean {meant}, {how}."
    )
