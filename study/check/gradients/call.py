"""One explicit call: which function, which derivative, by which values. Nothing here is a guess."""

from dataclasses import dataclass, field
from enum import Enum
from numbers import Real
from typing import Any

from study.check.frameworks.program import Program
from study.check.gradients.least_squares.trials import Probing
from study.errors import BadInput


class Returns(Enum):
    """What a derivative that was written by hand returns."""

    GRADIENT = "gradient"  # of the sum of the function's results
    JACOBIAN = "Jacobian"  # a row for each entry of the results, flat
    GRADIENT_AND_DIAGONAL = "gradient and the diagonal of the Hessian"


@dataclass(frozen=True)
class Options:
    """What the user may ask of a check."""

    order: int = 1
    rtol: float = 0.0  # the share of the true derivative's size that it may be off by
    dtype: str | None = None  # that the user demands, or else the function's own

    def __post_init__(self) -> None:
        if self.dtype not in (None, "float64", "float32", "bfloat16"):
            raise BadInput(f"The dtype must be bfloat16, float64 or float32, not {self.dtype!r}.")
        if self.order not in (1, 2):
            raise BadInput(f"The order must be 1 or 2, not {self.order!r}.")
        if not (isinstance(self.rtol, Real) and 0 <= self.rtol < 1):
            raise BadInput(f"rtol must be a number from 0 up to but not 1, not {self.rtol!r}.")


@dataclass(frozen=True)
class Call:
    """A function, its derivative and their inputs, with nothing left to guess."""

    names: list[str]  # of the values, for the verdict alone
    values: list[Any]  # arrays are NumPy's, whatever the programs take
    function: Program
    derivative: Program | None  # None for its framework's autodiff
    returns: Returns = Returns.GRADIENT
    options: Options = field(default_factory=Options)
    example: str = "your inputs"
    result_names: tuple[str, ...] = ()  # for the rows of a Jacobian; none if they are one vector
    probing: Probing | None = None  # for least squares on inputs of ours
    assumes_least_squares: bool = False  # for want of any loss
    settings: tuple[int, ...] = ()  # the varied values that were plain numbers, beside arrays
    held_still: tuple[str, ...] = ()  # the floats and parameters that are not varied
    description: str = ""  # of how it is called, in a sentence
    notes: tuple[str, ...] = ()
