"""Faults that nobody chose: every change of one operator, number or name in a right rule."""

import ast
import copy
import inspect
from collections.abc import Callable, Iterator

import numpy as np
from numpy import ndarray

from study import SEED

Rule = Callable[[ndarray, ndarray], ndarray]

POINT = np.random.default_rng(SEED).normal(size=5)
OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult}


def mish(x: ndarray) -> ndarray:
    return x * np.tanh(np.log1p(np.exp(x)))


def mish_back(x: ndarray, g: ndarray) -> ndarray:
    t = np.tanh(np.log1p(np.exp(x)))
    return g * (t + x * (1 - t**2) / (1 + np.exp(-x)))


def layer_norm(x: ndarray) -> ndarray:
    return (x - np.mean(x)) / np.sqrt(np.var(x) + 1e-5)


def layer_norm_back(x: ndarray, g: ndarray) -> ndarray:
    s = np.sqrt(np.var(x) + 1e-5)
    y = (x - np.mean(x)) / s
    return (g - np.mean(g) - y * np.mean(g * y)) / s


def selu(x: ndarray) -> ndarray:
    return 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x))


def selu_back(x: ndarray, g: ndarray) -> ndarray:
    return g * 1.0507009873554805 * np.where(x > 0, 1, 1.6732632423543772 * np.exp(x))


def hardswish(x: ndarray) -> ndarray:
    return x * np.clip(x + 3, 0, 6) / 6


def hardswish_back(x: ndarray, g: ndarray) -> ndarray:
    return g * np.where(x < -3, 0, np.where(x > 3, 1, x / 3 + 0.5))


RULES: list[tuple[Callable[[ndarray], ndarray], Rule]] = [
    (mish, mish_back),
    (layer_norm, layer_norm_back),
    (selu, selu_back),
    (hardswish, hardswish_back),
]


def _changes(node: ast.AST) -> Iterator[tuple[str, object]]:
    """A field of the node, and another value for it."""
    if isinstance(node, ast.BinOp) and type(node.op) in OPERATORS:
        yield "op", OPERATORS[type(node.op)]()
    elif isinstance(node, ast.Name) and node.id == "g":
        yield "id", "x"
    elif isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        for value in {node.value + 1, round(node.value, 4)} - {node.value}:
            yield "value", value


def mutants(rule: Rule) -> Iterator[tuple[str, Rule]]:
    """Each with its changed expression. Only those count that return other finite numbers."""
    tree = ast.parse(inspect.getsource(rule))
    x, g = 4 * np.random.default_rng(SEED).normal(size=(2, 200))
    for k, node in enumerate(ast.walk(tree)):
        for field, value in sorted(_changes(node), key=str):
            changed = copy.deepcopy(tree)
            setattr(spot := list(ast.walk(changed))[k], field, value)
            names = {"np": np, "ndarray": ndarray}
            exec(compile(changed, f"<{rule.__name__}>", "exec"), names)
            mutant: Rule = names[rule.__name__]  # type: ignore[assignment]
            if np.isfinite(mutant(POINT, POINT)).all() and (mutant(x, g) != rule(x, g)).any():
                yield f"{ast.unparse(node)} → {ast.unparse(spot)}", mutant
