"""The usual ways to the closed form, each at its library's defaults, in float64.

Each takes X, with ones in its last column if there is an `intercept`, and returns w.
"""

from collections.abc import Callable

import numpy as np


def textbook_inverse(X: np.ndarray, y: np.ndarray, intercept: bool) -> np.ndarray:
    return np.linalg.inv(X.T @ X) @ (X.T @ y)


def numpy_lstsq(X: np.ndarray, y: np.ndarray, intercept: bool) -> np.ndarray:
    return np.linalg.lstsq(X, y)[0]


def jax_lstsq(X: np.ndarray, y: np.ndarray, intercept: bool) -> np.ndarray:
    import jax

    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        return np.asarray(jax.numpy.linalg.lstsq(X, y)[0])


def torch_lstsq(X: np.ndarray, y: np.ndarray, intercept: bool) -> np.ndarray:
    import torch

    return torch.linalg.lstsq(torch.from_numpy(X), torch.tensor(y)[:, None]).solution[:, 0].numpy()


def scikit_learn(X: np.ndarray, y: np.ndarray, intercept: bool) -> np.ndarray:
    from sklearn.linear_model import LinearRegression

    if not intercept or X.shape[1] == 1:
        return LinearRegression(fit_intercept=False).fit(X, y).coef_
    model = LinearRegression().fit(X[:, :-1], y)
    return np.append(model.coef_, model.intercept_)


SOLVERS: dict[str, Callable[[np.ndarray, np.ndarray, bool], np.ndarray]] = {
    "inverse of XᵀX": textbook_inverse,
    "NumPy lstsq": numpy_lstsq,
    "JAX lstsq": jax_lstsq,
    "PyTorch lstsq": torch_lstsq,
    "scikit-learn": scikit_learn,
}
