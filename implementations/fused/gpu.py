"""The hand derivative, tuned for a GPU: one read of X, in Triton.

Each program takes every so-manyth tile of rows and keeps its own sums. There are no atomic
additions, so the order of summation is fixed and every call gives the same bits.
"""

import triton
import triton.language as tl
from torch import Tensor

TILE_BYTES = 32_768  # a tile and its sums fit in the registers of eight warps
WARPS = 8
PROGRAMS = 1056  # eight for each multiprocessor of an H100
WIDE_PROGRAMS = 132  # few enough for the rows in flight to stay in the L2 cache


def gradient(w: Tensor, X: Tensor, y: Tensor) -> Tensor:
    (n, d), y = X.shape, y.reshape(len(X)).contiguous()
    if w.shape != (d,) or not w.dtype == X.dtype == y.dtype:
        raise ValueError("w must have an entry for each column of X, and all one dtype.")
    tile = TILE_BYTES // X.element_size()
    columns = min(triton.next_power_of_2(d), tile)
    rows = tile // columns
    if d <= columns:
        kernel, sums = _whole_rows, X.new_empty(min(PROGRAMS, triton.cdiv(n, rows)), d)
    else:
        kernel, sums = _rows_in_pieces, X.new_zeros(min(WIDE_PROGRAMS, n), d)
    kernel[(len(sums),)](
        sums, w.contiguous(), X, y, n, d, *X.stride(), rows, columns, num_warps=WARPS
    )
    return sums.sum(dim=0) / n


@triton.jit
def _whole_rows(
    sums: tl.tensor,
    w: tl.tensor,
    X: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    d: tl.tensor,
    row_step: tl.tensor,
    column_step: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """A tile holds whole rows, so it serves both products from registers."""
    program, j = tl.program_id(0), tl.arange(0, COLUMNS).to(tl.int64)
    weights = tl.load(w + j, mask=j < d, other=0)
    total = tl.zeros((ROWS, COLUMNS), X.dtype.element_ty)
    for tile in range(program, tl.cdiv(n, ROWS), tl.num_programs(0)):
        i = tl.cast(tile, tl.int64) * ROWS + tl.arange(0, ROWS)
        inside = (i < n)[:, None] & (j < d)[None, :]
        x = tl.load(X + i[:, None] * row_step + j[None, :] * column_step, mask=inside, other=0)
        r = tl.sum(x * weights[None, :], axis=1) - tl.load(y + i, mask=i < n, other=0)
        total += r[:, None] * x
    tl.store(sums + program * d + j, tl.sum(total, axis=0), mask=j < d)


@triton.jit
def _rows_in_pieces(
    sums: tl.tensor,
    w: tl.tensor,
    X: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    d: tl.tensor,
    row_step: tl.tensor,
    column_step: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """A row is too long for registers: it comes from memory for r, and from cache for r·x."""
    program, piece = tl.program_id(0), tl.arange(0, COLUMNS).to(tl.int64)
    own = sums + tl.cast(program, tl.int64) * d
    for i in range(program, n, tl.num_programs(0)):
        row = X + tl.cast(i, tl.int64) * row_step
        products = tl.zeros((COLUMNS,), X.dtype.element_ty)
        for start in range(0, d, COLUMNS):
            j = start + piece
            x = tl.load(row + j * column_step, mask=j < d, other=0)
            products += x * tl.load(w + j, mask=j < d, other=0)
        r = tl.sum(products) - tl.load(y + i)
        for start in range(0, d, COLUMNS):
            j = start + piece
            x = tl.load(row + j * column_step, mask=j < d, other=0)
            tl.store(own + j, tl.load(own + j, mask=j < d, other=0) + r * x, mask=j < d)
