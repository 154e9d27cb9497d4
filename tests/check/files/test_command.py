import json
from pathlib import Path

import pytest

from tests.conftest import flat

RIGHT = "def gradient(w, X, y):\n    return X.T @ (X @ w - y) / len(y)\n"
JAX = """
import jax
jax.config.update("jax_enable_x64", True)
def loss(params, X, y):
    return ((X @ params - y) ** 2).sum()
gradient = jax.jit(jax.grad(loss))
"""


@pytest.fixture
def check(cli):
    def check(source, *arguments, function=""):
        Path("mine.py").write_text(source)
        result = cli("check", "mine.py" + function, *arguments)
        return result.exit_code, flat(result.output)

    return check


@pytest.mark.parametrize(
    ("source", "arguments", "status", "said"),
    [
        (RIGHT, [], 0, "PASS"),
        (RIGHT, ["--dtype", "float32"], 0, "checks in float32 passed"),
        (RIGHT.replace("gradient(w, X, y)", "grad(X, w, y)") + "print('hello')", [], 0, "PASS"),
        (RIGHT + "if __name__ == '__main__': raise SystemExit", [], 0, "PASS"),
        (JAX, ["--loss", "mean"], 0, "sum, which overrules --loss mean"),
        (RIGHT, ["--loss", "sum"], 1, "FAIL"),
        (RIGHT.replace("X @ w - y", "y - X @ w"), [], 1, "sign flipped"),
        ("import math\ndef gradient(w, X, y)\n", [], 2, "mine.py, line 2: SyntaxError"),
        (RIGHT.replace("len(y)", "m"), [], 2, "mine.py, line 2: NameError"),
        ("import nonesuch\n", [], 2, "line 1: ModuleNotFoundError"),
        ("import sys\nsys.exit(0)\n", [], 2, "line 2: it called exit"),
        ("import os\ndef gradient(w, X, y):\n    os._exit(0)\n", [], 2, "exited or crashed"),
        (
            "import ctypes\ndef gradient(w, X, y):\n    ctypes.string_at(0)\n",
            [],
            2,
            "line 3: Python exited or crashed",
        ),
        (
            "def gradient(w, X, y):\n    while True: pass\n",
            ["--timeout", "0.5"],
            2,
            "line 2: no answer after 0.5 s",
        ),
        ("def slope(w, X, y): pass\n", [], 2, "Choose one of slope"),
    ],
)
def test_status_and_message(check, source, arguments, status, said):
    found, output = check(source, *arguments)
    assert said in output
    assert found == status


def test_a_named_function(check):
    assert check(RIGHT.replace("gradient", "slope"), function=":slope")[0] == 0


def test_a_failure_shows_the_input_and_both_values(check):
    _, output = check(RIGHT.replace("len(y)", "len(y) * 3"))
    assert "X = [[3]] y = [6] w = [1]" in output
    assert "-9.0 -27.0" in output
    assert "× 3." in output


def test_a_numpy_file_imports_no_framework(check):
    spy = (
        "import sys\nassert not {'jax', 'torch', 'sklearn', 'numba', 'pandas'} & set(sys.modules)\n"
    )
    assert check(spy + RIGHT)[0] == 0


def test_on_a_table_with_code_that_knows_its_width(check):
    pytest.importorskip("pandas")
    Path("t.csv").write_text("x,y\n" + "".join(f"{k},{k * k}\n" for k in range(20)))
    source = "def gradient(w, X, y):\n    a, b = w\n    r = a * X[:, 0] + b - y\n"
    source += "    return [(r * X[:, 0]).mean(), r.mean()]\n"
    assert check(source, "--data", "t.csv")[0] == 0
    assert "entry for w[1]" in check(source.replace("r.mean()]", "r.sum()]"), "--data", "t.csv")[1]


LOGISTIC = """
import numpy as np
def cost(w, X, y):
    return np.mean(np.logaddexp(0, X @ w) - y * (X @ w))
def cost_gradient(w, X, y):
    return X.T @ (1 / (1 + np.exp(-X @ w)) - y) / len(y)
"""
MSE = "def mse_cost(w, X, y):\n    return ((X @ w - y) ** 2).mean()\n"
CUBE = "example = dict(x=[0.5, -2])\ndef loss(x):\n    return (x**3).sum()\n"
INSIDE = """
def gradient(w, X, y):
    import torch
    w = w.detach().requires_grad_()
    return torch.autograd.grad(((X @ w - y) ** 2).mean() / 2, w)[0]
"""


@pytest.mark.parametrize(
    ("source", "arguments", "status", "said"),
    [
        (LOGISTIC, [], 0, "PASS: the formula is right"),
        (LOGISTIC, ["--dtype", "bfloat16"], 0, "the bfloat16 result"),
        (MSE + RIGHT, [], 1, "FAIL: the gradient is wrong: a factor of 2"),
        (MSE + LOGISTIC, [], 2, "mse_cost, cost. Choose one with --loss NAME"),
        (MSE + LOGISTIC, ["--loss", "cost"], 0, "PASS"),
        (LOGISTIC, ["--loss", "nll"], 2, "no top-level function `nll`"),
        (LOGISTIC.replace("cost(", "f(a, "), [], 1, "FAIL: with no loss given, it is held to"),
        (LOGISTIC.replace("cost(", "f("), [], 2, "If f is its loss, give --loss NAME"),
        (LOGISTIC + "def sigmoid_grad(z): pass\n", [], 0, "Called cost_gradient"),
        (CUBE + "def gradient(x):\n    return 3 * x * x\n", [], 0, "at your inputs"),
        (CUBE, [], 2, "no autodiff"),
        ("import torch\n" + CUBE, [], 0, "PyTorch's autodiff"),
        (INSIDE, [], 0, "PASS"),
        ("example = 3\n" + RIGHT, [], 0, "PASS"),
        ("class Net:\n    def loss(self): pass\n", [], 2, "model = Net()"),
        ("def train(X, y): pass\n", [], 2, "def gradient(w, X, y):"),
    ],
)
def test_finding_the_loss_and_the_inputs(check, source, arguments, status, said):
    found, output = check(source, *arguments)
    assert said in output
    assert found == status


def test_several_files_and_json(cli):
    sources = {"a.py": LOGISTIC, "b.py": MSE + RIGHT, "c.ipynb": "{}"}
    for name, source in sources.items():
        Path(name).write_text(source)
    both = cli("check", "a.py", "b.py")
    assert (both.exit_code, both.output.split("\n")[0]) == (1, "FAIL: 1 of 2 files pass.")
    result = cli("check", *sources, "--json")
    a, b, c = json.loads(result.output)
    assert (a["verdict"], a["proved"], a["digits"] > 14) == ("PASS", True, True)
    assert (b["file"], b["status"], b["mistake"]) == ("b.py", 1, "a factor of 2")
    assert (result.exit_code, c["verdict"], "assert_gradient(" in c["text"]) == (2, None, True)


def test_a_loss_of_ones_own_on_a_table(check):
    pytest.importorskip("pandas")
    Path("t.csv").write_text("x,y\n" + "".join(f"{100 * k},{k % 2}\n" for k in range(80)))
    assert "rows of t.csv" in check(LOGISTIC, "--data", "t.csv")[1].partition("In exact")[0]


def test_rtol_and_order(check):
    rough = CUBE + "def gradient(x):\n    return 3 * x * x + 1e-3 * x**3\n"
    assert [check(rough, *options)[0] for options in ([], ["--rtol", "0.01"])] == [1, 0]
    assert [check(rough, *options)[0] for options in (["--rtol", "2"], ["--order", "3"])] == [2, 2]
