"""The elementary functions of complex numbers, written in those of their real and imaginary parts.

So they need no balls and no slopes of their own. Each takes its principal value.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from study.check.exact.cells import Cells

LARGEST_WHOLE_POWER = 1024


def modulus(z: Cells) -> Cells:
    return squared_modulus(z).then("sqrt")


def squared_modulus(z: Cells) -> Cells:
    return z.real * z.real + z.imag * z.imag if z.is_complex else z * z


def angle(z: Cells) -> Cells:
    """It jumps across the negative real axis, so the tape is told on which side of that z lies."""
    z.tape.order(z.imag.ids[z.real.floats() <= 0], z.lift(0).ids)
    return z.imag.then("arctan2", z.real)


def polar(radius: Cells, turn: Cells) -> Cells:
    return (radius * turn.then("cos")).plus_i(radius * turn.then("sin"))


def product(multiply: Callable[[Cells, Cells], Cells], a: Cells, b: Cells) -> Cells:
    """`multiply` is for real factors, entry by entry or as matrices."""
    a, b = _factor(a), _factor(b)
    if not a.is_complex:
        return b.partwise(lambda part: multiply(a, part))
    if not b.is_complex:
        return a.partwise(lambda part: multiply(part, b))
    real = multiply(a.real, b.real) - multiply(a.imag, b.imag)
    return real.plus_i(multiply(a.real, b.imag) + multiply(a.imag, b.real))


def _factor(z: Cells) -> Cells:
    """Complex factors are counted, so that a replay can try the conjugate of any one of them."""
    if not z.is_complex:
        return z
    is_tried = len(z.tape.complex_factors) == z.tape.balls.assumptions.conjugated
    z.tape.complex_factors.append((z.tape.size, z.tape.operation))
    return z.conj() if is_tried else z


def _divide(a: Cells, b: Cells) -> Cells:
    if b.is_complex:
        a, b = a * b.conj(), squared_modulus(b)
    return a.partwise(lambda part: part / b)


def _power(z: Cells, p: Cells) -> Cells:
    """A whole power is a product, which has no cut and is defined at 0."""
    values = np.unique(p.floats())
    is_whole = p.as_real().is_whole and len(values) == 1 and not values[0].imag
    if not is_whole or abs(values[0]) > LARGEST_WHOLE_POWER:
        return (p * _log(z)).then("exp")
    times = int(values[0].real)
    result = z.lift(np.ones(np.broadcast_shapes(z.shape, p.shape), complex))
    for bit in f"{abs(times):b}":
        result = result * result * z if bit == "1" else result * result
    return result if times >= 0 else 1 / result


def _log(z: Cells) -> Cells:
    return (squared_modulus(z).then("log") / 2).plus_i(angle(z))


def _sqrt(z: Cells) -> Cells:
    return polar(modulus(z).then("sqrt"), angle(z) / 2)


def _sinh(z: Cells) -> Cells:
    x, y = z.real, z.imag
    return (x.then("sinh") * y.then("cos")).plus_i(x.then("cosh") * y.then("sin"))


def _cosh(z: Cells) -> Cells:
    x, y = z.real, z.imag
    return (x.then("cosh") * y.then("cos")).plus_i(x.then("sinh") * y.then("sin"))


def _times_i(z: Cells) -> Cells:
    return (-z.imag).plus_i(z.real)


def _circular(hyperbolic: str) -> Callable[[Cells], Cells]:
    """As sin z is −i·sinh(iz)."""
    return lambda z: -_times_i(_times_i(z).then(hyperbolic))


OF_COMPLEX: dict[str, Callable[..., Any]] = {
    "negative": lambda z: z.partwise(lambda part: -part),
    "add": lambda a, b: (a.real + b.real).plus_i(a.imag + b.imag),
    "subtract": lambda a, b: (a.real - b.real).plus_i(a.imag - b.imag),
    "multiply": lambda a, b: product(operator.mul, a, b),
    "divide": _divide,
    "power": _power,
    "sqrt": _sqrt,
    "exp": lambda z: polar(z.real.then("exp"), z.imag),
    "expm1": lambda z: z.then("exp") - 1,
    "log": _log,
    "log1p": lambda z: _log(1 + z),
    "expit": lambda z: 1 / (1 + (-z).then("exp")),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": lambda z: _sinh(z) / _cosh(z),
    "arcsinh": lambda z: _log(z + _sqrt(z * z + 1)),
    "arccosh": lambda z: _log(z + _sqrt(z + 1) * _sqrt(z - 1)),
    "arctanh": lambda z: (_log(1 + z) - _log(1 - z)) / 2,
    "cos": lambda z: _cosh(_times_i(z)),
    "arccos": lambda z: 2 * z.lift(1).then("arctan") - z.then("arcsin"),
    **{name: _circular(name + "h") for name in ("sin", "tan", "arcsin", "arctan")},
}
