"""Each kind of derivative as a claim about a gradient, so that one check serves them all."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from study import SEED
from study.check.exact.cells import Cells, join
from study.check.frameworks.program import Finish, Program
from study.check.gradients import points
from study.check.gradients.call import Call, Options, Returns
from study.check.gradients.claim import Claim, Mode
from study.check.gradients.measurement import Whose
from study.check.running.trees import from_real, length
from study.errors import BadInput

FORWARD_DIRECTIONS = 8  # each costs two calls of a forward rule
MOST_GROUPS = 100  # of the entries of a Hessian's diagonal, each of which needs a check of its own


def joined(parts: Sequence[Any]) -> Any:
    """Arrays or cells, flat and end to end."""
    flat = [part.reshape(-1) for part in parts]
    return join(flat, 0) if any(isinstance(x, Cells) for x in flat) else np.concatenate(flat)


def first_order(call: Call) -> Claim:
    """The claim that the others of a call rest on."""
    if call.derivative is None:
        claim = reverse_mode(call.names, call.values, call.function, call.options, call.example)
        return replace(claim, settings=call.settings)
    if call.returns is Returns.JACOBIAN:
        return of_jacobian(call)
    if call.returns is Returns.GRADIENT_AND_DIAGONAL:
        return replace(_by_hand(call), gradient=_half(call.derivative, 0))
    return _by_hand(call)


def _by_hand(call: Call) -> Claim:
    assert call.derivative is not None
    claim = Claim(call.names, call.values, call.function, call.derivative)
    return replace(claim, options=call.options, example=call.example)


def reverse_mode(
    names: list[str], values: list, function: Program, options: Options, example: str
) -> Claim:
    """The claim that the framework's VJP of `function` is right."""
    make = function.library.framework.autodiff
    assert make is not None
    gradient = (autodiff := make()).pull_back(function, len(values))
    claim = Claim(names, values, function, gradient, takes_incoming=True, autodiff=autodiff)
    return replace(claim, options=options, example=example)


def forward_mode(claim: Claim, steps: tuple[int, int] = (4, -2)) -> Claim:
    """Forward mode gives the slope along one direction for each call.

    A few entries each get a direction of their own. Otherwise each array gets a random one, and the
    claim is only about the part of the gradient that lies along those. Each slope comes from two
    `steps`, which add up to the same only for a rule that is linear in its tangent.
    """
    assert claim.autodiff is not None
    autodiff, function, count = claim.autodiff, claim.function, len(claim.values)
    size, blocks = claim.entries.size, claim.entries.blocks
    are_shared, rng = size > FORWARD_DIRECTIONS, np.random.default_rng(SEED)
    if are_shared:  # small whole numbers, which every dtype holds exactly
        moves = rng.integers(4, 16, size) * rng.choice([-1, 1], size)
        array_of = np.repeat(range(len(blocks)), [block.stop - block.start for block in blocks])
        direction_of = array_of % FORWARD_DIRECTIONS
    else:
        moves, direction_of = np.ones(size, int), np.arange(size)
    squared_lengths = np.bincount(direction_of, moves**2).astype(int)
    directions = range(len(squared_lengths))

    def pushed(arguments: list, direction: int, factor: int) -> list:
        flat = factor * moves * (direction_of == direction)
        pairs = zip(claim.varied, blocks, strict=True)
        arrays = [from_real(flat[block], claim.values[k]) for k, block in pairs]
        tangents = [function.arrays.convert(array) for array in arrays]
        return autodiff.push_forward(function, arguments[:count], tangents)

    def call(arguments: list) -> list:
        slopes = []
        for direction in directions:
            first, second = (pushed(arguments, direction, step) for step in steps)
            slopes += [(a + b) / sum(steps) for a, b in zip(first, second, strict=True)]
        return slopes

    def with_slopes(slopes: Any) -> Any:
        """The shortest gradient that has these slopes along the directions."""
        return (slopes / squared_lengths)[direction_of] * moves

    def finish(results: list, inputs: list) -> list:
        rows = joined(results).reshape((len(directions), -1))
        return [with_slopes(rows @ joined(inputs[count:]))]

    def restrict(gradient: np.ndarray) -> np.ndarray:
        terms = gradient * moves
        return with_slopes(np.array([terms[direction_of == k].sum() for k in directions]))

    gradient = function.calling(call, finish=finish, compiles=True)
    claim = replace(claim, gradient=gradient, mode=Mode.FORWARD, autodiff=None, first_order=claim)
    if not are_shared:
        return claim
    # The part along the directions is on average this share of the whole gradient.
    share = (len(directions) / size) ** 0.5
    return replace(claim, restrict=restrict, bluntness=share * length(moves) / np.abs(moves).min())


def second_order(claim: Claim) -> Claim:
    """Autodiff of autodiff's gradient, by the varied values and by the incoming gradient too."""
    assert claim.autodiff is not None
    count, incoming = len(claim.values), claim.start.incoming
    results_and_gradient = claim.autodiff.pull_back(claim.function, count, again=True)
    gradient = results_and_gradient.calling(
        lambda arguments: results_and_gradient.call(arguments)[len(incoming) :],
        varied=(*claim.varied, *range(count, count + len(incoming))),
    )
    numbers = [f" {k}" for k in range(len(incoming))] if len(incoming) > 1 else [""]
    names = claim.names + [f"the incoming gradient{number}" for number in numbers]
    second = reverse_mode(names, claim.values + incoming, gradient, claim.options, claim.example)
    return replace(second, mode=Mode.SECOND, settings=claim.settings, first_order=claim)


def second_order_by_hand(call: Call) -> Claim:
    """Autodiff of a derivative that was written by hand or, if that is in NumPy, of its loss's."""
    assert call.derivative is not None
    for program in (call.derivative, call.function):
        if program.library.framework.autodiff is not None:
            plain = program.calling(program.call)
            claim = reverse_mode(call.names, call.values, plain, call.options, call.example)
            is_derivative = program is call.derivative
            return replace(claim, mode=Mode.SECOND) if is_derivative else second_order(claim)
    raise BadInput(
        "Second derivatives come from autodiff, and NumPy has none. To check a Hessian of "
        "your own, give it as the gradient, and the gradient as the loss."
    )


def _finished(program: Program, finish: Finish) -> Program:
    """With one more step after any that it has."""
    earlier = program.finish or (lambda results, _: results)
    return replace(program, finish=lambda results, inputs: finish(earlier(results, inputs), inputs))


def of_jacobian(call: Call, transposed: bool = False) -> Claim:
    """The rows of a Jacobian, weighted by the incoming gradient and added up, are a gradient."""
    claim = _by_hand(call)
    count, size = len(claim.values), claim.entries.size

    def weighted(results: list, inputs: list) -> list:
        matrix, incoming = joined(results).reshape((-1, size)), joined(inputs[count:])
        return [matrix @ incoming if transposed else incoming @ matrix]

    gradient = _finished(claim.gradient, weighted)
    return replace(claim, gradient=gradient, mode=Mode.JACOBIAN, takes_incoming=True)


def _half(program: Program, which: int, mask: np.ndarray | None = None) -> Program:
    """The first or the second half of its results, with zeros where a `mask` has them."""

    def finish(results: list, _: list) -> list:
        half = joined(results).reshape((2, -1))[which]
        return [half if mask is None else half * mask]

    return _finished(program, finish)


def diagonals(call: Call, first: Claim) -> Iterator[Claim]:
    """The second half of the results is the slope of each entry of the first by its own input.

    Among entries that have no effect on each other, those slopes are the gradient of their sum.
    """
    assert call.derivative is not None
    for group in _uncoupled(first):
        yield replace(
            first,
            function=_half(call.derivative, 0, group),
            gradient=_half(call.derivative, 1, group),
            mode=Mode.DIAGONAL,
            restrict=partial(np.multiply, group),
            domain=first.function,
        )


def _uncoupled(claim: Claim) -> list[np.ndarray]:
    """Masks of 0 and 1, as few as will do. A table of scores needs one for each class."""
    size, start, rng = claim.entries.size, claim.start, np.random.default_rng(SEED)
    here, there, usual = (
        claim.flat(start),
        claim.flat(points.beside(claim, start)),
        claim.received(start),
    )

    def is_uncoupled(group: np.ndarray) -> bool:
        """Whether moving some of its entries always leaves the others' gradient as it was."""
        for _ in range(2 * size.bit_length() + 8 if group.sum() > 1 else 0):
            moved = group & (rng.random(size) < 0.5)
            point = claim.moved(start, "", np.where(moved, there, here), Whose.BESIDE)
            still = group & ~moved
            if not np.array_equal(usual[still], claim.received(point)[still], equal_nan=True):
                return False
        return True

    for classes in (n for n in range(1, MOST_GROUPS + 1) if size % n == 0):
        row_by_row, class_by_class = np.arange(size) % classes, np.arange(size) * classes // size
        for class_of in (row_by_row, class_by_class):
            groups = [class_of == each for each in range(classes)]
            if all(map(is_uncoupled, groups)):
                return [group.astype(int) for group in groups]
    raise BadInput(
        f"The {size:,} entries affect each other, so each entry of the Hessian's diagonal "
        f"needs a check of its own. Give an example with at most {MOST_GROUPS}."
    )
