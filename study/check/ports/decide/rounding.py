"""What rounding may do to the results: float64's own, and that of tables made in float32.

A table or a constant that the other program has too, but for its last digits, gets the other's
digits. For those that are left, and for float64 itself, the allowance is measured: the sources
are moved by their last digit, and we see how far the results go.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from study.check.ports import tolerances
from study.check.ports.decide import layouts
from study.check.ports.decide.comparison import Comparison
from study.check.ports.decide.pairs import Gap, Pair, differences, largest_gap
from study.check.ports.decide.weights import Weights, array_of, dtype_of, key_of, names_of
from study.check.ports.record.constants import looks_rounded, meant
from study.check.ports.record.fingerprint import Fingerprint, distance
from study.check.ports.record.journal import (
    Changes,
    Intermediate,
    Journal,
    Made,
    ancestors,
    fingerprints_of,
    in_float64,
)
from study.check.ports.tolerances import EPSILON_32, EPSILON_64
from study.check.ports.verdict import Observation, Topic
from study.check.running.trees import roundoff_of

# These keep each entry's own digits, or lose them in a way that moving the sources shows.
_ARITHMETIC = {
    *("add", "sub", "subtract", "mul", "multiply", "div", "divide", "neg", "negative", "pow"),
    *("power", "integer_pow", "square", "sqrt", "exp", "input", "held", "array", "view", "select"),
    *("getitem", "setitem", "slice", "dynamic_slice", "stack", "cat", "concatenate"),
}


def with_own_epsilons(comparison: Comparison, dtypes: Sequence[str]) -> Comparison:
    """The comparison with float32's ε for code that asks for that of its precision.

    If a program that is float64 anyway has float64's, the other is taken to mean that one too.
    """
    asking = [k for k in (0, 1) if EPSILON_64 in comparison.journals[k].numbers]
    for k in asking if all(dtypes[k] != "float64" for k in asking) else ():
        comparison = comparison.changed(k, Changes(numbers={EPSILON_64: EPSILON_32}))
    return comparison


def with_the_same_digits(comparison: Comparison) -> tuple[Comparison, list[Observation]]:
    """The comparison once the constants and tables that differ by their rounding are made equal."""
    observations, numbers = [], [journal.numbers for journal in comparison.journals]
    for k in (1, 0):
        swaps = {x: exact for x in sorted(numbers[k]) if (exact := meant(x, numbers[1 - k])) != x}
        tables = _exact_tables(comparison, k)
        shown = {x: y for x, y in swaps.items() if not math.isclose(x, y, rel_tol=1e-15)}
        if pairs := tuple(f"{rounded!r} for {exact!r}" for rounded, exact in shown.items()):
            observations.append(Observation(Topic.ROUNDED_CONSTANT, k, pairs))
        for dtype in dict.fromkeys(map(dtype_of, tables)):
            names = names_of(x for x in tables if dtype_of(x) == dtype)
            observations.append(Observation(Topic.ROUNDED_TABLE, k, names, dtype.name))
        if swaps or tables:
            sources = {key_of(table): exact for table, exact in tables.items()}
            comparison = comparison.changed(k, Changes(swaps, sources))
            comparison = replace(comparison, weights=Weights(comparison.journals))
    return comparison, observations


def allowing_for_float64(comparison: Comparison, insist: bool = False) -> Comparison:
    """The comparison with tolerances for what float64's rounding does to each result."""
    jiggles = [Changes(jiggle=units * EPSILON_64) for units in tolerances.JIGGLES]
    if insist:
        return _allowing(comparison, [jiggles[0]] * 2, tolerances.MARGIN)
    moves = ([jiggle] * 2 for jiggle in jiggles)
    return _allowing_while_it_helps(comparison, moves, tolerances.MARGIN)


def allowing_for_tables(comparison: Comparison) -> tuple[Comparison, list[Observation]]:
    """The comparison with tolerances for the narrow tables and constants that only one side has."""
    journals, unpaired = comparison.journals, comparison.weights.unpaired
    tables = [[x for x in side if dtype_of(x).itemsize <= 4] for side in unpaired]
    numbers = [
        sorted(filter(looks_rounded, journals[k].numbers - journals[1 - k].numbers)) for k in (0, 1)
    ]
    if not (comparison.wrong and any([*tables, *numbers])):
        return comparison, []
    random = np.random.default_rng(0)

    def rounded_again(k: int, signs: list[int]) -> Changes | None:
        def error(shape: tuple = ()) -> np.ndarray:
            return random.choice(signs, shape) * EPSILON_32 / 2

        sources = {
            key_of(x): array_of(x) + error(x.shape) * _scale(array_of(x), cancels=False)
            for x in tables[k]
        }
        constants = {x: float(x * (1 + error())) for x in numbers[k]}
        return Changes(constants, sources) if sources or constants else None

    signs = [[-1, 1], [1], *[[-1, 1]] * (tolerances.TABLE_TRIES - 2)]
    moves = ([rounded_again(k, each) for k in (0, 1)] for each in signs)
    allowed = _allowing_while_it_helps(comparison, moves, tolerances.TABLE_MARGIN)
    if len(allowed.wrong) == len(comparison.wrong):
        return allowed, []
    gap = largest_gap([pair for pair in allowed.pairs if pair not in allowed.wrong])
    return _short_of_a_constant(allowed), [
        Observation(Topic.ALLOWANCE, k, (*names_of(tables[k]), *map(repr, numbers[k])), size=gap)
        for k in (1, 0)
        if tables[k] or numbers[k]
    ][:1]


def allowing_for_kernels(comparison: Comparison) -> tuple[Comparison, list[str]]:
    """The comparison without the entries that a kernel's tail has no digits for, and their results.

    GELU by `erf` is 0 from −9 on, and by `erfc` it is not. No move of the input shows that.
    """
    allowed = {}
    for pair in comparison.wrong:
        steps = ancestors([*pair.steps[0], *pair.steps[1]])
        if any(x.made is Made.COMPUTED and x.operation not in _ARITHMETIC for x in steps):
            sizes = [x.fingerprint.peak for x in steps if x.source and x.is_float]
            peak = Fingerprint.of(pair.values[0]).peak
            usual = comparison.tolerance(pair)
            floor = tolerances.UNDER_A_KERNEL * min(peak, max(sizes, default=1))
            if comparison.is_backward:  # a saturated slope is a difference of far larger terms
                floor = min(usual.gap.overall, tolerances.LOOSEST) * peak
            if pair.is_within(wider := replace(usual, floor=floor)):
                allowed[pair] = wider
    return comparison.allowing(allowed), [pair.name for pair in allowed]


def _allowing_while_it_helps(
    comparison: Comparison, moves: Iterator[Sequence[Changes | None]], margin: float
) -> Comparison:
    """A result may by chance move little, so one that is nearly within its tolerance gets more."""

    def is_near(pair: Pair) -> bool:
        is_few = pair.values[0].size < 8 and pair.gap.overall < tolerances.LOOSEST
        return is_few or pair.gap.overall < 100 * comparison.tolerance(pair).gap.overall

    for n, changes in enumerate(moves):
        if not any(n == 0 or is_near(pair) for pair in comparison.wrong):
            break
        comparison = _allowing(comparison, changes, margin)
    return comparison


def _allowing(
    comparison: Comparison, changes: Sequence[Changes | None], margin: float
) -> Comparison:
    """The comparison with tolerances of at least `margin` times what these changes do."""
    allowed = {pair: comparison.tolerance(pair) for pair in comparison.pairs}
    for k, change in enumerate(changes):
        moved = comparison.changed(k, change).pairs if change else []
        for pair, other in zip(comparison.pairs, moved, strict=False):
            gap, usual = Gap.between(pair.values[k], other.values[k], pair.floor), allowed[pair]
            if math.isfinite(gap.overall) and pair.values[0].shape == pair.values[1].shape:
                wider = Gap(
                    max(usual.gap.overall, margin * gap.overall),
                    max(usual.gap.by_entry, margin * gap.by_entry),
                )
                noise = margin * differences(pair.values[k], other.values[k])
                allowed[pair] = replace(usual, gap=wider, noise=np.maximum(usual.noise, noise))
    return comparison.allowing(allowed)


def _short_of_a_constant(comparison: Comparison) -> Comparison:
    """The comparison without the part of its allowance that a small slip in a constant fills.

    Another ε can move the results as little as a table's rounding does, but unlike that it goes
    away when one side is given the other's.
    """
    first, second = (journal.numbers for journal in comparison.journals)
    swaps = [
        (a, b)
        for a in sorted(first - second)
        for b in sorted(second - first)
        if 0 < min(a, b) <= max(a, b) <= 1e-3 or math.isclose(a, b, rel_tol=1e-2)
    ]
    for a, b in swaps[:4]:
        after, narrower = comparison.changed(1, Changes(numbers={b: a})), {}
        for old, new in zip(comparison.pairs, after.pairs, strict=False):
            if old.gap.overall > tolerances.TIGHT and _length(new) < 0.9 * _length(old):
                usual, gap = (
                    comparison.tolerance(old),
                    min(2 * new.gap.overall, 0.99 * old.gap.overall),
                )
                narrower[old] = replace(
                    usual, gap=replace(usual.gap, overall=max(gap, tolerances.TIGHT))
                )
        if narrower:
            return comparison.allowing(narrower)
    return comparison


def _length(pair: Pair) -> float:
    """The Euclidean distance between its values, which shows a small shift of all the entries."""
    return float(np.linalg.norm(differences(*pair.values))) if pair.gap.overall < math.inf else 0


def _exact_tables(comparison: Comparison, k: int) -> dict[Intermediate, np.ndarray]:
    """Side `k`'s narrow tables that the other holds or works out too, each with those numbers."""
    tables = [x for x in comparison.weights.unpaired[k] if dtype_of(x).itemsize <= 4]
    others = _fixed_steps(comparison.journals[1 - k], comparison.weights.unpaired[1 - k], tables)
    prints, found = fingerprints_of(others), {}
    for table in tables:
        far, array = distance(np.array(table.fingerprint), prints), in_float64(array_of(table))
        error = tolerances.TABLE_ROUNDINGS * roundoff_of(dtype_of(table))
        for other in (others[n] for n in np.argsort(far, kind="stable")[:8] if far[n] < 0.01):
            is_narrower = other.source and dtype_of(other).itemsize < dtype_of(table).itemsize
            if other.size != table.size or is_narrower:
                continue
            fits = (x.of(array_of(other)) for x in layouts.likeliest(array_of(other), array))
            bound = error * _scale(array, cancels=True)
            exact = next(
                (x for x in fits if ((np.abs(x - array) <= bound) | (x == array)).all()), None
            )
            if exact is not None:
                found[table] = in_float64(exact)
                break
    return found


def _fixed_steps(
    journal: Journal, unpaired: list[Intermediate], like: list[Intermediate]
) -> list[Intermediate]:
    """The steps of these tables' sizes that no input goes into, and that could stand for one."""
    sizes, varying = {table.size for table in like}, set[Intermediate]()
    for step in journal.steps if like else ():
        if step.made is Made.INPUT or not varying.isdisjoint(step.parents):
            varying.add(step)
    computed = (x for x in journal.steps if x.made is Made.COMPUTED and x not in varying)
    steps = (x for x in [*unpaired, *computed] if x.size in sizes)
    return [x for x in steps if x.is_float and x.value is not None]


def _scale(table: np.ndarray, cancels: bool) -> np.ndarray:
    """For each entry, the size that its rounding error is a share of.

    That is its own, and if terms may have cancelled, a typical one's too. A table of sines, whose
    first position has only 0 and 1, is as wrong as its angles were, which grow with the position.
    """
    sizes = np.abs(in_float64(table))
    sizes = np.where(np.round(2 * sizes) == 2 * sizes, 0, sizes)  # halves and ∞ are exact
    for axis in range(table.ndim) if table.ndim > 1 and 0.99 < np.abs(table).max() <= 1 else ():
        if 1 < table.shape[axis] < table.size and not sizes.take(0, axis).any():
            positions = np.arange(table.shape[axis]).reshape(-1, *[1] * (table.ndim - 1 - axis))
            return sizes + positions
    if not cancels:
        return sizes
    sizes = np.nan_to_num(np.abs(in_float64(table)), posinf=0)
    return sizes + np.minimum(sizes.mean(), tolerances.MOST_CANCELLED * sizes)
