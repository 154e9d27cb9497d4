"""What each of a framework's operations really returned, noted beside a replay for its audit."""

from typing import Any, NamedTuple

import numpy as np

from study.check.exact.evaluation import Balls
from study.check.running.source_lines import Operation
from study.check.running.trees import as_real


class Returned(NamedTuple):
    """What one of the framework's operations really returned."""

    operation: Operation
    first: int  # of the cells that it made
    inputs: list[np.ndarray]  # cells
    output: np.ndarray  # cells, flat
    real: np.ndarray  # flat, in the framework's own dtype


def _parts(cells: np.ndarray) -> np.ndarray:
    return as_real(cells).astype(int, copy=False)


class RealRun:
    """The framework's own floats for each cell, which an audit holds the replay to."""

    def __init__(self, balls: Balls) -> None:
        self.returned: list[Returned] = []
        self._balls = balls
        self._makers, self._reals = np.full(1024, -1), np.zeros(1024)

    def add(
        self,
        operation: Operation,
        inputs: list[np.ndarray],
        output: np.ndarray,
        real: np.ndarray,
        first: int,
    ) -> None:
        """The operation made the cells from `first` on. It only moved any others."""
        if real.dtype.kind == "c":
            output = output.astype(complex)
        inputs = [_parts(cells) for cells in inputs]
        output, real = _parts(output).ravel(), as_real(real).ravel()
        self._make_room()
        new = output >= first
        self._makers[output[new]], self._reals[output[new]] = len(self.returned), real[new]
        self.returned.append(Returned(operation, first, inputs, output, real))

    def makers(self, cells: np.ndarray) -> np.ndarray:
        """The positions in `returned` of what made these cells; −1 for an input or a constant."""
        self._make_room()
        return self._makers[cells]

    def reals(self, cells: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        """Inputs and constants are their own real values."""
        if cells.dtype.kind == "c":
            pairs = np.ascontiguousarray(self.reals(_parts(cells)))
            return pairs.view(complex)[..., 0].astype(np.result_type(dtype, 1j))
        made = self.makers(cells) >= 0
        with np.errstate(over="ignore"):
            return np.where(made, self._reals[cells], self._balls.floats(cells)).astype(dtype)

    def _make_room(self) -> None:
        if (lacking := len(self._balls.values) - len(self._makers)) > 0:
            self._makers = np.concatenate([self._makers, np.full(lacking, -1)])
            self._reals = np.concatenate([self._reals, np.zeros(lacking)])
