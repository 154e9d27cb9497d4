"""Each elementary function beside its derivative, on arrays of balls, for every framework."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import acb, arb


@dataclass(frozen=True)
class Rule:
    value: Callable[..., np.ndarray]
    slopes: tuple[Callable[..., Any], ...]  # by each operand, from the operands and the value


def _each(value: Callable, *slopes: Callable) -> Rule:
    count = len(slopes)
    return Rule(
        np.frompyfunc(value, count, 1), tuple(np.frompyfunc(s, count + 1, 1) for s in slopes)
    )


def _power(x: arb, p: arb) -> arb:
    if x.contains(0) and p > 0:
        if p.is_integer():
            return x ** p.unique_fmpz()
        return arb(0, (x.abs_upper() ** p).upper())
    return x**p


def _bell(x: arb) -> arb:
    return 2 * (-x * x).exp() / arb.const_sqrt_pi()


def _sigmoid(x: arb) -> arb:
    return 1 / (1 + (-x).exp())


def _log_gamma(x: arb) -> arb:
    return x.lgamma() if x > 0 else abs(x.gamma()).log()


RULES: dict[str, Rule] = {
    "positive": Rule(np.copy, (lambda x, _: 1,)),
    "negative": Rule(np.negative, (lambda x, _: -1,)),
    "add": Rule(np.add, (lambda a, b, _: 1, lambda a, b, _: 1)),
    "subtract": Rule(np.subtract, (lambda a, b, _: 1, lambda a, b, _: -1)),
    "multiply": Rule(np.multiply, (lambda a, b, _: b, lambda a, b, _: a)),
    "divide": Rule(np.divide, (lambda a, b, _: 1 / b, lambda a, b, q: -q / b)),
    "power": _each(
        _power,
        lambda x, p, _: p if p.is_zero() else p * _power(x, p - 1),
        lambda x, p, y: y if y.is_zero() else y * x.log(),
    ),
    "sqrt": _each(
        lambda x: (x.nonnegative_part() if x.contains(0) else x).sqrt(), lambda x, y: 1 / (2 * y)
    ),
    "exp": _each(arb.exp, lambda x, y: y),
    "expm1": _each(arb.expm1, lambda x, y: x.exp()),
    "log": _each(arb.log, lambda x, y: 1 / x),
    "log1p": _each(arb.log1p, lambda x, y: 1 / (1 + x)),
    "expit": _each(_sigmoid, lambda x, y: y * _sigmoid(-x)),
    "sin": _each(arb.sin, lambda x, y: x.cos()),
    "cos": _each(arb.cos, lambda x, y: -x.sin()),
    "tan": _each(arb.tan, lambda x, y: 1 + y * y),
    "sinh": _each(arb.sinh, lambda x, y: x.cosh()),
    "cosh": _each(arb.cosh, lambda x, y: x.sinh()),
    "tanh": _each(arb.tanh, lambda x, y: x.sech() ** 2),
    "arcsin": _each(arb.asin, lambda x, y: ((1 - x) * (1 + x)).rsqrt()),
    "arccos": _each(arb.acos, lambda x, y: -((1 - x) * (1 + x)).rsqrt()),
    "arctan": _each(arb.atan, lambda x, y: 1 / (1 + x * x)),
    "arcsinh": _each(arb.asinh, lambda x, y: (x * x + 1).rsqrt()),
    "arccosh": _each(arb.acosh, lambda x, y: ((x - 1) * (x + 1)).rsqrt()),
    "arctanh": _each(arb.atanh, lambda x, y: 1 / ((1 - x) * (1 + x))),
    "arctan2": _each(
        arb.atan2, lambda a, b, _: b / (a * a + b * b), lambda a, b, _: -a / (a * a + b * b)
    ),
    "erf": _each(arb.erf, lambda x, y: _bell(x)),
    "erfc": _each(arb.erfc, lambda x, y: -_bell(x)),
    "erfinv": _each(arb.erfinv, lambda x, y: 1 / _bell(y)),
    "gammaln": _each(_log_gamma, lambda x, y: x.digamma()),
    "digamma": _each(arb.digamma, lambda x, y: acb(x).polygamma(1).real),
    "trigamma": _each(lambda x: acb(x).polygamma(1).real, lambda x, y: acb(x).polygamma(2).real),
}


@np.errstate(all="ignore")
def in_floats(name: str, *operands: np.ndarray) -> np.ndarray:
    """Balls have no signed infinity, so at an infinity or a pole the rules are those of floats."""
    if not hasattr(np, name):
        from scipy import special

        return getattr(special, name)(*operands)
    return getattr(np, name)(*operands)
