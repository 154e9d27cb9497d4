"""The least-squares gradient by hand, by JAX and by PyTorch, held to exact arithmetic."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from study.estimator import LinearRegression, NotConverged
    from study.userfile.assertion import assert_gradient

__all__ = ["LinearRegression", "NotConverged", "assert_gradient"]

SEED = 0


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without scikit-learn or NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'study' has no attribute {name!r}")
    home = "study.userfile.assertion" if name == "assert_gradient" else "study.estimator"
    return getattr(import_module(home), name)
