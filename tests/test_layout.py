"""Imports point one way, and a new framework is one file and one line."""

import ast
import re
import shutil
from collections import Counter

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


def test_no_class_name_is_used_twice():
    sources = [ast.parse(path.read_text()) for path in (ROOT / "study").rglob("*.py")]
    names = Counter(n.name for tree in sources for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_nothing_below_the_door_knows_about_names():
    above = ("infer", "files", "ports", "assertions.py")
    for path in (ROOT / "study/check").rglob("*.py"):
        if path.relative_to(ROOT / "study/check").parts[0] not in above:
            assert not [name for name in imported(path.read_text()) if ".infer" in name], path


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
