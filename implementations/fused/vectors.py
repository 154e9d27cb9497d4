"""The fused loop in vector instructions, once for each way that X can lie in memory.

Each adds Σ rᵢ·xᵢ over the rows from `start` to `stop` to g, which has room to the end of a line.
"""

from numpy import ndarray

from implementations.fused.simd import (
    LINE_BYTES,
    Line,
    compiled,
    inlined,
    itemsize,
    load,
    load_first,
    multiply_add,
    on_stack,
    prefetch,
    splat,
    store,
    total,
)

NEAR_CACHE_BYTES, CACHE_BYTES = 250_000, 8_000_000  # what one core can count on finding again
NARROW_LINES, WIDE_LINES = 24, 16  # the height of a tile, in cache lines
BLOCK_BYTES = 16_384  # the height of a block


@compiled
def by_short_rows(g: ndarray, w: ndarray, X: ndarray, y: ndarray, start: int, stop: int) -> None:
    """A row of one or two lines stays in registers, and so do w and the sums."""
    d, step, lanes = len(w), X.strides[0] // itemsize(X), LINE_BYTES // itemsize(X)
    w0, w1 = load_first(w, 0, d), load_first(w, lanes, d - lanes)
    g0 = g1 = zeros = splat(X, 0)
    targets = y[start:stop]
    for i in range(len(targets)):
        at = (start + i) * step
        prefetch(X, at + 128 * lanes)
        if d <= lanes:
            x0 = load_first(X, at, d)
            r = splat(X, total(multiply_add(x0, w0, zeros)) - targets[i])
            g0 = multiply_add(x0, r, g0)
        else:
            prefetch(X, at + 129 * lanes)
            x0, x1 = load(X, at), load_first(X, at + lanes, d - lanes)
            r = splat(X, total(multiply_add(x0, w0, multiply_add(x1, w1, zeros))) - targets[i])
            g0, g1 = multiply_add(x0, r, g0), multiply_add(x1, r, g1)
    store(g, 0, g0)
    store(g, lanes, g1)


@compiled
def by_rows(g: ndarray, w: ndarray, X: ndarray, y: ndarray, start: int, stop: int) -> None:
    """Four rows at a time, one from each quarter, so that memory is read in four steady streams.

    It never idles: while new rows arrive for their rᵢ, the four before them are added to g.
    """
    d, step, lanes = len(w), X.strides[0] // itemsize(X), LINE_BYTES // itemsize(X)
    quarter, last = (stop - start + 3) // 4, (d - 1) // lanes * lanes
    zero = splat(X, 0)
    old, r = _starts(start, 0, stop, step), (zero, zero, zero, zero)
    for i in range(start, start + quarter + 1):
        new, dots = _starts(i, quarter, stop, step), (zero, zero, zero, zero)
        for j in range(0, last, lanes):
            for k in range(4):
                prefetch(X, new[k] + j + 32 * lanes)
            _add_multiples(g, X, old, j, lanes, r)
            dots = _add_products(dots, X, new, j, lanes, w)
        _add_multiples(g, X, old, last, d - last, r)
        a, b, c, e = _add_products(dots, X, new, last, d - last, w)
        old = new
        r = (
            _residual(a, y, i, stop),
            _residual(b, y, i + quarter, stop),
            _residual(c, y, i + 2 * quarter, stop),
            _residual(e, y, i + 3 * quarter, stop),
        )


@compiled
def by_columns(g: ndarray, w: ndarray, X: ndarray, y: ndarray, start: int, stop: int) -> None:
    """A tile of rows at a time: r from all its columns, then g from them while they are cached."""
    if len(w) * NARROW_LINES * LINE_BYTES <= NEAR_CACHE_BYTES:
        start = _by_tiles(g, w, X, y, start, stop, NARROW_LINES)
    if len(w) * WIDE_LINES * LINE_BYTES <= CACHE_BYTES:
        start = _by_tiles(g, w, X, y, start, stop, WIDE_LINES)
    _by_blocks(g, w, X, y, start, stop)


@inlined
def _by_tiles(
    g: ndarray, w: ndarray, X: ndarray, y: ndarray, start: int, stop: int, lines: int
) -> int:
    """So few `lines` of each column that r stays in registers. Returns the first row left over.

    Memory is kept busy in both steps. The second fetches half of the next tile. The first fetches
    the other half or, where two tiles would crowd the cache, the columns that are about to come.
    """
    step, lanes = X.strides[1] // itemsize(X), LINE_BYTES // itemsize(X)
    rows, half, next_tile = lines * lanes, lines // 2, (lines + 1) * lanes - 1
    r, targets = on_stack(X, BLOCK_BYTES), on_stack(X, BLOCK_BYTES)
    while start + rows <= stop:
        _negate(targets, y[start : start + rows])
        for t in range(lines):
            prefetch(y, start + next_tile + t * lanes)
            store(r, t * lanes, load(targets, t * lanes))
        for j in range(len(w)):
            at, weight = start + j * step, splat(X, w[j])
            for t in range(lines):
                i = t * lanes
                if lines == WIDE_LINES:
                    prefetch(X, at + 3 * step + i + lanes - 1)
                elif t < half:
                    prefetch(X, at + next_tile + i)
                store(r, i, multiply_add(load(X, at + i), weight, load(r, i)))
        for j in range(len(w) - 1, -1, -1):  # backwards: the last read is the nearest in cache
            at, a, b = start + j * step, splat(X, 0), splat(X, 0)
            for t in range(lines):
                i = t * lanes
                if t < half:
                    prefetch(X, at + next_tile + i + (0 if lines == WIDE_LINES else half * lanes))
                a, b = b, multiply_add(load(X, at + i), load(r, i), a)
            g[j] += total(multiply_add(a, splat(X, 1), b))
        start += rows
    return start


@compiled
def _by_blocks(g: ndarray, w: ndarray, X: ndarray, y: ndarray, start: int, stop: int) -> None:
    """Any number of rows, four columns at a time: the quickest way if X must be read twice."""
    d, step, lanes = len(w), X.strides[1] // itemsize(X), LINE_BYTES // itemsize(X)
    r, block, zero = on_stack(X, BLOCK_BYTES), BLOCK_BYTES // itemsize(X), splat(X, 0)
    for low in range(start, stop, block):
        rows = min(block, stop - low)
        part, last = X[low:], (rows - 1) // lanes * lanes
        store(r, last, zero)
        _negate(r, y[low : low + rows])
        for j in range(0, d, 4):
            at = _starts(j, 1, d, step)
            weights = (_entry(w, j), _entry(w, j + 1), _entry(w, j + 2), _entry(w, j + 3))
            for i in range(0, last, lanes):
                for k in range(4):
                    prefetch(part, at[k] + 4 * step + i)
                _add_multiples(r, part, at, i, lanes, weights)
            _add_multiples(r, part, at, last, rows - last, weights)
        for j in range((d - 1) // 4 * 4, -1, -4):
            at, dots = _starts(j, 1, d, step), (zero, zero, zero, zero)
            for i in range(0, last, lanes):
                for k in range(4):
                    prefetch(part, at[k] - 4 * step + i)
                dots = _add_products(dots, part, at, i, lanes, r)
            dots = _add_products(dots, part, at, last, rows - last, r)
            for k in range(4):
                g[j + k] += total(dots[k])


@inlined
def _starts(first: int, apart: int, stop: int, step: int) -> tuple:
    """Where four rows (or columns) start. The last stands in for any that are past the end."""
    return (
        min(first, stop - 1) * step,
        min(first + apart, stop - 1) * step,
        min(first + 2 * apart, stop - 1) * step,
        min(first + 3 * apart, stop - 1) * step,
    )


@inlined
def _residual(products: Line, y: ndarray, i: int, stop: int) -> Line:
    return splat(y, total(products) - y[i]) if i < stop else splat(y, 0)


@inlined
def _entry(w: ndarray, j: int) -> Line:
    return splat(w, w[j]) if j < len(w) else splat(w, 0)


@inlined
def _negate(r: ndarray, y: ndarray) -> None:
    for i in range(len(y)):
        r[i] = -y[i]


@inlined
def _add_multiples(v: ndarray, X: ndarray, at: tuple, j: int, count: int, factors: tuple) -> None:
    """v += each of four runs of X times its factor, for `count` entries from the jth."""
    line = load(v, j)
    for k in range(4):
        line = multiply_add(load_first(X, at[k] + j, count), factors[k], line)
    store(v, j, line)


@inlined
def _add_products(sums: tuple, X: ndarray, at: tuple, j: int, count: int, v: ndarray) -> tuple:
    """The four sums, plus each of four runs of X times v, for `count` entries from the jth."""
    line = load_first(v, j, count)
    return (
        multiply_add(load_first(X, at[0] + j, count), line, sums[0]),
        multiply_add(load_first(X, at[1] + j, count), line, sums[1]),
        multiply_add(load_first(X, at[2] + j, count), line, sums[2]),
        multiply_add(load_first(X, at[3] + j, count), line, sums[3]),
    )
