"""The rules written out, in NumPy. Every operation is on each weight separately."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from numpy import ndarray

Gradient = Callable[[ndarray], ndarray]
Steps = Iterator[ndarray]


def momentum(gradient: Gradient, w: ndarray, rate: float, beta: float) -> Steps:
    """Steps along a fading sum of all the gradients so far."""
    m = np.zeros_like(w)
    while True:
        m = beta * m + gradient(w)
        w = w - rate * m
        yield w


def adagrad(gradient: Gradient, w: ndarray, rate: float, eps: float) -> Steps:
    """Divides each gradient by the root of the sum of its squares so far."""
    s = np.zeros_like(w)
    while True:
        g = gradient(w)
        s = s + g**2
        w = w - rate * g / np.sqrt(s + eps)
        yield w


def rmsprop(gradient: Gradient, w: ndarray, rate: float, beta: float, eps: float) -> Steps:
    """Divides each gradient by the root of a fading mean of its squares."""
    v = np.zeros_like(w)
    while True:
        g = gradient(w)
        v = beta * v + (1 - beta) * g**2
        w = w - rate * g / (np.sqrt(v) + eps)
        yield w


def adam(
    gradient: Gradient, w: ndarray, rate: float, beta1: float, beta2: float, eps: float
) -> Steps:
    """Divides a fading mean of the gradients by the root of a fading mean of their squares."""
    m, v = np.zeros_like(w), np.zeros_like(w)
    for t in count(1):
        g = gradient(w)
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        m_hat, v_hat = m / (1 - beta1**t), v / (1 - beta2**t)  # both means began at zero
        w = w - rate * m_hat / (np.sqrt(v_hat) + eps)
        yield w


def adamw(
    gradient: Gradient,
    w: ndarray,
    rate: float,
    beta1: float,
    beta2: float,
    eps: float,
    decay: float,
) -> Steps:
    """Adam, with each step also taking a share of every weight away."""
    m, v = np.zeros_like(w), np.zeros_like(w)
    for t in count(1):
        g = gradient(w)
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        m_hat, v_hat = m / (1 - beta1**t), v / (1 - beta2**t)
        w = w - rate * (m_hat / (np.sqrt(v_hat) + eps) + decay * w)
        yield w
