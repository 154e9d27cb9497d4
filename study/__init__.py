"""Gradients by hand, by JAX and by PyTorch, held to exact arithmetic."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from study.calling.assertions import assert_autodiff, assert_gradient
    from study.estimator import LinearRegression, NotConverged

__all__ = ["LinearRegression", "NotConverged", "assert_autodiff", "assert_gradient"]

SEED = 0


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without scikit-learn or NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'study' has no attribute {name!r}")
    home = "study.calling.assertions" if name.startswith("assert") else "study.estimator"
    return getattr(import_module(home), name)
