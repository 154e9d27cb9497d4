"""`pytest --gradstudy`, on a small suite that is run as its maintainer would run it."""

import os
import subprocess
import sys
import tomllib

import pytest

from tests.conftest import ROOT

PLUGIN = "study.pytest_plugin"

CONFTEST = """
import os
os.environ["JAX_ENABLE_X64"] = "1"  # which counts only if JAX is not yet imported
from torch.autograd import gradcheck as imported_early
"""

SUITE = """
import jax, numpy as np, pytest, torch
from conftest import imported_early
from jax.test_util import check_grads
from torch.autograd.gradcheck import GradcheckError, gradgradcheck

x = torch.tensor([0.5, -1.25], dtype=torch.float64, requires_grad=True)

def test_right():
    assert imported_early(func=torch.sin, inputs=x, eps=1e-5, fast_mode=True)
    assert gradgradcheck(lambda x, k: x**k, [x, 3], nondet_tol=1e-9)

def test_jax():
    assert jax.numpy.ones(1).dtype == "float64"
    check_grads(lambda a, b: a * b, (np.array([0.5, 2]), 3.0), order=3, modes=["rev"], atol=1e-3)

def test_slightly_wrong():
    assert torch.autograd.gradcheck(lambda x: x + 1e-7 * x.detach() ** 2, (x,))

def test_known_to_be_wrong():
    with pytest.raises(GradcheckError):
        torch.autograd.gradcheck(lambda x: x * x.detach(), (x,))

def test_empty():
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(lambda x: x[x > 1], (x,))
    assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(0))
"""


def run(folder, files, *options):
    for name, source in files.items():
        (folder / name).write_text(source)
    command = [sys.executable, "-m", "pytest", "-p", PLUGIN, "-q", *options]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    environment["PYTHONPATH"] = str(ROOT)
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("options", "ending"),
    [(["--gradstudy"], "5 passed"), (["-n1", "--gradstudy=strict"], "1 failed, 4 passed")],
)
def test_each_call_is_checked_and_only_strict_fails_a_test(tmp_path, options, ending):
    files = {"conftest.py": CONFTEST, "test_it.py": SUITE}
    said = run(tmp_path, files, *options, "test_it.py").stdout
    assert "6 calls: 3 proved, 2 FAIL, 1 not checked." in said, said
    assert "test_it.py::test_slightly_wrong (gradcheck accepts it)\nFAIL: " in said
    assert "test_it.py::test_known_to_be_wrong (gradcheck rejects it)\nFAIL: " in said
    assert "test_it.py::test_empty (gradcheck accepts it)\nNot checked: " in said
    assert said.splitlines()[-1].startswith(ending)
    assert ("FAILED test_it.py::test_slightly_wrong" in said) == ("failed" in ending)


@pytest.mark.parametrize("options", [[], ["--gradstudy"]])
def test_nothing_heavy_is_imported_until_there_is_a_call(tmp_path, options):
    heavy = {"numpy", "torch", "jax", "flint", "study.check"}
    source = f"import sys\ndef test_it():\n    assert not {heavy} & sys.modules.keys()"
    process = run(tmp_path, {"test_it.py": source}, "-p", "no:jaxtyping", *options)
    assert process.returncode == 0, process.stdout
    assert ("gradstudy" in process.stdout) == bool(options)


def test_an_install_registers_it_under_the_name_that_loads_it():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["entry-points"]["pytest11"] == {PLUGIN: PLUGIN}
