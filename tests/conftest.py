import gc
import io
import json
import lzma
import os
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from study.cli import app
from study.results.saved import read

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

gc.set_threshold(100_000)  # the frameworks would set off hundreds of collections

ROOT = Path(__file__).parent.parent


def pytest_addoption(parser):
    parser.addoption(
        "--study",
        type=Path,
        metavar="RESULTS.json",
        help="Draw the study's pages from these saved results, in place of running it.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The whole study runs once, in one of the workers."""
    for item in items:
        if "study" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("study"))


@pytest.fixture(autouse=True)
def seeded_weights():
    """A module's first weights must not depend on which tests ran before."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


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
        pages={path.stem: path.read_text() for path in folder.glob("*.md")},
    )


def drawn(results, folder):
    """The report of these results, and what the terminal says of them, with no run."""
    from study.report.files import write
    from study.report.terminal import show

    write(results, folder)
    with redirect_stdout(io.StringIO()) as terminal:
        show(results)
    return SimpleNamespace(**vars(written(folder)), terminal=flat(terminal.getvalue()))


def released_file(name, folder):
    """A results.json that a release wrote, unpacked into `folder`."""
    packed = ROOT / "tests/results/saved" / f"{name}.json.xz"
    (path := folder / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    return path


def flat(text):
    """Terminal text without its line wrapping."""
    return " ".join(text.replace("▌", "").split())


@pytest.fixture(scope="session")
def study(tmp_path_factory, pytestconfig):
    """One whole run, as a user would start it, away from the checkout."""
    place = tmp_path_factory.mktemp("study")
    if saved := pytestconfig.getoption("study"):
        return drawn(read(saved), place / "results")
    process = run_process("compare", cwd=place)
    assert process.returncode == 0, process.stdout + process.stderr
    return SimpleNamespace(**vars(written(place / "results")), terminal=flat(process.stdout))


@pytest.fixture
def saved_study(study):
    """That run's `Results`, for a test to change and draw."""
    return read(study.folder / "results.json")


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
