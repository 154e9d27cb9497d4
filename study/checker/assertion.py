"""The checker in one line, for a test suite."""

from collections.abc import Callable

from study.checker.adapter import adapt
from study.checker.probes import first_contact
from study.checker.verdict import check, probes_for
from study.device import require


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
    own, convention = (loss, None) if callable(loss) else (None, loss)
    verdict = check(adapt("", function, own, convention, first_contact(probes), device), probes)
    if not verdict.passed:
        raise AssertionError(verdict.describe())
