"""The checker in one line, for a test suite."""

from collections.abc import Callable

from study.checker.verdict import check
from study.host.device import require
from study.models.least_squares.loss import named
from study.models.least_squares.probes import first_contact, probes_for
from study.userfile.adapter import adapt


def assert_gradient(
    function: Callable,
    *,
    loss: str | Callable = "half-mean",
    dtype: str = "float64",
    device: str = "cpu",
) -> None:
    """Raise AssertionError, with a diagnosis, unless `function` is the least-squares gradient.

    `function` takes w, X and y under their usual names, in NumPy, JAX or PyTorch. `loss` is
    "half-mean", "mean" or "sum" of the squared residuals, or a function that computes one of them.
    """
    __tracebackhide__ = True
    require(device)
    probes = probes_for(dtype, device)
    own, convention = (loss, None) if callable(loss) else (None, named(loss))
    method, held_to = adapt("", function, own, convention, first_contact(probes), device)
    verdict = check(method, held_to, probes)
    if not verdict.passed:
        raise AssertionError(verdict.describe())
