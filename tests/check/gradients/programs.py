"""Seeded random programs in the three frameworks, right or with a planted fault."""

import linecache
import random
from dataclasses import dataclass
from itertools import count

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
import torch
from jax.test_util import check_grads

from study import assert_autodiff, assert_gradient
from tests.check.answers import answer

MODULES = {"NumPy": np, "JAX": jnp, "PyTorch": torch}
SPECIAL = {"NumPy": scipy.special, "JAX": jax.scipy.special, "PyTorch": torch.special}
CORES = [  # a function of u, and its slope. The program is v times that.
    ("m.sin(u)", "m.cos(u)"),
    ("u / m.sqrt(1 + u * u)", "(1 + u * u) ** -1.5"),
    ("m.where(u > 20, u, m.log1p(m.exp(u)))", "m.where(u > 20, 1, 1 / (1 + m.exp(-u)))"),
    ("m.where(abs(u) < 10, u * u / 2, 10 * abs(u) - 50)", "m.clip(u, -10, 10)"),
    ("m.where(u > 0, u * u, m.expm1(u))", "m.where(u > 0, 2 * u, m.exp(u))"),
]
TERMS = [  # right on both sides. No replay can follow the last.
    ("m.tanh(u)", "1 / m.cosh(u) ** 2"),
    ("m.exp(m.clip(u, -50, 50) / 20)", "m.exp(u / 20) / 20"),
    ("special.i0e(u * u + 1)", "2 * u * (special.i1e(u * u + 1) - special.i0e(u * u + 1))"),
]
FAULTS = {  # what becomes of the right slopes, du and dv
    "none": ("du", "dv"),
    "a missing gradient": ("du", "0 * dv"),
    "a sign": ("du", "-dv"),
    "a small factor": ("du * 1.001", "dv"),
    "a forgotten weight": ("du / v", "dv"),  # the example's v is all ones
    "a negative branch": ("m.where(u < 0, 0, du)", "dv"),
    "a far branch": ("m.where(u > 20, 0, du)", "dv"),
}
AWAY_FROM_THE_EXAMPLE = ("a negative branch", "a far branch")

SOURCE = """
def value(a, b):
    u, v = a / {units[0]}, b / {units[1]}
    y = v * ({core[0]}) + {term[0]}
    for _ in range({rounds}):
        y = y * 1
    return y

def slopes(a, b):
    u, v = a / {units[0]}, b / {units[1]}
    du, dv = v * ({core[1]}), {core[0]}
    return ({fault[0]} + {term[1]}) / {units[0]}, ({fault[1]}) / {units[1]}

def loss(a, b, {padding}):
    return value(a, b).sum() + {padded}

def gradient(a, b, {padding}):
    return *slopes(a, b), {by_padding}

def by_rule({names[0]}, {names[1]}, {padding}):
    return rule({names[0]}, {names[1]}) + {padded}
"""
_files = count()


@dataclass(frozen=True)
class Program:
    library: str
    core: tuple[str, str]
    fault: tuple[str, str]
    example: tuple[float, ...]
    names: tuple[str, str] = ("a", "c")
    term: tuple[str, str] = ("0", "0")
    units: tuple[float, float] = (1, 1)
    rounds: int = 0
    padding: int = 0  # entries of a third argument

    @classmethod
    def drawn(cls, library, fault, seed):
        rng = random.Random(f"{library} {fault} {seed}")
        example = rng.uniform(0.2, 1), rng.uniform(1, 4), rng.uniform(6, 9)
        return cls(library, rng.choice(CORES), FAULTS[fault], example)

    def code(self):
        """Its functions by name. Their lines can be looked up, as those of a file."""
        parts = {"padding": "", "padded": "0", "by_padding": ""}
        if self.padding:
            parts = {"padding": "p", "padded": "(p * p).mean()", "by_padding": "2 * p / len(p)"}
        source, file = SOURCE.format(**vars(self) | parts), f"program_{next(_files)}.py"
        linecache.cache[file] = len(source), None, source.splitlines(True), file
        names = {"m": MODULES[self.library], "special": SPECIAL[self.library]}
        exec(compile(source, file, "exec"), names)
        if self.library != "NumPy":
            names["rule"] = _rule(self.library, names["value"], names["slopes"])
        return names

    def arguments(self):
        arrays = [np.array(self.example) * self.units[0], np.ones(3) * self.units[1]]
        arrays += [np.linspace(1, 2, self.padding)] * bool(self.padding)
        return [MODULES[self.library].asarray(array) for array in arrays]

    def verdict(self, **options):
        """By hand in NumPy, and as a custom rule in the others."""
        code, arguments = self.code(), self.arguments()
        if self.library != "NumPy":
            return answer(assert_autodiff, code["by_rule"], *arguments, **options)
        every = range(len(arguments))
        return answer(
            assert_gradient, code["gradient"], *arguments, loss=code["loss"], wrt=every, **options
        )

    def is_rejected_by_its_peer(self):
        """NumPy's peer is `gradcheck`, on the same formulas."""
        if self.library == "JAX":
            try:
                check_grads(self.code()["by_rule"], self.arguments(), order=1, modes=["rev"])
            except AssertionError:
                return True
            return False
        twin = Program(**vars(self) | {"library": "PyTorch"})
        tensors = [each.requires_grad_() for each in twin.arguments()]
        return not torch.autograd.gradcheck(twin.code()["by_rule"], tensors, raise_exception=False)


def _rule(library, value, slopes):
    if library == "JAX":
        rule = jax.custom_vjp(value)
        rule.defvjp(
            lambda a, b: (value(a, b), (a, b)),
            lambda kept, g: tuple(g * slope for slope in slopes(*kept)),
        )
        return rule

    class Rule(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return value(a, b)

        @staticmethod
        def backward(ctx, g):
            return tuple(g * slope for slope in slopes(*ctx.saved_tensors))

    return Rule.apply
