"""The steps of a replay, as plain data.

Each number that a replay meets has a cell, and an array is an array of cell numbers. So reshaping,
slicing, picking and sorting only move cell numbers about, and are no steps at all. What is left
is here. Evaluating, differentiating and auditing are separate passes over a list of these.
Every step is of real numbers: a complex number has two cells.
"""

from dataclasses import dataclass
from enum import Enum, IntEnum

import numpy as np

from study.check.running.source_lines import Operation

ZERO = 0  # the cell that holds 0, so that a framework's padding with zeros is right as it comes


class Origin(IntEnum):
    """The most that a cell depends on."""

    CONSTANT = 0
    DATA = 1
    VARIED = 2  # an argument that the derivative is taken by


class Reason(Enum):
    """Why autodiff may take another way back than the value came."""

    STOP = "stop"  # detach, no_grad or stop_gradient
    CONVENTION = "convention"  # as its documentation says, like the row of `padding_idx`


@dataclass(slots=True, eq=False)
class Step:
    """It fills the `count` cells from `first` on."""

    operation: Operation  # of the framework, with the user's line
    inputs: tuple[np.ndarray, ...]
    first: int
    count: int

    @property
    def cells(self) -> slice:
        return slice(self.first, self.first + self.count)

    def sources(self, entries: np.ndarray) -> np.ndarray:
        """The cells that these entries of its result were made from."""
        return np.concatenate([entries[:0], *(cells[entries] for cells in self.inputs)])


@dataclass(slots=True, eq=False)
class Input(Step):
    """One of the arrays that the function was called with."""

    numbers: np.ndarray
    position: int


@dataclass(slots=True, eq=False)
class Constant(Step):
    """Numbers that the code itself holds, in the dtype that they were rounded to."""

    numbers: np.ndarray


@dataclass(slots=True, eq=False)
class Apply(Step):
    """An elementary function, entry by entry."""

    function: str


@dataclass(slots=True, eq=False)
class Copy(Step):
    """The same values in new cells, which the rounding of a cast can be blamed on."""

    roundoff: float  # of the dtype that it casts to; 0 if it only copies


@dataclass(slots=True, eq=False)
class Collect(Step):
    """Sums: each input cell is added to the result that `bins` names."""

    bins: np.ndarray

    def sources(self, entries: np.ndarray) -> np.ndarray:
        return self.inputs[0][np.isin(self.bins, entries)]


@dataclass(slots=True, eq=False)
class Product(Step):
    """The matrix products of two stacks of matrices."""

    def sources(self, entries: np.ndarray) -> np.ndarray:
        a, b = self.inputs
        k, row, column = np.unravel_index(entries, (len(a), a.shape[1], b.shape[2]))
        rows, columns = np.zeros(a.shape[:2], bool), np.zeros(b.shape[::2], bool)
        rows[k, row], columns[k, column] = True, True
        return np.concatenate([a[rows].ravel(), b.mT[columns].ravel()])


@dataclass(slots=True, eq=False)
class Eigen(Step):
    """For each of a stack of Hermitian matrices, a row of eigenvalues and then its eigenvectors.

    Complex matrices have their imaginary parts as a second input, and their vectors' come last.
    """

    def sources(self, entries: np.ndarray) -> np.ndarray:
        matrices = np.unique(entries // (self.count // len(self.inputs[0])))
        return np.concatenate([part[matrices].ravel() for part in self.inputs])


@dataclass(slots=True, eq=False)
class Detour(Step):
    """The values of its first input. Autodiff takes them for those of its second."""

    reason: Reason

    def sources(self, entries: np.ndarray) -> np.ndarray:
        return self.inputs[0][entries]


@dataclass(slots=True, eq=False)
class Compare(Step):
    """Decisions about cells that vary. It fills no cell, but the code's path depends on it."""

    turn: int  # among the comparisons of its operation
    signs: np.ndarray  # of the first input less the second
    close: np.ndarray  # where the balls overlap, so that the midpoints had to decide
