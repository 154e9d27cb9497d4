"""Two programs compared: their values first, then their gradients, then their rounding."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Any

from study.check.frameworks.program import Guard, quietly
from study.check.ports import remarks, rounding
from study.check.ports.backward import NoGradients, backward_runs
from study.check.ports.conclusion import concluded, doubt_about
from study.check.ports.difference import Aside, Cause, Caveat, Difference, PortSpot, PortVerdict
from study.check.ports.gradients import left_out
from study.check.ports.pairs import TIGHT, largest_gap, likeliest_order, of_outputs, order_of
from study.check.ports.record.side import Holdings
from study.check.ports.runs import PortStanding, Runs, Take
from study.check.ports.search import Search
from study.check.ports.sides import Entrant, entered
from study.check.ports.weights import Weights
from study.check.ports.wording import SIDES, listed
from study.errors import BadInput


def assert_same(
    first: Callable, second: Callable, *args: Any, gradients: bool = True
) -> PortVerdict:
    """Raise AssertionError, with the lines where they part, unless the two are the same at `args`.

    Each is a function or a module in NumPy, JAX or PyTorch, with its own weights in its own layout,
    and gets `args` as its own arrays. If the values agree, so must the `gradients` by the inputs
    and the weights. Raises ValueError for code that draws random numbers or can't be followed.
    """
    __tracebackhide__ = True
    return compare(first, second, *args, gradients=gradients).asserted()


def compare(first: Callable, second: Callable, *args: Any, gradients: bool = True) -> PortVerdict:
    """The verdict that `assert_same` gives, without the AssertionError."""
    return compare_guarded([first, second], args, gradients, [nullcontext, nullcontext])


def compare_guarded(
    functions: Sequence[Callable], args: tuple, gradients: bool, guards: Sequence[Guard]
) -> PortVerdict:
    """The same, with each call of either function inside its guard."""
    with ExitStack() as stack, quietly():
        entrants = []
        for name, function, guard in zip(SIDES, functions, guards, strict=True):
            around = Holdings(function, args)
            stack.enter_context(around)
            around.refuse_lazy_modules()
            entrants.append(entered(name, function, args, around, guard))
        values = _of_values(entrants)
        is_settled = values.is_complete and not (values.differences or doubt_about(values.standing))
        return concluded(
            entrants, values, _of_gradients(values) if gradients and is_settled else None
        )


def _of_values(entrants: list[Entrant]) -> Search:
    first, second = journals = [each.journal for each in entrants]
    order = order_of(first.outputs, second.outputs)
    runs = Runs([each.side for each in entrants], order, Weights(journals))
    standing = rounding.with_own_epsilons(
        PortStanding(runs, (Take(first, {}), Take(second, {}))), entrants
    )
    asides, swapped = list[Aside](), list[Difference]()
    if standing.wrong:
        _refuse_unsteady(entrants)
        standing, asides = rounding.with_the_same_digits(standing)
        standing, swapped = _in_order(standing)
    search = Search(standing)
    search.asides[:0], search.differences[:0] = asides, swapped
    return search


def _of_gradients(values: Search) -> Search | None:
    """None, and a remark among those on the values, if there are no gradients to compare."""
    try:
        standing, asides = backward_runs(values.standing)
    except NoGradients as reason:
        values.asides.append(Aside(Caveat.NO_GRADIENT, f"Gradients were not compared: {reason}."))
        return None
    search = Search(standing)
    search.asides += asides
    if not search.differences:
        slopes = [take.slopes for take in search.standing.takes]
        unpaired = left_out(slopes, standing.runs.weights, standing.runs.blanks)
        search.asides += remarks.of_gradients_left_out(unpaired)
    return search


def _in_order(standing: PortStanding) -> tuple[PortStanding, list[Difference]]:
    """Outputs that are right but for changing places are a difference of their own."""
    if len(standing.wrong) < 2:
        return standing, []
    order = likeliest_order(standing.journals[0].outputs, standing.journals[1].outputs)
    other = PortStanding(replace(standing.runs, order=order), standing.takes)
    moved = [other.pairs[k] for k, n in enumerate(order) if n != standing.runs.order[k]]
    if not moved or largest_gap(moved) > TIGHT:
        return standing, []
    subject = listed([pair.name for pair in moved])
    return other, [Difference(Cause.SWAPPED, PortSpot(), PortSpot(), subject=subject)]


def _refuse_unsteady(entrants: list[Entrant]) -> None:
    for name, each in zip(SIDES, entrants, strict=True):
        again = each.side.run_as_written()
        if len(again) != len(each.written) or largest_gap(
            of_outputs(each.written, again, [*range(len(again))])
        ):
            raise BadInput(
                f"The {name} gives other numbers each time it is called, so it can't be compared. "
                "If it draws random numbers, pass them in as an argument."
            )
