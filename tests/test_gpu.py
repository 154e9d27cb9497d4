"""What can be verified about a GPU without one, and then what needs one."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from study import device
from study.checker.adapter import adapt
from study.checker.verdict import check, probes_for
from study.errors import BadInput
from study.experiments import float32
from study.experiments.catalogue import right
from study.methods import from_module, implementation
from tests.conftest import written
from tests.test_checker import in_tf32

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
MISSING = device.missing_for_cuda()
needs_gpu = pytest.mark.skipif(bool(MISSING), reason=f"no usable GPU: {'; '.join(MISSING)}")
needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")

INTERPRETED = """
import numpy as np
from implementations.fused import gpu
from study.checker.probes import Probe, standard_probes, uncancelled
from study.checker.verdict import check, probes_for
from study.methods import from_module

gpu.TILE_BYTES, gpu.PROGRAMS, gpu.WIDE_PROGRAMS = 512, 3, 2  # many tiles
columns = uncancelled("column by column", 37, 5)
probes = [probe for probe in standard_probes() if len(probe.y) < 100] + [
    uncancelled("several tiles each", 301, 5),
    uncancelled("rows in pieces", 5, 300),
    Probe("", np.asfortranarray(columns.X), columns.y, columns.points),
]
for dtype in ("float64", "float32"):
    verdict = check(from_module(gpu), probes_for(dtype, chosen=probes))
    assert verdict.passed, verdict.describe()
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
    module, constants = implementation("fused.gpu"), {"ROWS": rows, "COLUMNS": columns}
    signature = dict.fromkeys(["sums", "w", "X", "y"], f"*{dtype}") | dict.fromkeys(
        ["n", "d", "row_step", "column_step"], "i32"
    )
    source = triton.compiler.ASTSource(
        getattr(module, kernel), signature | dict.fromkeys(constants, "constexpr"), constants
    )
    compiled = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": module.WARPS})
    assert compiled.asm["cubin"]
    assert "atom." not in compiled.asm["ptx"]


def test_the_float32_experiment_tells_tf32_from_rounding():
    pretender = SimpleNamespace(
        NAME="Pretender", gradient=right, gradient_at_defaults=in_tf32, FULL_PRECISION=""
    )
    (coarse, fine), failures = float32.at_defaults(
        [pretender, implementation("with_jax")], "cpu", (4096, 32)
    )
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


def test_code_that_only_runs_on_the_cpu_is_not_passed_for_a_gpu(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch")
    monkeypatch.delitem(sys.modules, "jax")
    with pytest.raises(BadInput, match="can't run on a GPU"):
        adapt("", right, None, None, probes_for("float64")[0], "cuda")


@needs_gpu
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", ["with_jax", "with_torch", "fused.gpu"])
def test_the_contract_on_a_gpu(name, dtype):
    verdict = check(from_module(implementation(name), "cuda"), probes_for(dtype, "cuda"))
    assert verdict.passed, verdict.describe()


@needs_gpu
def test_the_study_on_a_gpu(cli):
    assert cli("compare", "--device", "cuda").exit_code == 0
    assert written(Path("results/cuda")).results["machine"]["gpu"]
