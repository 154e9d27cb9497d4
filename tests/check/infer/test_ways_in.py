"""One gradient gets one verdict, and the right one, however its function is handed over.

Each case is a small model around a hand-written rule, which is right or has one mutation.
"""

import random
import re
import runpy
from typing import NamedTuple

import pytest

from study import assert_autodiff
from study.check.files.file import UserFile
from study.check.gradients.call import Options
from study.check.verdict import Outcome
from tests.check.answers import answer

RULES = [  # a function of x, and its slope
    ("m.sin(x)", "m.cos(x)"),
    ("x * m.tanh(x)", "m.tanh(x) + x * (1 - m.tanh(x) ** 2)"),
    ("m.log1p(m.exp(x))", "1 / (1 + m.exp(-x))"),
    ("m.where(x > 0, x, m.expm1(x))", "m.where(x > 0, 1, m.exp(x))"),
    ("x / m.sqrt(1 + x * x)", "(1 + x * x) ** -1.5"),
]
RIGHT = "g * ({})"
MUTATIONS = [
    "-g * ({})",
    "1.001 * g * ({})",
    "g * ({} + 0.01 * x)",
    "g * m.where(x < 0, 0, {})",
    "g * ({}) * m.asarray([1, 1, 0])",
    "g.mean() * ({})",
    "0 * g + ({})",
]
MODELS = {  # and what goes through the rule
    "rule(x @ W + gain)": {"x", "W", "gain"},
    "(x @ W) * rule(gain)": {"gain"},
    "rule(x) @ W + gain": {"x"},
    "(x @ W + gain, rule(W))": {"W"},
}

IN_PYTORCH = """
import torch
import torch as m

class Rule(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return {value}

    @staticmethod
    def backward(ctx, g):
        (x,) = ctx.saved_tensors
        return {backward}

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.W, self.gain = torch.nn.Parameter(W), torch.nn.Parameter(gain)

    def forward(self, x):
        return loss(self.W, self.gain, x)

rule = Rule.apply
compiled = lambda function: torch.compile(function, backend="aot_eager")
"""
IN_JAX = """
import equinox, jax
import jax.numpy as m

rule = jax.custom_vjp(lambda x: {value})
rule.defvjp(lambda x: (rule(x), x), lambda x, g: ({backward},))

class Model(equinox.Module):
    W: jax.Array
    gain: jax.Array

    def __init__(self):
        self.W, self.gain = W, gain

    def __call__(self, x):
        return loss(self.W, self.gain, x)

compiled = jax.jit
"""
IN_BOTH = """
W, gain, x = m.asarray({W}), m.asarray({gain}), m.asarray({x})
example = dict(W=W, gain=gain, x=x)

def loss(W, gain, x):
    return {model}

def ways():
    model, as_tree = Model(), lambda tree: loss(*tree["weights"], tree["x"])
    return dict(
        module=(model, x),
        closure=(lambda x: model(x), x),
        tree=(as_tree, dict(weights=[W, gain], x=x)),
        compiled=(compiled(loss), W, gain, x),
    )
"""
IN_TREE = {"tree['weights'][0]": "W", "tree['weights'][1]": "gain"}


class Drawn(NamedTuple):
    source: str
    harmed: set[str]


def drawn(template, seed):
    """The mutations and the models take turns, and so does the right rule."""
    rng = random.Random(seed)

    def row():
        """With both signs, so that each branch is taken."""
        return [rng.uniform(0.2, 1) * sign for sign in (1, -1, rng.choice([1, -1]))]

    (value, slope), model = rng.choice(RULES), list(MODELS)[seed % len(MODELS)]
    backward = [RIGHT, *MUTATIONS, RIGHT][seed % (len(MUTATIONS) + 2)]
    inputs = {"W": [row(), row(), row()], "gain": row(), "x": [row(), row()]}
    parts = {"value": value, "backward": backward.format(slope), "model": model, **inputs}
    return Drawn(
        (template + IN_BOTH).format(**parts), set() if backward == RIGHT else MODELS[model]
    )


def short(names):
    return frozenset(IN_TREE.get(name) or re.findall(r"\w+", name)[-1] for name in names)


CASES = [*(("PyTorch", seed) for seed in range(9)), *(("JAX", seed) for seed in (9, 10))]


@pytest.mark.parametrize("library, seed", CASES)
def test_one_verdict_by_every_way(library, seed, tmp_path):
    case = drawn(IN_JAX if library == "JAX" else IN_PYTORCH, seed)
    (path := tmp_path / "model.py").write_text(case.source)
    ways = runpy.run_path(str(path))["ways"]()
    if library == "PyTorch" and seed > 2:  # its compiler takes a second each time
        del ways["compiled"]
    verdicts = {way: answer(assert_autodiff, *given) for way, given in ways.items()}
    verdicts["file"] = UserFile.parse(str(path), None, 600, "cpu").check_here(Options())
    for way, verdict in verdicts.items():
        assert verdict.outcome is (Outcome.FAIL if case.harmed else Outcome.PASS), (way, verdict)
        assert short(verdict.varied) == {"W", "gain", "x"}, (way, verdict)
        assert short(verdict.wrong_by) == case.harmed, (way, verdict)
        assert verdict.proved or (way, library) == ("compiled", "PyTorch"), (way, verdict)
    assert len({(each.mistake, each.line) for each in verdicts.values()}) == 1, verdicts
