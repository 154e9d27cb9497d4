"""Each kind of derivative as a claim about a gradient, so that one check serves them all."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from study import SEED
from study.check.call import Call, Options, Returns
from study.check.claim import Claim, Mode
from study.check.finding import Whose
from study.check.program import Program
from study.check.trace.cells import Cells, join
from study.check.trees import as_real, from_real
from study.errors import BadInput

FORWARD_DIRECTIONS = 8  # each costs a call of a forward rule
MOST_COUPLED = 100  # entries, if each entry of a Hessian's diagonal needs a check of its own


def joined(parts: Sequence[Any]) -> Any:
    """Arrays or cells, flat and end to end."""
    flat = [part.reshape(-1) for part in parts]
    return join(flat, 0) if any(isinstance(x, Cells) for x in flat) else np.concatenate(flat)


def first_order(call: Call) -> Claim:
    """The claim that the others of a call rest on."""
    if call.derivative is None:
        return reverse_mode(call.names, call.values, call.function, call.options, call.example)
    claim = Claim(call.names, call.values, call.function, call.derivative)
    claim = replace(claim, options=call.options, example=call.example)
    if call.returns is Returns.JACOBIAN:
        return _of_jacobian(claim)
    if call.returns is Returns.GRADIENT_AND_DIAGONAL:
        return replace(claim, gradient=_half(call.derivative, 0))
    return claim


def reverse_mode(
    names: list[str], values: list, function: Program, options: Options, example: str
) -> Claim:
    make = function.library.framework.autodiff
    assert make is not None
    gradient = (autodiff := make()).pull_back(function, len(values))
    claim = Claim(names, values, function, gradient, takes_incoming=True, autodiff=autodiff)
    return replace(claim, options=options, example=example)


def forward_mode(claim: Claim) -> Claim:
    """Forward mode gives one slope for each call, so entries share directions if they are many."""
    assert claim.autodiff is not None
    autodiff, function, count, size = (
        claim.autodiff,
        claim.function,
        len(claim.values),
        claim.entries.size,
    )
    groups = np.arange(size) % FORWARD_DIRECTIONS
    signs = np.random.default_rng(SEED).choice([-1, 1], size)
    members = np.bincount(groups)

    def tangents(group: int) -> list:
        flat, pairs = (
            signs * (groups == group),
            zip(claim.varied, claim.entries.blocks, strict=True),
        )
        arrays = [from_real(flat[block], claim.values[k]) for k, block in pairs]
        return [function.arrays.convert(array) for array in arrays]

    def call(arguments: list) -> list:
        given = arguments[:count]
        return [
            y
            for k in range(len(members))
            for y in autodiff.push_forward(function, given, tangents(k))
        ]

    def finish(results: list, inputs: list) -> list:
        slopes = joined(results).reshape((len(members), -1)) @ joined(inputs[count:])
        return [(slopes / members)[groups] * signs]

    def restrict(gradient: np.ndarray) -> np.ndarray:
        sums = np.array([(gradient * signs)[groups == k].sum() for k in range(len(members))])
        return (sums / members)[groups] * signs

    gradient = function.calling(call, finish=finish, compiles=True)
    shared = restrict if size > FORWARD_DIRECTIONS else None
    return replace(claim, gradient=gradient, mode=Mode.FORWARD, autodiff=None, restrict=shared)


def second_order(claim: Claim) -> Claim:
    """Autodiff of the gradient, by the varied values and by the incoming gradient too."""
    function, count, start = claim.function, len(claim.values), claim.start
    names, values, gradient = claim.names, claim.values, claim.gradient
    if function.library.framework.autodiff is not None:
        autodiff = function.library.framework.autodiff()
        both, outputs = autodiff.pull_back(function, count, again=True), len(start.incoming)
        varied = (*claim.varied, *range(count, count + outputs))
        gradient = both.calling(lambda arguments: both.call(arguments)[outputs:], varied=varied)
        names = names + [f"the incoming gradient{f' {k}' * (outputs > 1)}" for k in range(outputs)]
        values = [*values, *start.incoming]
    elif gradient.library.framework.autodiff is None or gradient.finish is not None:
        raise BadInput(
            "Second derivatives come from autodiff, and NumPy has none. To check a Hessian of "
            "your own, give it as the gradient, and the gradient as the loss."
        )
    second = reverse_mode(names, values, gradient, claim.options, claim.example)
    return replace(second, mode=Mode.SECOND)


def _finished(program: Program, finish: Any) -> Program:
    """With one more step after any that it has."""
    earlier = program.finish or (lambda results, _: results)
    return replace(program, finish=lambda results, inputs: finish(earlier(results, inputs), inputs))


def _of_jacobian(claim: Claim) -> Claim:
    count, size = len(claim.values), claim.entries.size

    def weighted(results: list, inputs: list) -> list:
        return [joined(inputs[count:]) @ joined(results).reshape((-1, size))]

    gradient = _finished(claim.gradient, weighted)
    return replace(claim, gradient=gradient, mode=Mode.JACOBIAN, takes_incoming=True)


def _half(program: Program, which: int) -> Program:
    return _finished(program, lambda results, _: [joined(results).reshape((2, -1))[which]])


def diagonals(call: Call, first: Claim) -> Iterator[Claim]:
    """The second half of the results is the slope of each entry of the first by its own input.

    Entries that have no effect on each other are checked together.
    """
    assert call.derivative is not None
    count = len(call.values)
    for group in _uncoupled(first):

        def masked(results: list, _: list, group: np.ndarray = group) -> list:
            return [joined(results) * group]

        def weighted(results: list, inputs: list) -> list:
            return [joined(results) * joined(inputs[count:])]

        function = _finished(first.gradient, masked)
        diagonal = _finished(_finished(_half(call.derivative, 1), masked), weighted)
        yield replace(
            first,
            function=function,
            gradient=diagonal,
            mode=Mode.DIAGONAL,
            takes_incoming=True,
            restrict=lambda gradient, group=group: gradient * group,  # type: ignore[misc]
        )


def _uncoupled(claim: Claim) -> list[np.ndarray]:
    """Masks of 0 and 1: all entries at once, or each column of a table, or each entry alone."""
    size, start, rng = claim.entries.size, claim.start, np.random.default_rng(SEED)
    here, there, usual = claim.flat(start), claim.flat(claim.beside(start)), claim.received(start)

    def is_uncoupled(group: np.ndarray) -> bool:
        for _ in range(2 * size.bit_length() + 8):
            moved = group & (rng.random(size) < 0.5)
            point = claim.moved(start, "", np.where(moved, there, here), Whose.BESIDE)
            if not np.array_equal(*(x[group & ~moved] for x in (usual, claim.received(point)))):
                return False
        return True

    columns = (as_real(claim.values[claim.varied[0]]).shape or (1,))[-1]
    for labels in (np.zeros(size), np.arange(size) % columns):
        groups = [labels == label for label in np.unique(labels)]
        if len(groups) <= MOST_COUPLED and all(map(is_uncoupled, groups)):
            return [group.astype(int) for group in groups]
    if size > MOST_COUPLED:
        raise BadInput(
            f"The {size:,} entries affect each other, so each entry of the Hessian's diagonal "
            f"needs a check of its own. Give an example with at most {MOST_COUPLED}."
        )
    return list(np.eye(size, dtype=int))
