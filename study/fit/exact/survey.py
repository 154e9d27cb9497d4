"""One look at a table in plain float64: where its columns lie, how large they are, their angles."""

import math

import numpy as np

from study.check.gradients.least_squares.bound import gamma

SAMPLE_ROWS = 64
PIECE_ENTRIES = 200_000  # to stay in cache
FEWEST_ROWS, MOST_ROWS = 4096, 8192  # in a piece: to keep BLAS busy, and the rounding small
CACHED_ENTRIES = 2_000_000  # a larger table comes from memory each time that it is read
BATCH_ROWS = 256  # summed by one call of BLAS: few enough to round little, and to wake no threads
FARTHEST = 2.0**250  # within it nothing overflows, and underflow is far below every bound
SLICE_BITS = 34
SLACK = 1.01  # for the rounding of lengths, and of the bounds themselves


class Survey:
    """Of A = [ones, features − shifts, y − shift] · scales, which itself is never stored.

    The scales are powers of two that keep each column, within each piece of rows, shorter than
    2^SLICE_BITS. Without an intercept there are no ones, and the shifts are 0.
    """

    def __init__(self, features: np.ndarray, y: np.ndarray, intercept: bool) -> None:
        self.features, self.y, self.ones = features, y, int(intercept)
        n, d = features.shape
        self.width = self.ones + d + 1
        self.row_major = abs(features.strides[1]) < abs(features.strides[0])
        self.shifts = _round_means(features, y) if intercept else np.zeros(d + 1)
        rows = min(max(FEWEST_ROWS, PIECE_ENTRIES // self.width), MOST_ROWS)
        self.pieces = pieces(range(n), rows)
        # At middling widths, BLAS wakes threads for a whole piece that cost more than they save.
        self.in_batches = 12 < self.width < 40
        products, longest = self._products()
        lengths = np.sqrt(products.diagonal())
        self.scales = np.ldexp(1.0, SLICE_BITS - np.frexp(SLACK * longest)[1])
        self.lengths = lengths * self.scales
        divisors = np.where(lengths > 0, lengths, 1)
        products /= divisors
        products /= divisors[:, None]
        self.cosines = products
        # The most that rounding can do to a cosine and, on top of that, to a sum over them.
        rows = len(self.pieces[0])
        in_a_piece = BATCH_ROWS + rows // BATCH_ROWS + 1 if self.in_batches else rows
        self.blur = gamma(in_a_piece + len(self.pieces) + 2 * self.width + 8, float)
        # The row of A where the features and y are 0, which must be whole for slices to take it.
        self.origin = np.concatenate([[1.0] * self.ones, -self.shifts]) * self.scales
        self.sizes = lengths[self.ones :] + np.abs(self.shifts)  # about the most that a cell can be
        in_range = self.sizes.max() < FARTHEST and divisors.min() > 1 / FARTHEST
        self.usable = in_range and (self.origin == np.rint(self.origin)).all()

    def read(
        self, piece: range, operation: np.ufunc, operands: np.ndarray, out: np.ndarray
    ) -> None:
        """Each feature and y, in these rows and with its own operand, goes to a row of `out`."""
        rows = slice(piece.start, piece.stop)
        cells = self.features[rows].T
        if self.row_major and self.features.size > CACHED_ENTRIES:
            cells = cells.copy("F")  # memory is quick only if it is read in order
        if self.row_major or cells.dtype != out.dtype:  # a copy turns and widens them faster
            out[:-1] = cells
            cells = out[:-1]
        operation(cells, operands[:-1, None], out[:-1])
        operation(self.y[rows], operands[-1], out[-1])

    def _products(self) -> tuple[np.ndarray, np.ndarray]:
        """Before scaling: AᵀA, and the length of each column in the piece where it is longest."""
        ones, width = self.ones, self.width
        block = empty_block(width + -width % 4, len(self.pieces[0]))  # BLAS is quicker in fours
        block[:ones], block[width:] = 1, 0
        products, squares = np.zeros((width, width)), np.zeros(width)
        for piece in self.pieces:
            count = len(piece)
            self.read(piece, np.subtract, self.shifts, block[ones:width, :count])
            columns = block[:, : in_whole_batches(count)]
            columns[:, count:] = 0
            parts = batches(columns) if self.in_batches else columns[None]
            of_piece = (parts @ parts.mT).sum(axis=0)[:width, :width]
            products += of_piece
            squares = np.maximum(squares, of_piece.diagonal())
        return products, np.sqrt(squares)


def pieces(rows: range, most: int) -> list[range]:
    """Equal runs of whole batches, and about `most` rows at most. Only the last may be shorter."""
    size = in_whole_batches(math.ceil(len(rows) / math.ceil(len(rows) / most)))
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def in_whole_batches(rows: int) -> int:
    return rows + -rows % BATCH_ROWS


def batches(columns: np.ndarray) -> np.ndarray:
    return columns.reshape(len(columns), -1, BATCH_ROWS).transpose(1, 0, 2)


def empty_block(columns: int, rows: int) -> np.ndarray:
    """Room for a piece, column by column. An odd number of cache lines for each suits the cache."""
    rows = in_whole_batches(rows)
    stride = rows + 8
    room = np.empty(columns * stride + 8)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + columns * stride].reshape(columns, stride)[:, :rows]


def _round_means(features: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Round numbers near the means, so that a large offset costs no digits."""
    stride = len(y) // SAMPLE_ROWS | 1
    sample = np.empty((features.shape[1] + 1, len(y[::stride])))
    sample[:-1], sample[-1] = features[::stride].T, y[::stride]
    grid = np.ldexp(1.0, np.frexp(sample.max(axis=1) - sample.min(axis=1))[1] - 6)
    return np.rint(sample.sum(axis=1) / (sample.shape[1] * grid)) * grid
