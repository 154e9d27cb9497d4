"""What is missing for a GPU is said in a sentence, and `make` installs the right PyTorch."""

import os
import shutil
import subprocess
import sys

import pytest

from study.host import device
from tests.conftest import ROOT


@pytest.mark.parametrize("command", ["compare", "bench"])
def test_without_a_c_compiler(cli, monkeypatch, command):
    monkeypatch.setattr(device, "missing_for_cuda", list)
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    result = cli(command, "--device", "cuda")
    assert result.exit_code == 2
    assert "needs a C compiler" in result.output


def test_jax_held_to_a_platform_that_is_not_enough(tmp_path):
    script = """
from study import LinearRegression, cli
try:
    LinearRegression("jax").fit([[1], [2], [3]], [1, 2, 4])
except ValueError as error:
    print(error)
cli.app(["compare", "--device", "cuda"])
"""
    environment = os.environ | {"JAX_PLATFORMS": "cuda"}
    command = [sys.executable, "-c", script]
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert process.returncode == 2
    assert "JAX_PLATFORMS is cuda: unset it" in process.stdout
    assert "JAX_PLATFORMS=cuda, so unset that" in process.stderr


@pytest.mark.parametrize(("status", "replaced"), [(1, True), (0, False)], ids=["CPU", "CUDA"])
def test_setup_for_cuda_replaces_only_a_cpu_build(tmp_path, status, replaced):
    for name in ("Makefile", "constraints.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    python = tmp_path / ".venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\n[ "$1" = -c ] && exit {status}\necho "$@" >> installed\n')
    python.chmod(0o755)
    command = ["make", "-o", ".venv/ready", "setup", "DEVICE=cuda", "HAS_GPU=yes"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    installed = (tmp_path / "installed").read_text()
    assert ("torch===" in installed, ".[cuda]" in installed) == (replaced, True)
