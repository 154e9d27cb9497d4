"""Model-written sample files, whose first line gives the verdict."""

import contextlib
import io
import re
import runpy
from importlib.util import find_spec
from unittest import mock

import jax
import pytest
import torch

import study
from study.check import assertions
from study.check.files.file import UserFile
from study.check.gradients.call import Options
from study.check.verdict import Verdict
from tests.check.answers import answer
from tests.conftest import ROOT

FILES = sorted((ROOT / "tests/check/samples").glob("*/*.py"))
LIBRARIES = ("pytorch_metric_learning", "entmax", "torchdiffeq", "numba")
SLOW = {"compile_fullgraph"}  # it needs a C++ compiler, and a quarter of a minute

# The scripts with more than one verdict, and those that may ask.
DUE = {
    "bisection": ["PASS", "FAIL"],
    "custom_op_name": ["FAIL", "PASS", "PASS"],
    "argument_named_target": ["Error"],
    "results_in_wrong_slots": ["Error"] * 3,
}


def run_script(path):
    """The answer to each of its checks. It goes on after one that would have ended it."""
    answers = []

    def noting(check):
        def noted(*args, **options):
            answers.append(answer(check, *args, **options))
            return answers[-1] if isinstance(answers[-1], Verdict) else mock.MagicMock()

        return noted

    noted = {
        name: noting(getattr(assertions, name)) for name in ("assert_gradient", "assert_autodiff")
    }
    with mock.patch.multiple(study, **noted), contextlib.suppress(IndexError):
        runpy.run_path(str(path))
    return answers


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_it_gives_the_verdict_of_its_first_line(path):
    source, x64 = path.read_text(), jax.enable_x64.value
    if path.stem in SLOW or any(name in source and not find_spec(name) for name in LIBRARIES):
        pytest.skip("it needs a compiler, or a library that is not installed")
    if path.stem == "compile_drops_backward" and torch.__version__ >= "2.14":
        pytest.skip("it shows a fault of PyTorch's that later releases have mended")
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            if re.search("^(from|import) study", source, re.M):
                answers = run_script(path)
            else:
                answers = [
                    answer(UserFile.parse(str(path), None, 600, "cpu").check_here, Options())
                ]
    finally:
        jax.config.update("jax_enable_x64", x64)
    words = [each.outcome.value if isinstance(each, Verdict) else "Error" for each in answers]
    assert words and words == DUE.get(path.stem, [source.split()[1].strip(":,")] * len(words)), (
        answers
    )
