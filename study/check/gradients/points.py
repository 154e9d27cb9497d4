"""The points of ours: one beside the example, one at random, and multiples of it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from study import SEED
from study.check.gradients.claim import Claim, random_like
from study.check.gradients.measurement import Point, Whose
from study.check.running.loop_limit import at_most, may_be_compiled
from study.check.running.trees import as_real, end_to_end, from_real, typical_size
from study.check.tolerances import BESIDE

FEWEST_LINES = 200_000  # of Python, that a point of ours may take in any case
PATIENCE = 30  # how many times the example's work a point of ours may take
WIDE_LAYER = 64  # entries of a matrix, from which on its random numbers get signs and a scale


def beside(claim: Claim, point: Point) -> Point:
    """A point so near that it stands for this one, and yet off any kink that this one is on."""
    w, rng = claim.flat(point), np.random.default_rng(SEED)
    step = rng.uniform(0.5, 1, len(w))
    for k, block in zip(claim.varied, claim.entries.blocks, strict=True):
        size = np.nan_to_num(np.abs(w[block]), posinf=0)
        size += (size.mean() or typical_size(claim.values[k])) / 4
        step[block] *= max(BESIDE, 16 * claim.roundoff) * size
    whose = Whose.FURTHER if point.whose is Whose.FURTHER else Whose.BESIDE
    step += w
    return claim.moved(point, f"a point just beside {point.name}", step, whose)


def at_random(claim: Claim) -> Point | None:
    """The example with random numbers in each array that is all one number, if it has any.

    Zeros and ones hide too many mistakes.
    """
    rng, values = np.random.default_rng(SEED), list(claim.values)
    lifeless = [k for k in claim.varied if _is_lifeless(as_real(values[k]))]
    for k in lifeless:
        parts = end_to_end([values[k]])  # in the units that it has, if they show
        numbers = rng.uniform(0.25, 1, len(parts)) * (
            np.nan_to_num(parts[0], posinf=0, neginf=0) or 1
        )
        if values[k].ndim > 1 and numbers.size > WIDE_LAYER:  # or its sums would saturate
            numbers *= rng.choice([-1, 1], numbers.size) / values[k].shape[-1] ** 0.5
        values[k] = from_real(numbers, values[k])
    incoming = _against(claim, claim.start).incoming if lifeless else []
    return Point("random inputs", values, incoming, Whose.FURTHER) if lifeless else None


def further(claim: Claim) -> Iterator[Point]:
    """Our points. Multiples keep what the example may rely on, such as a symmetric matrix."""
    if random := at_random(claim):
        yield random
    start, rng = random or _against(claim, claim.start), np.random.default_rng(SEED)
    if any(_is_on_an_axis(claim.values[k]) for k in claim.varied):  # which hides a conjugate
        turned = end_to_end(_off_the_axes(claim.values[k], rng) for k in claim.varied)
        yield claim.moved(start, f"{claim.example}, off the axes", turned, Whose.FURTHER)
    w, is_setting = (
        claim.flat(start),
        claim.entries.spread([k in claim.settings for k in claim.varied]),
    )
    for factor in (-1 / 2, 1 / 16, 4, -4, 0):  # the first may be the only one
        name = f"{start.name} × {factor:g}" if factor else "zero"
        multiple = np.where(is_setting, w, w * factor if factor else 0)
        yield claim.moved(start, name, multiple, Whose.FURTHER)


def _against(claim: Claim, point: Point) -> Point:
    """With another incoming gradient, in which each entry has the other sign."""
    if not claim.takes_incoming:
        return point
    rng, incoming = np.random.default_rng([SEED, 1]), []
    for each in point.incoming:
        signs = np.where(end_to_end([each]) > 0, -1, 1)
        incoming.append(from_real(signs * np.abs(end_to_end([random_like(each, rng)])), each))
    return point.with_incoming(incoming)


def _is_on_an_axis(array: np.ndarray) -> bool:
    return array.dtype.kind == "c" and array.real.any() != array.imag.any()


def _off_the_axes(array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With each entry turned a little. A Hermitian matrix stays one, and keeps its eigenvalues."""
    if not _is_on_an_axis(array):
        return array
    if array.ndim > 1 and np.array_equal(array, array.conj().swapaxes(-1, -2)):
        turns = np.exp(1j * rng.uniform(0, 0.5, array.shape[-1]))
        return array * np.outer(turns, turns.conj())
    return array * np.exp(1j * rng.uniform(0.1, 0.5, array.shape))


def _is_lifeless(array: np.ndarray) -> bool:
    first = array.flat[0] if array.size else np.nan
    return bool((array == first).all() and (array.size > 1 or first in (0, 1)))


def limited(claim: Claim) -> AbstractContextManager:
    """Python code at a point of ours may run far longer than at the example, but not for ever."""
    if may_be_compiled() and claim.gradient_cost.compiled:  # it would compile our counting too
        return nullcontext()
    return at_most(FEWEST_LINES + PATIENCE * claim.gradient_cost.lines)
