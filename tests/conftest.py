import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from study.cli import app

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The whole study runs once, in one of the workers."""
    for item in items:
        if "study" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("study"))


def run_process(*arguments, cwd):
    command = [sys.executable, "-m", "study", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def written(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return SimpleNamespace(
        folder=folder,
        results=json.loads((folder / "results.json").read_text(), parse_constant=refuse),
        markdown=(folder / "report.md").read_text(),
        html=(folder / "report.html").read_text(),
    )


def flat(text):
    """Terminal text without its line wrapping."""
    return " ".join(text.replace("▌", "").split())


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """One whole run, as a user would start it, away from the checkout."""
    place = tmp_path_factory.mktemp("study")
    process = run_process("compare", cwd=place)
    assert process.returncode == 0, process.stdout + process.stderr
    return SimpleNamespace(**vars(written(place / "results")), terminal=flat(process.stdout))


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """The command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):
        yield lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def outside_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside test data (../shared/data) are absent")
    return folder
