"""Discrete Fourier transforms, as products with roots of unity that are exact."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from study.check.exact.cells import Cells, join, where
from study.check.exact.complex_numbers import polar
from study.check.exact.functions.operations import pi, sqrt

LONGEST_DIRECT = 16  # a longer transform is split into two shorter ones, if its length has factors


def transform(x: Cells, axes: Sequence[int], inverse: bool = False) -> Cells:
    """Σ xⱼ·exp(−2πi·jk/n) along each axis, or with + for the `inverse`. Nothing is divided by n."""
    result = x
    for axis in axes:
        roots = _roots_of_unity(x, x.shape[axis])
        rows = _of_rows(result.moved(np.moveaxis, axis, -1), roots if inverse else roots.conj())
        result = rows.moved(np.moveaxis, -1, axis)
    if x.is_complex:
        return result
    is_real = np.ones(x.shape, bool)  # at the frequencies that are their own mirror images
    for axis in axes:
        is_real &= 2 * np.indices(x.shape, sparse=True)[axis] % x.shape[axis] == 0
    return where(is_real, result.real, result)


def half_spectrum(x: Cells, axes: Sequence[int], inverse: bool = False) -> Cells:
    """The transform of real numbers, without the half of the last axis that mirrors the other."""
    return _resized(transform(x, axes, inverse), axes[-1], x.shape[axes[-1]] // 2 + 1)


def from_half_spectrum(x: Cells, axes: Sequence[int], length: int, inverse: bool = True) -> Cells:
    """The real transform of a half spectrum, with that `length` along the last of the axes."""
    *others, last = axes
    half = transform(_resized(x, last, length // 2 + 1), others, inverse)
    mirrored = half.moved(np.take, np.arange((length - 1) // 2, 0, -1), last).conj()
    return transform(join([half, mirrored], last), [last], inverse).real


def scaled(x: Cells, count: int, halves: int) -> Cells:
    """Divided by nothing, by the root of `count` or by `count`, for 0, 1 or 2 `halves`."""
    return x / (sqrt(x.lift(count)) if halves == 1 else count) if halves else x


def _resized(x: Cells, axis: int, length: int) -> Cells:
    """Cut short, or filled up with zeros."""
    padding = [(0, 0)] * x.ndim
    padding[axis] = 0, max(length - x.shape[axis], 0)
    return x.moved(np.pad, padding).moved(np.take, np.arange(length), axis)


def _roots_of_unity(like: Cells, n: int) -> Cells:
    """exp(2πi·k/n) for each k. Those on an axis are whole numbers, with exact zeros."""
    k = np.arange(n)
    on_axes = np.array([1, 1j, -1, -1j])[4 * k // n]
    return where(4 * k % n == 0, on_axes, polar(like.lift(1), pi(like) * (2 * k) / n))


def _of_rows(x: Cells, roots: Cells) -> Cells:
    """By Cooley and Tukey's splitting, where `roots` are the powers of one root of unity."""
    *batch, n = x.shape
    a = max(factor for factor in range(1, math.isqrt(n) + 1) if n % factor == 0)
    if n <= LONGEST_DIRECT or a == 1:
        x.tape.charge(n * n / 8)  # before the table is made
        table = roots[np.outer(range(n), range(n)) % n]
        return (x.reshape((-1, n)) @ table).reshape(x.shape)
    b = n // a
    columns = _of_rows(x.reshape((*batch, a, b)).mT, roots[::b])
    turned = columns * roots[np.outer(range(b), range(a))]
    return _of_rows(turned.mT, roots[::a]).mT.reshape(x.shape)


def _as_in_numpy(name: str) -> Any:
    """The rule for one of the functions of `numpy.fft`, which `scipy.fft` has too."""
    is_inverse = name.startswith("i")
    makes_real = name.startswith(("irfft", "hfft"))
    takes_real = name.startswith(("rfft", "ihfft"))

    def several(x: Cells, s: Any = None, axes: Any = None, norm: str | None = None) -> Cells:
        if axes is None:
            axes = range(-(2 if name.endswith("2") else x.ndim if s is None else len(s)), 0)
        axes = list(axes)
        usual = [x.shape[axis] for axis in axes]
        if makes_real:
            usual[-1] = 2 * usual[-1] - 2
        lengths = usual if s is None else list(s)
        for axis, length in list(zip(axes, lengths, strict=True))[: -1 if makes_real else None]:
            x = _resized(x, axis, length)
        if makes_real:
            result = from_half_spectrum(x, axes, lengths[-1], is_inverse)
        else:
            result = (half_spectrum if takes_real else transform)(x, axes, is_inverse)
        is_divided = is_inverse != (norm == "forward")
        return scaled(result, math.prod(lengths), 1 if norm == "ortho" else 2 * is_divided)

    def one(x: Cells, n: int | None = None, axis: int = -1, norm: str | None = None) -> Cells:
        return several(x, None if n is None else [n], [axis], norm)

    return one if name.endswith("fft") else several


_NAMES = [f"{kind}fft{axes}" for kind in ("", "i", "r", "ir") for axes in ("", "2", "n")]
IN_NUMPY = {name: _as_in_numpy(name) for name in (*_NAMES, "hfft", "ihfft")}
