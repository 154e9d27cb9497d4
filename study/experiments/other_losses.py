"""Backward rules of other losses, as people get them wrong, and right ones that look wrong."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy.special import expit, ndtr

from study.check.verdict import Outcome


class SampleGradient(NamedTuple):
    name: str
    due: Outcome
    x: ndarray
    function: Callable[[ndarray], ndarray]
    backward: Callable[[ndarray, ndarray], ndarray]  # from x and the incoming gradient


X, LABELS = np.array([[1, 0.5], [1, -2], [1, 3], [1, 1.25]]), np.array([1.0, 0, 0, 1])
W, POINTS = np.array([0.3, 0.7]), np.array([-1.5, -0.4, 0.3, 0.9, 2.0])
ROOT = np.sqrt(2 / np.pi)


def gelu(x: ndarray) -> ndarray:
    return x / 2 * (1 + np.tanh(ROOT * (x + 0.044715 * x**3)))


def gelu_back(thrice: float) -> Callable[[ndarray, ndarray], ndarray]:
    def backward(x: ndarray, g: ndarray) -> ndarray:
        t = np.tanh(ROOT * (x + 0.044715 * x**3))
        return g * ((1 + t) / 2 + x / 2 * (1 - t * t) * ROOT * (1 + thrice * x * x))

    return backward


def rms_norm(x: ndarray) -> ndarray:
    return x / np.sqrt(np.mean(x * x) + 1e-6)


def rms_norm_back(x: ndarray, g: ndarray) -> ndarray:
    size = np.sqrt(np.mean(x * x))
    return g / size - x * np.mean(g * x) / size**3


def huber(r: ndarray) -> ndarray:
    return np.where(np.abs(r) <= 1, r**2 / 2, np.abs(r) - 0.5)


def logistic(w: ndarray) -> ndarray:
    return np.mean(np.logaddexp(0, X @ w) - LABELS * (X @ w)) + 0.05 * w[1] ** 2


def logistic_back(penalised: list[int]) -> Callable[[ndarray, ndarray], ndarray]:
    return lambda w, g: g * (X.T @ (expit(X @ w) - LABELS) / len(X) + 0.1 * w * penalised)


def elu(x: ndarray) -> ndarray:
    return np.where(x > 0, x, np.exp(x) - 1)


def relu(x: ndarray) -> ndarray:
    return np.maximum(x, 0)


PASS, FAIL, UNSTABLE = Outcome.PASS, Outcome.FAIL, Outcome.UNSTABLE
NEAR_A_TIE, SATURATED = np.array([1, 1 - 2e-7, 0]), np.array([20.0, 21, -22])
CASES = [
    SampleGradient("GELU with 0.1341 for 0.134145", FAIL, POINTS, gelu, gelu_back(0.1341)),
    SampleGradient(
        "GELU with that constant off by 1e-11", FAIL, POINTS, gelu, gelu_back(0.13414500001)
    ),
    SampleGradient(
        "the slope of the other GELU", FAIL, POINTS, lambda x: x * ndtr(x), gelu_back(0.134145)
    ),
    SampleGradient("RMSNorm without its ε", FAIL, POINTS, rms_norm, rms_norm_back),
    SampleGradient(
        "the incoming gradient ignored", FAIL, W, lambda x: x @ x / 2, lambda x, g: x.copy()
    ),
    SampleGradient("Huber, wrong below −1", FAIL, 2 * W, huber, lambda r, g: g * np.minimum(r, 1)),
    SampleGradient("logistic, the intercept penalised", FAIL, W, logistic, logistic_back([1, 1])),
    SampleGradient(
        "1 − tanh² at 20", UNSTABLE, SATURATED, np.tanh, lambda x, g: g * (1 - np.tanh(x) ** 2)
    ),
    SampleGradient(
        "ELU's unused exp",
        UNSTABLE,
        2e3 * W,
        elu,
        lambda x, g: g * (x > 0) + g * (x <= 0) * np.exp(x),
    ),
    SampleGradient("GELU", PASS, POINTS, gelu, gelu_back(0.134145)),
    SampleGradient("logistic", PASS, W, logistic, logistic_back([0, 1])),
    SampleGradient("max, near a tie", PASS, NEAR_A_TIE, np.max, lambda x, g: g * (x == x.max())),
    SampleGradient(
        "ReLU, on its kink", PASS, np.array([0.5, 0, -2]), relu, lambda x, g: g * (x > 0)
    ),
]
