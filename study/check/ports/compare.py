"""The verdict on two programs: their values first, then their gradients, then their rounding."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from study.check.frameworks import Library
from study.check.ports import gradients as by_weights
from study.check.ports import remarks, wording
from study.check.ports.constants import meant
from study.check.ports.difference import Aside, Cause, Caveat, Difference, PortVerdict, Spot
from study.check.ports.pairs import TIGHT, Pair, likeliest_order, of_outputs, order_of
from study.check.ports.precision import OwnPrecision, casts_that_matter
from study.check.ports.record.journal import Changes, Journal, Made, ancestors, is_inexact
from study.check.ports.record.side import Guard, Holdings, Side
from study.check.ports.runs import LOOSEST, Runs, Standing, Take
from study.check.ports.search import Search
from study.check.ports.sides import side_of
from study.check.ports.weights import Weights, name_of
from study.check.ports.wording import SIDES
from study.check.program import quietly
from study.check.rerun import CannotWiden
from study.check.trace.places import failure_of
from study.check.verdict import Outcome
from study.errors import BadInput
from study.text import number

_SEED = 0


def assert_same(
    first: Callable, second: Callable, *args: Any, gradients: bool = True
) -> PortVerdict:
    """Raise AssertionError, with the lines where they part, unless the two are the same at `args`.

    Each is a function or a module in NumPy, JAX or PyTorch, with its own weights in its own layout,
    and gets `args` as its own arrays. If the values agree, so must the `gradients` by the inputs
    and the weights. Raises ValueError for code that draws random numbers or can't be followed.
    """
    __tracebackhide__ = True
    verdict = compare(first, second, *args, gradients=gradients)
    if not verdict.passed:
        raise AssertionError(str(verdict))
    return verdict


def compare(first: Callable, second: Callable, *args: Any, gradients: bool = True) -> PortVerdict:
    """Whether `first(*args)` and `second(*args)` are the same mathematics, and where they part.

    It is `assert_same` without the AssertionError.
    """
    return compare_guarded([first, second], args, gradients, [nullcontext, nullcontext])


def compare_guarded(
    functions: list, args: tuple, gradients: bool, guards: list[Guard]
) -> PortVerdict:
    """The same, with each call of either function inside its guard."""
    with ExitStack() as stack, quietly():
        sides, written = [], []
        for name, function, guard in zip(SIDES, functions, guards, strict=True):
            if not callable(function):
                kind = type(function).__name__
                raise BadInput(f"The {name} must be a function or a module, not a {kind}.")
            around = Holdings(function, args)
            stack.enter_context(around)
            side, outputs = side_of(function, args, around, guard, name)
            stack.callback(side.close)
            sides.append(side)
            written.append(outputs)
        return _Inquiry(sides, written).verdict(gradients)


class _Inquiry:
    def __init__(self, sides: list[Side], written: list[list]) -> None:
        self.sides, self.written = sides, written
        self.asides: list[Aside] = []
        self.differences: list[Difference] = []
        self.is_complete = True

    def verdict(self, with_gradients: bool) -> PortVerdict:
        start = self._first_runs()
        values = self._settled(start)
        gradients = None
        if with_gradients and not (self.differences or self._doubt(values)):
            gradients = self._gradients(values)
        own = [OwnPrecision.of(self.written[k], start.journals[k]) for k in (0, 1)]
        found = PortVerdict(
            Outcome.PASS,
            "",
            dtype=" and ".join(dict.fromkeys(each.dtype for each in own)),
            gap=_finite(_largest((start if self.differences else values).pairs)),
            gradient_gap=_finite(_largest(gradients)) if gradients else None,
            own_gap=_finite(
                _largest(of_outputs(self.written[0], self.written[1], start.runs.order))
            ),
            differences=tuple(self.differences),
            complete=self.is_complete,
        )
        found = replace(found, digits=None if found.gap is None else _digits(found.gap))
        casts = casts_that_matter(own)
        self.asides += [aside for aside, _ in casts]
        if self.differences:
            found = self._failed(found)
        elif doubt := self._doubt(values) or self._doubt(values, gradients):
            found = replace(found, outcome=Outcome.INCONCLUSIVE, headline=doubt)
        else:
            self.asides += [
                *remarks.of_blank_weights(start.runs.weights),
                *remarks.of_blunt_outputs(values.pairs),
                *(() if gradients else remarks.of_lonely_weights(start.runs.weights)),
            ]
            found = self._passed(found, own, any(sets_apart for _, sets_apart in casts))
        asides = tuple(dict.fromkeys(self.asides))
        notes = [""] * bool(asides and self.differences) + [aside.text for aside in asides]
        return replace(found, asides=asides).adding(*notes)

    def _first_runs(self) -> Standing:
        journals = []
        for name, side in zip(SIDES, self.sides, strict=True):
            with _following(name, side):
                journals.append(side.record(Changes()))
            _refuse_random(name, journals[-1])
        order = order_of(journals[0].outputs, journals[1].outputs)
        runs = Runs(self.sides, order, Weights(journals))
        return Standing(runs, (Take(journals[0], {}), Take(journals[1], {})))

    def _settled(self, standing: Standing) -> Standing:
        """Takes away what rounding explains, and notes the differences that are left."""
        standing = self._with_own_epsilons(standing)
        if standing.wrong:
            self._refuse_unsteady()
            standing = self._in_order(self._unrounded(standing))
        return self._searched(standing)

    def _searched(self, standing: Standing) -> Standing:
        if standing.wrong:
            standing.runs.measure_rounding(standing)
        if standing.wrong and (unshared := _nothing_shared(standing.runs.weights)):
            self.differences, self.is_complete = [unshared], False
        elif standing.wrong:
            search = Search(standing)
            search.run()
            self.differences += search.differences
            self.asides += search.asides
            self.is_complete, standing = search.is_complete, search.standing
        return standing

    def _with_own_epsilons(self, standing: Standing) -> Standing:
        """Code that asks for its precision's ε, as PyTorch's RMS norm does, must get that one."""
        for k in (0, 1):
            dtype = OwnPrecision.of(self.written[k], standing.journals[k]).dtype
            other = OwnPrecision.of(self.written[1 - k], standing.journals[1 - k]).dtype
            is_meant = other == "float64" and 2.0**-52 in _numbers(standing.journals[1 - k])
            if dtype != "float64" and 2.0**-52 in _numbers(standing.journals[k]) and not is_meant:
                standing = standing.changed(k, numbers={2.0**-52: 2.0**-23})
        return standing

    def _unrounded(self, standing: Standing) -> Standing:
        """Gives both the same constants and weights where those differ only by their rounding."""
        weights, numbers = standing.runs.weights, list(map(_numbers, standing.journals))
        self.asides += remarks.of_rounded_weights(weights)
        for k in (0, 1):
            swaps = {x: meant(x, numbers[1 - k]) for x in sorted(numbers[k])}
            swaps = {rounded: exact for rounded, exact in swaps.items() if rounded != exact}
            self.asides += remarks.of_rounded_constants(k, swaps)
            if swaps or weights.rounded[k]:
                standing = standing.changed(k, numbers=swaps, sources=weights.rounded[k])
        return standing

    def _in_order(self, standing: Standing) -> Standing:
        """Outputs that are right but for changing places are a difference of their own."""
        if len(standing.wrong) < 2:
            return standing
        order = likeliest_order(standing.journals[0].outputs, standing.journals[1].outputs)
        other = Standing(replace(standing.runs, order=order), standing.takes)
        moved = [k for k, n in enumerate(order) if n != standing.runs.order[k]]
        if moved and all(other.pairs[k].gap.overall < TIGHT for k in moved):
            subject = f"that {wording.listed([other.pairs[k].name for k in moved])} change places"
            self.differences.append(Difference(Cause.OUTPUT_ORDER, Spot(), Spot(), subject=subject))
            return other
        return standing

    def _refuse_unsteady(self) -> None:
        for name, side, before in zip(SIDES, self.sides, self.written, strict=True):
            again = of_outputs(before, side.run_as_written(), list(range(len(before))))
            if _largest(again) > 0:
                raise BadInput(
                    f"The {name} gives other numbers each time it is called, so it can't be "
                    "compared. If it draws random numbers, pass them in as an argument."
                )

    def _gradients(self, values: Standing) -> list[Pair] | None:
        """The gradients side by side, if both can give them, after noting their differences."""
        try:
            standing = self._backward_runs(values)
        except _NoGradients as reason:
            self.asides.append(Aside(Caveat.NO_GRADIENT, f"Gradients were not compared: {reason}."))
            return None
        after = self._searched(standing)
        slopes = [take.slopes for take in after.takes]
        if not self.differences:
            self.asides += remarks.of_gradients_left_out(
                by_weights.left_out(slopes, standing.runs.weights)
            )
        return [
            pair for pair in (standing if self.differences else after).pairs if pair.is_gradient
        ]

    def _backward_runs(self, values: Standing) -> Standing:
        for name, side, journal in zip(SIDES, self.sides, values.journals, strict=True):
            if side.library is Library.NUMPY:
                raise _NoGradients(f"the {name} is NumPy, which has none")
            if journal.trains:
                raise _NoGradients(f"the {name} trains, and its steps can't be differentiated")
        random, order = np.random.default_rng(_SEED), values.runs.order
        sent = {
            n: random.normal(size=output.value.shape)
            for n, output in enumerate(values.journals[0].outputs)
            if all(is_inexact(x) and np.isrealobj(x) for x in values.pairs[n].values)
        }
        changes = [replace(journal.changes, steps={}, keep_from=0) for journal in values.journals]
        takes: dict[int, Take] = {}
        while len(takes) < 2:  # PyTorch first, as only its run tells which outputs have a gradient
            places = [range(len(order)), np.argsort(order).tolist()]
            cotangents = [[sent.get(n) for n in places[k]] for k in (0, 1)]
            runs = Runs(self.sides, order, values.runs.weights, cotangents)
            k = min({0, 1} - takes.keys(), key=lambda k: self.sides[k].library is not Library.TORCH)
            if not sent:
                raise _NoGradients("no output is of real floats that carry one in both")
            try:
                takes[k] = runs.take(k, changes[k])
            except Exception as error:
                raise _NoGradients(
                    f"the {SIDES[k]} can't be differentiated ({failure_of(error)})"
                ) from None
            flags = takes[k].journal.carry_gradient
            bare = {places[k][m] for m, carries in enumerate(flags) if not carries} & sent.keys()
            if bare == sent.keys() and not _stops_on_the_way(takes[k].journal):
                raise _NoGradients(f"the {SIDES[k]}'s output carries none, as under `no_grad`")
            if bare and bare != sent.keys():
                names = wording.listed([values.pairs[n].name for n in sorted(bare)])
                self.asides.append(
                    Aside(
                        Caveat.NO_GRADIENT,
                        f"In the {SIDES[k]}, {names} carries no gradient to compare.",
                    )
                )
                sent = {n: cotangent for n, cotangent in sent.items() if n not in bare}
                takes = {k: takes[k]}
        standing = Standing(runs, (takes[0], takes[1]))
        if not any(pair.is_gradient for pair in standing.pairs):
            raise _NoGradients("the two share no input or weight of real floats")
        return standing

    def _doubt(self, standing: Standing, pairs: list[Pair] | None = None) -> str:
        """Why agreement within rounding is no pass, if it isn't."""
        if not self.is_complete:
            return (
                "the two differ by tables that were rounded, in more places than we could follow."
            )
        scale = max((x.fingerprint.peak for x in standing.journals[0].sources.values()), default=1)
        for pair in standing.pairs if pairs is None else pairs:
            first, second = (np.abs(value * 1.0) for value in pair.values)
            if np.isnan(first).any():
                return f"{pair.name} is NaN in both, which is no agreement. Try other inputs."
            if first.size and not np.isfinite(first).any():
                return f"{pair.name} is infinite in both, which is no agreement. Try other inputs."
            is_zero = max(first.max(initial=0), second.max(initial=0)) < TIGHT * scale
            if pair.gap.overall > LOOSEST and not is_zero:
                return (
                    f"{pair.name} differs by {number(pair.gap.overall, 2)} of its size, but even "
                    "float64's rounding moves it that much. Try fewer steps, or other inputs."
                )
        return ""

    def _failed(self, found: PortVerdict) -> PortVerdict:
        count = len(self.differences)
        places = f"{count} places" if count > 1 else "one place"
        if found.gradient_gap is not None or all(each.in_gradient for each in self.differences):
            headline = f"the values agree, but the gradients part in {places}."
        else:
            gap = (
                f" The outputs differ by {number(found.gap, 2)} of their size." if found.gap else ""
            )
            headline = f"the two part in {places}.{gap}"
        lines = [
            line
            for position, difference in enumerate(self.differences, 1)
            for line in wording.described(difference, position if count > 1 else None)
        ]
        if not self.is_complete:
            lines += ["", "Other differences may be hidden behind these. Mend them, and run again."]
        return replace(found, outcome=Outcome.FAIL, headline=headline, lines=tuple(lines))

    def _passed(self, found: PortVerdict, own: list[OwnPrecision], is_cast: bool) -> PortVerdict:
        shared = f"In float64 the outputs agree to {found.digits:.0f} digits"
        if found.gradient_gap is not None:
            shared += f", and the gradients to {_digits(found.gradient_gap):.0f}"
        errors = [
            f"the {name} ({side.library.value}, {each.dtype}) is "
            + (f"off by {number(each.error, 1)}" if math.isfinite(each.error) else "not finite")
            for name, side, each in zip(SIDES, self.sides, own, strict=True)
        ]
        lines = f"{shared}.", f"As they are written, {' and '.join(errors)}."
        if is_cast or any(each.is_ruined for each in own):
            headline = (
                "the mathematics is the same, but rounding sets the two apart as they are written."
            )
            return replace(found, outcome=Outcome.UNSTABLE, headline=headline, lines=lines)
        return replace(
            found, headline="the two are the same mathematics at these inputs.", lines=lines
        )


class _NoGradients(Exception):
    """The message completes "Gradients were not compared:"."""


@contextmanager
def _following(name: str, side: Side) -> Iterator[None]:
    """The code has run as it is written, so whatever goes wrong now is ours to own up to."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        reason = error if isinstance(error, CannotWiden) else failure_of(error)
        advice = " It must work under `jax.jit`." * (
            side.library is Library.JAX and "Tracer" in type(error).__name__ + str(error)
        )
        raise BadInput(f"The {name} can't be followed in float64: {reason}.{advice}") from error


def _refuse_random(name: str, journal: Journal) -> None:
    for step in ancestors(output.step for output in journal.outputs):
        if step.is_random:
            place = step.site.place
            where = f" on {place} (`{place.code}`)" if place else ""
            raise BadInput(
                f"The {name} draws random numbers{where}, and no two frameworks draw alike. Turn "
                "dropout off, with `.eval()` or `deterministic=True`, or pass the numbers in."
            )


def _nothing_shared(weights: Weights) -> Difference | None:
    """Weights that were never copied would make every layer a difference."""
    named = [[x for x in side if x.source and x.source.name] for side in weights.lonely]
    if weights.families or min(map(len, named)) < 4:
        return None
    spots = [Spot(side[0].site.place, weights=tuple(map(name_of, side))) for side in named]
    return Difference(Cause.WEIGHT, spots[0], spots[1])


def _stops_on_the_way(journal: Journal) -> bool:
    """Whether it works on with a detached value, and doesn't just detach what it returns."""
    steps = ancestors(output.step for output in journal.outputs)
    working = ancestors(step for step in steps if step.made is Made.COMPUTED)
    return any(
        step.stops_gradient and step.operation == "detach" and step.parents[0].source is None
        for step in working
    )


def _numbers(journal: Journal) -> set[float]:
    return {number for step in journal.steps for number in step.numbers if math.isfinite(number)}


def _largest(pairs: list[Pair]) -> float:
    return max(pair.gap.overall for pair in pairs)


def _finite(gap: float) -> float | None:
    return gap if math.isfinite(gap) else None


def _digits(gap: float) -> float:
    return float(max(0, math.floor(-math.log10(max(gap, 1e-16)))))
