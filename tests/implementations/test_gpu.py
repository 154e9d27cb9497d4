"""What can be verified about a GPU without one, and then what needs one."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from study import assert_gradient
from study.check import frameworks
from study.check.gradients.least_squares.loss import HALF_MEAN
from study.check.gradients.least_squares.probes import probes_for
from study.errors import BadInput
from study.experiments import float32
from study.experiments.catalogue import right
from study.fit import ways
from study.fit.implementation import Implementation
from study.host import device
from tests.check.gradients.test_least_squares import in_tf32
from tests.conftest import written
from tests.oracle import on_probes

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
MISSING = device.missing_for_cuda()
needs_gpu = pytest.mark.skipif(bool(MISSING), reason=f"no usable GPU: {'; '.join(MISSING)}")
needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")

INTERPRETED = """
import numpy as np
from implementations.fused import gpu
from study.check.gradients.least_squares.probe import Probe
from tests.oracle import on_probes
from study.check.gradients.least_squares.loss import HALF_MEAN
from study.check.gradients.least_squares.probes import probes_for, standard_probes, uncancelled
from study.fit.ways import FUSED_ON_GPU

gpu.TILE_BYTES, gpu.PROGRAMS, gpu.WIDE_PROGRAMS = 512, 3, 2  # many tiles
columns = uncancelled("column by column", 37, 5)
probes = [probe for probe in standard_probes() if probe.shape[0] < 100] + [
    uncancelled("several tiles each", 301, 5),
    uncancelled("rows in pieces", 5, 300),
    Probe("", (np.asfortranarray(columns.args[0]), columns.args[1]), columns.points),
]
for dtype in ("float64", "float32"):
    verdict = on_probes(FUSED_ON_GPU.load(), HALF_MEAN, probes_for(dtype, chosen=probes))
    assert verdict.passed, verdict
"""


@needs_triton
def test_the_kernel_under_the_interpreter():
    environment = os.environ | {"TRITON_INTERPRET": "1"}  # read when Triton is first imported
    process = subprocess.run(
        [sys.executable, "-c", INTERPRETED],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr


@needs_triton
@pytest.mark.parametrize(
    ("kernel", "dtype", "rows", "columns"),
    [("_whole_rows", "fp64", 128, 32), ("_rows_in_pieces", "fp32", 1, 8192)],
)
def test_the_kernel_compiles_for_an_h100_without_atomics(
    kernel, dtype, rows, columns, tmp_path, monkeypatch
):
    import triton
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    module, constants = import_module(ways.FUSED_ON_GPU.module), {"ROWS": rows, "COLUMNS": columns}
    signature = dict.fromkeys(["sums", "w", "X", "y"], f"*{dtype}") | dict.fromkeys(
        ["n", "d", "row_step", "column_step"], "i32"
    )
    source = triton.compiler.ASTSource(
        getattr(module, kernel), signature | dict.fromkeys(constants, "constexpr"), constants
    )
    compiled = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": module.WARPS})
    assert compiled.asm["cubin"]
    assert "atom." not in compiled.asm["ptx"]


CAREFUL = []


def pretending(w, X, y):
    return (right if CAREFUL else in_tf32)(w, X, y)


@contextmanager
def care():
    CAREFUL.append(True)
    yield
    CAREFUL.clear()


def test_the_float32_experiment_tells_tf32_from_rounding():
    framework = replace(frameworks.numpy(), precision=care, full_precision="take_care()")
    pretender = Implementation("", __name__, lambda: framework, gradient="pretending", loss=None)
    (coarse, fine, left_alone), failures = float32.at_defaults(
        [pretender, ways.JAX, ways.TORCH], "cpu", (4096, 32)
    )
    assert left_alone.error_here is None  # there is no second call to compare with
    assert "TF32" in coarse.diagnosis
    assert coarse.error_at_defaults > 100 * coarse.error_here
    assert (fine.diagnosis, failures) == ("", [])


@pytest.mark.parametrize("command", [["compare"], ["bench"], ["check", "mine.py"]])
def test_without_a_gpu_there_is_no_falling_back(cli, monkeypatch, command):
    monkeypatch.setattr(device, "missing_for_cuda", lambda: ["JAX has no CUDA backend"])
    Path("mine.py").touch()
    result = cli(*command, "--device", "cuda")
    assert result.exit_code == 2
    assert "JAX has no CUDA backend" in result.output
    assert "make setup DEVICE=cuda" in result.output


def test_code_that_only_runs_on_the_cpu_is_not_passed_for_a_gpu():
    script = """
import sys, study
try:
    study.assert_gradient(lambda w, X, y: X.T @ (X @ w - y) / len(y), device="cuda")
except ValueError as error:
    assert "can't run on a GPU" in str(error) and not {"jax", "torch"} & set(sys.modules)
else:
    sys.exit("it passed")
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.skipif(not MISSING, reason="there is a GPU")
def test_an_assertion_does_not_fall_back_to_the_cpu():
    with pytest.raises(BadInput, match="No usable GPU"):
        assert_gradient(right, device="cuda")


@needs_gpu
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("each", [ways.JAX, ways.TORCH, ways.FUSED_ON_GPU])
def test_the_contract_on_a_gpu(each, dtype):
    verdict = on_probes(each.load("cuda"), HALF_MEAN, probes_for(dtype, "cuda"))
    assert verdict.passed, verdict


@needs_gpu
def test_the_study_on_a_gpu(cli):
    assert cli("compare", "--device", "cuda").exit_code == 0
    assert written(Path("results/cuda")).results["machine"]["gpu"]
