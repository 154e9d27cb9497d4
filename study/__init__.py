"""Gradients by hand, by JAX and by PyTorch, held to exact arithmetic."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from study.check.assertions import assert_autodiff, assert_gradient, assert_same
    from study.fit.estimator import LinearRegression, NotConverged

__all__ = ["LinearRegression", "NotConverged", "assert_autodiff", "assert_gradient", "assert_same"]

SEED = 0


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without scikit-learn or NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'study' has no attribute {name!r}")
    home = "study.check.assertions" if name.startswith("assert") else "study.fit.estimator"
    return getattr(import_module(home), name)
