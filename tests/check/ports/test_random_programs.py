"""A random program passes against itself in another framework, and one planted change is found."""

import random
import runpy

import numpy as np
import pytest

from study.check.ports.compare import compare
from study.check.verdict import Outcome

OPENINGS = {
    "torch": "import torch as xp; import torch.nn.functional as F; array = xp.tensor",
    "jax": "import jax.numpy as xp; import jax; array = xp.asarray",
    "numpy": "import numpy as xp; from scipy import special; array = xp.asarray",
}
WEIGHTS = """\
import numpy
numbers = numpy.random.default_rng({seed}).normal(size=(40, 4, 4)).astype("f") / 2
W = [array(each.copy()) for each in numbers[:20]]
b = [array(each[0].copy()) for each in numbers[20:]]

def forward(v0):
"""
NORM = "({a} - {a}.mean(-1, keepdims=True)) / xp.sqrt({a}.var(-1, keepdims=True) + %s)"

# Each step as it should be and with a slip; where the frameworks differ, for each of them.
STEPS = [
    ("xp.tanh({a})", "xp.sin({a})"),
    ("xp.sin({a})", "xp.cos({a})"),
    ("{a} * 0.{k}7", "{a} * 0.{k}70001"),
    ("{a} + xp.cos({b})", "{a} - xp.cos({b})"),
    ("{a} * xp.tanh({b})", "{a} * {b}"),
    ("{a} @ W[{k}]", "{a} @ W[{k}].T"),
    ("{a} @ W[{k}] + b[{k}]", "{a} @ W[{k}]"),
    ("{a} / (1 + {b} ** 2)", "{a} / (1.001 + {b} ** 2)"),
    ("{a} - {a}.sum(0) / 9", "{a} - {a}.sum(1)[:, None] / 9"),
    ("{a}.reshape(4, 3).T * b[{k}]", "{a} * b[{k}]"),
    {
        "torch": ("F.layer_norm({a}, (4,))", "F.layer_norm({a}, (4,), eps=1e-6)"),
        "jax": (NORM % "1e-5", NORM % "1e-6"),
        "numpy": (NORM % "1e-5", NORM % "1e-6"),
    },
    {
        "torch": ("F.gelu({a})", "F.gelu({a}, approximate='tanh')"),
        "jax": ("jax.nn.gelu({a}, approximate=False)", "jax.nn.gelu({a})"),
        "numpy": ("{a} * special.ndtr({a})", "{a} * special.expit(1.702 * {a})"),
    },
    {
        "torch": ("{a}.softmax(-1)", "{a}.softmax(0)"),
        "jax": ("jax.nn.softmax({a})", "jax.nn.softmax({a}, 0)"),
        "numpy": ("special.softmax({a}, -1)", "special.softmax({a}, 0)"),
    },
    {
        "torch": ("F.linear({a}, W[{k}], b[{k}])", "F.linear({a}, W[{k}], -b[{k}])"),
        "jax": ("xp.einsum('ni,oi->no', {a}, W[{k}]) + b[{k}]", "{a} @ W[{k}] + b[{k}]"),
        "numpy": ("xp.dot({a}, W[{k}].T) + b[{k}]", "xp.dot({a}, W[{k}][::-1].T) + b[{k}]"),
    },
]
FIRST_LINE = 1 + WEIGHTS.count("\n")  # the line of step k is this plus k


def program(folder, seed, framework, slips=()):
    """Each step takes the one before, and may take any earlier one too."""
    choose, lines = random.Random(seed), []
    for k in range(1, 9):
        step = choose.choice(STEPS)
        code = (step[framework] if isinstance(step, dict) else step)[k in slips]
        lines.append(f"    v{k} = " + code.format(a=f"v{k - 1}", b=f"v{choose.randrange(k)}", k=k))
    path = folder / f"{framework}_{seed}_{len(slips)}.py"
    text = f"{OPENINGS[framework]}\n{WEIGHTS.format(seed=seed)}" + "\n".join(lines)
    path.write_text(text + "\n    return v8\n")
    return runpy.run_path(str(path))["forward"]


@pytest.mark.parametrize("seed", range(30))
def test_a_planted_change_gets_its_line_and_none_gets_a_pass(tmp_path, seed):
    choose = random.Random(-seed - 1)
    first, second, slip = (
        choose.choice([*OPENINGS]),
        choose.choice([*OPENINGS]),
        choose.randint(1, 8),
    )
    x = np.random.default_rng(seed + 1000).normal(size=(3, 4)).astype(np.float32)
    original = program(tmp_path, seed, first)
    right = compare(original, program(tmp_path, seed, second), x)
    assert right.outcome is Outcome.PASS, right
    wrong = compare(original, program(tmp_path, seed, second, [slip]), x)
    assert wrong.outcome is Outcome.FAIL and len(wrong.differences) == 1, wrong
    spots = wrong.differences[0].first, wrong.differences[0].second
    assert FIRST_LINE + slip in [spot.place.line for spot in spots if spot.place], wrong
