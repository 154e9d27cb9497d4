"""Imports point one way, and a new framework is one file and one line."""

import ast
import re
import shutil

import pytest

from tests.conftest import ROOT, run_process, written

# A part may import only from the parts that it lists.
GROUND = {"errors", "text", "child", "results", "direct"}
BELOW = {
    **{part: set() for part in GROUND},
    "methods": set(),
    "device": {"errors"},
    "machine": {"device", "results"},
    "reference": {"errors"},
    "data": {"errors", "text", "reference"},
    "descent": {"reference", "data", "methods"},
    "checker": {"errors", "text", "child", "reference", "methods", "device"},
    "estimator": {"data", "descent", "methods"},
    "bench": GROUND | {"data", "descent", "methods", "checker", "estimator"},
    "experiments": GROUND
    | {"reference", "data", "descent", "methods", "checker", "bench", "machine"},
    "compare": GROUND | {"data", "methods", "checker", "bench", "experiments", "machine"},
    "report": {"results"},
    "cli": GROUND | {"data", "device", "checker", "compare", "report"},
    "__main__": {"cli"},
    "__init__": {"checker", "estimator"},
}

FOURTH = re.findall(r"```python\n(.*?)```", (ROOT / "docs/layout.md").read_text(), re.S)[0]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_layers_hold_no_cycle():
    order = list(BELOW)
    assert all(order.index(low) < order.index(part) for part in order for low in BELOW[part])


@pytest.mark.parametrize(
    "path", sorted((ROOT / "study").rglob("*.py")), ids=lambda p: str(p.relative_to(ROOT))
)
def test_imports_point_down(path):
    part = path.relative_to(ROOT / "study").parts[0].removesuffix(".py")
    used = {name.split(".")[1] for name in imported(path) if name.startswith("study.")}
    assert used - {part, "SEED"} <= BELOW[part]


def test_the_subject_knows_nothing_of_the_study():
    for path in (ROOT / "implementations").rglob("*.py"):
        assert not [name for name in imported(path) if name.split(".")[0] == "study"]


def test_a_fourth_framework_is_one_file_and_one_line(tmp_path):
    for package in ("study", "implementations"):
        shutil.copytree(ROOT / package, tmp_path / package)
    (tmp_path / "implementations" / "with_complex.py").write_text(FOURTH)
    listing = tmp_path / "study" / "methods.py"
    listing.write_text(listing.read_text().replace("STUDIED = (", 'STUDIED = ("with_complex", '))
    (tmp_path / "t.csv").write_text("x,y\n1,3\n2,5\n3,8\n")
    process = run_process("compare", "t.csv", "--out", "out", cwd=tmp_path)
    assert process.returncode == 0, process.stdout + process.stderr
    report = written(tmp_path / "out")
    assert report.results["datasets"][0]["convergence"]["runs"][0]["method"] == "Complex step"
    assert "Complex step" in [t["label"] for t in report.results["cost"]["timings"] if t["call"]]
    assert report.html.count(">Complex step</text>") == 2  # the descent chart and the cost chart
