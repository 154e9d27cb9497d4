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
    Path("t.csv").write_text("x,y\n" + "".join(f"{k},{k * k}\n" for k in range(20)))
    source = "def gradient(w, X, y):\n    a, b = w\n    r = a * X[:, 0] + b - y\n"
    source += "    return [(r * X[:, 0]).mean(), r.mean()]\n"
    assert check(source, "--data", "t.csv")[0] == 0
    assert "last entry" in check(source.replace("r.mean()]", "r.sum()]"), "--data", "t.csv")[1]
