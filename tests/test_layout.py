"""Imports point one way, and a new framework is one file and one line."""

import ast
import re
import shutil

import pytest

from tests.conftest import ROOT, run_process, written

# A part may import only from the rows above its own.
LAYERS = [
    {"text", "results"},
    {"errors"},
    {"host"},
    {"check"},
    {"fit"},
    {"experiments", "__init__", "estimator"},
    {"bench"},
    {"compare", "report"},
    {"cli", "pytest_plugin"},
    {"__main__"},
]
CHECKER = [
    *("tolerances", "running", "mistakes", "verdict", "exact", "frameworks", "gradients", "ports"),
    *("infer", "files", "assertions", "__init__"),
]

FOURTH, RECORD = re.findall(r"```python\n(.*?)```", (ROOT / "docs/layout.md").read_text(), re.S)[:2]


def imported(source):
    """By a statement, or by a string that names a module."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(r"^(?:from )?(study\.\w+)", node.value)


def test_an_import_by_string_is_seen():
    assert list(imported("import_module('study.report.page')")) == ["study.report"]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "study").rglob("*.py")), ids=lambda p: str(p.relative_to(ROOT))
)
def test_imports_point_down(path):
    part = path.relative_to(ROOT / "study").parts[0].removesuffix(".py")
    used = {name.split(".")[1] for name in imported(path.read_text()) if name.startswith("study.")}
    row = [part in layer for layer in LAYERS].index(True)
    record = {"results", "text"}
    allowed = record if part == "report" else set().union(*LAYERS[:row])
    assert used - {part, "SEED"} <= allowed


def modules_of_the_checker():
    """Each one's path in check/, and its source."""
    home = ROOT / "study/check"
    return [(path.relative_to(home), path.read_text()) for path in home.rglob("*.py")]


def test_imports_point_down_in_the_checker():
    for path, source in modules_of_the_checker():
        part = path.parts[0].removesuffix(".py")
        used = {name.split(".")[2] for name in imported(source) if name.startswith("study.check.")}
        assert used <= set(CHECKER[: CHECKER.index(part) + 1]), path


def test_exact_arithmetic_imports_no_framework():
    for path, source in modules_of_the_checker():
        packages = {name.split(".")[0] for name in imported(source)}
        assert path.parts[0] not in ("exact", "running") or not packages & {"jax", "torch"}, path


def test_a_frameworks_private_modules_are_named_in_one_file():
    private = re.compile(r"(?<![\w\"])(torch|jax)(\.\w+)*\._[a-zA-Z]")
    naming = {str(path) for path, source in modules_of_the_checker() if private.search(source)}
    assert naming == {"frameworks/in_jax/private.py", "frameworks/in_torch/private.py"}


def test_the_subject_knows_nothing_of_the_study():
    for path in (ROOT / "implementations").rglob("*.py"):
        assert not [name for name in imported(path.read_text()) if name.split(".")[0] == "study"]


def test_a_fourth_framework_is_one_file_and_one_line(tmp_path):
    for package in ("study", "implementations"):
        shutil.copytree(ROOT / package, tmp_path / package)
    (tmp_path / "implementations" / "with_complex.py").write_text(FOURTH)
    listing = tmp_path / "study/fit/ways.py"
    listing.write_text(listing.read_text().replace("STUDIED = (", f"STUDIED = ({RECORD}, "))
    (tmp_path / "t.csv").write_text("x,y\n1,3\n2,5\n3,8\n")
    process = run_process("compare", "t.csv", "--timing", "--out", "out", cwd=tmp_path)
    assert process.returncode == 0, process.stdout + process.stderr
    report = written(tmp_path / "out")
    assert report.results["datasets"][0]["convergence"]["runs"][0]["method"] == "Complex step"
    assert "Complex step" in [t["label"] for t in report.results["cost"]["timings"] if t["call"]]
    assert report.html.count(">Complex step</text>") == 2  # the descent chart and the cost chart
