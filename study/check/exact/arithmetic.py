"""Each elementary function beside its derivative, for every framework.

A value is worked out on balls. A slope is written in these same functions, on cells, so it can be
differentiated in its turn.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from flint import acb, arb


@dataclass(frozen=True)
class Elementary:
    """A smooth function of one or two balls, beside its derivative."""

    value: Callable[..., np.ndarray]
    slopes: tuple[Callable[..., Any], ...]  # by each operand, from the operands and the value
    always_finite: bool = False  # given finite operands, as balls never overflow


def _each(value: Callable, *slopes: Callable) -> Elementary:
    return Elementary(np.frompyfunc(value, len(slopes), 1), slopes)


def _power(x: arb, p: arb) -> arb:
    if x.contains(0) and p > 0:
        if p.is_integer() and not x.mid().is_zero():  # FLINT has no power of a ball around 0
            return x ** p.unique_fmpz()
        return arb(0, (x.abs_upper() ** p).upper())
    return x**p


def _root(x: arb) -> arb:
    return (x.nonnegative_part() if x.contains(0) else x).sqrt()


def _log_gamma(x: arb) -> arb:
    return x.lgamma() if x > 0 else abs(x.gamma()).log()


def _bell(x: Any) -> Any:
    """The slope of erf: 2·exp(−x²)/√π, where √π/2 is the root of arctan 1."""
    return (-x * x).then("exp") / x.lift(1).then("arctan").then("sqrt")


def _one_less(p: Any) -> Any:
    """A whole exponent stays whole, as a negative base needs. And x⁰ has slope 0, even at 0."""
    values = p.floats()
    return (values - (values != 0)).astype(int) if p.is_whole else p - 1


def _over_root(x: Any) -> Any:
    return 1 / x.then("sqrt")


ELEMENTARY: dict[str, Elementary] = {
    "negative": Elementary(np.negative, (lambda x, y: -1,), True),
    "add": Elementary(np.add, (lambda a, b, y: 1, lambda a, b, y: 1), True),
    "subtract": Elementary(np.subtract, (lambda a, b, y: 1, lambda a, b, y: -1), True),
    "multiply": Elementary(np.multiply, (lambda a, b, y: b, lambda a, b, y: a), True),
    "divide": Elementary(np.divide, (lambda a, b, y: 1 / b, lambda a, b, y: -y / b)),
    "power": _each(
        _power,
        lambda x, p, y: p * x ** _one_less(p),
        lambda x, p, y: y * (x + (x.floats() == 0)).then("log"),  # 0ᵖ has slope 0 by p
    ),
    "sqrt": _each(_root, lambda x, y: 0.5 / y),
    "exp": _each(arb.exp, lambda x, y: y),
    "expm1": _each(arb.expm1, lambda x, y: x.then("exp")),
    "log": _each(arb.log, lambda x, y: 1 / x),
    "log1p": _each(arb.log1p, lambda x, y: 1 / (1 + x)),
    "expit": _each(lambda x: 1 / (1 + (-x).exp()), lambda x, y: y * (-x).then("expit")),
    "sin": _each(arb.sin, lambda x, y: x.then("cos")),
    "cos": _each(arb.cos, lambda x, y: -x.then("sin")),
    "tan": _each(arb.tan, lambda x, y: 1 + y * y),
    "sinh": _each(arb.sinh, lambda x, y: x.then("cosh")),
    "cosh": _each(arb.cosh, lambda x, y: x.then("sinh")),
    "tanh": _each(arb.tanh, lambda x, y: 1 / x.then("cosh") ** 2),
    "arcsin": _each(arb.asin, lambda x, y: _over_root((1 - x) * (1 + x))),
    "arccos": _each(arb.acos, lambda x, y: -_over_root((1 - x) * (1 + x))),
    "arctan": _each(arb.atan, lambda x, y: 1 / (1 + x * x)),
    "arcsinh": _each(arb.asinh, lambda x, y: _over_root(x * x + 1)),
    "arccosh": _each(arb.acosh, lambda x, y: _over_root((x - 1) * (x + 1))),
    "arctanh": _each(arb.atanh, lambda x, y: 1 / ((1 - x) * (1 + x))),
    "arctan2": _each(
        arb.atan2, lambda a, b, y: b / (a * a + b * b), lambda a, b, y: -a / (a * a + b * b)
    ),
    "erf": _each(arb.erf, lambda x, y: _bell(x)),
    "erfc": _each(arb.erfc, lambda x, y: -_bell(x)),
    "erfinv": _each(arb.erfinv, lambda x, y: 1 / _bell(y)),
    "gammaln": _each(_log_gamma, lambda x, y: x.then("digamma")),
    "digamma": _each(arb.digamma, lambda x, y: x.lift(1).then("polygamma", x)),
    "polygamma": _each(
        lambda n, x: acb(x).polygamma(n).real,
        lambda n, x, y: 0,  # its order is a whole number
        lambda n, x, y: (n + 1).then("polygamma", x),
    ),
}

# Slopes that cancel where the function saturates, and that nearly everyone uses all the same.
AS_USUALLY_WRITTEN = ELEMENTARY | {
    "tanh": replace(ELEMENTARY["tanh"], slopes=(lambda x, y: 1 - y * y,)),
    "expit": replace(ELEMENTARY["expit"], slopes=(lambda x, y: y * (1 - y),)),
}


@np.errstate(all="ignore")
def in_floats(name: str, *operands: np.ndarray) -> np.ndarray:
    """Balls have no signed infinity, so at an infinity or a pole the rules are those of floats."""
    if not hasattr(np, name):
        from scipy import special

        return getattr(special, name)(*operands)
    return getattr(np, name)(*operands)
