"""One data set: its fit, and how well that predicts."""

from dataclasses import dataclass

from study.results.agreement import SideBySide
from study.results.descent import Convergence, Recipe, Vector


@dataclass(frozen=True)
class Validation:
    fitted_rows: int
    held_out_rows: int
    mse: float
    r2: float | None
    rmse: float
    rmse_of_the_mean: float  # of always guessing the fitted rows' mean
    dominant_rows: int  # the fewest that hold half of either squared error
    actual: Vector  # a sample, for the chart
    predicted: Vector


@dataclass(frozen=True)
class Dataset:
    name: str
    rows: int
    columns: list[str]
    closed_form: Vector
    standard_errors: Vector
    target: str
    mse: float
    r2: float | None
    set_aside: dict[str, str]
    notes: list[str]
    left_out: dict[int, str]  # line of the file: reason
    validation: Validation | None
    gradients: list[SideBySide]
    convergence: Convergence
    own_settings: Recipe | None
    solver_digits: dict[str, float]
    is_exact: bool = False  # with rows to spare, the fit misses by no more than rounding
