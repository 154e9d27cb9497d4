"""The README's examples run, and its figures are those of the committed results."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from typer.main import get_command

from study.cli import app
from tests.conftest import ROOT, flat, written

README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHOWN = re.findall(r"```console\n\$ gradstudy (.*?)\n(.*?)```", README, re.S)
EXCERPTS, *EXAMPLES = re.findall(
    r"```python\n(.*?)```", README + (ROOT / "docs/gradcheck.md").read_text(), re.S
)


@pytest.mark.parametrize("example", EXAMPLES)
def test_python_examples(example):
    assert "assert" in example
    exec(example, {})


@pytest.mark.parametrize("command", re.findall(r"^gradstudy (.*)", README, re.M))
def test_commands(cli, command):
    shutil.copytree(ROOT / "docs", "docs")
    assert cli(*shlex.split(command)).exit_code == 0
    assert command.startswith("check") or Path("results/local/houses/report.html").exists()


@pytest.mark.parametrize(("command", "shown"), SHOWN, ids=[command for command, _ in SHOWN])
def test_the_verdict_shown_is_the_real_one(cli, command, shown):
    shutil.copytree(ROOT / "docs", "docs")
    assert cli(*shlex.split(command)).output.startswith(shown)


def test_make_passes_names_on_whole():
    arguments = ["make", "-n", "-o", "setup", "compare", "DATA=it's $5.csv", "TARGET=a b"]
    line = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert shlex.split(line[line.index("compare") :])[:4] == [
        "compare",
        "it's $5.csv",
        "--target",
        "a b",
    ]


def test_excerpts_are_the_real_code():
    for name, lines in re.findall(r"# (\S+)\n([^#]*)", EXCERPTS):
        assert flat(lines) in flat((ROOT / "implementations" / name).read_text())


def test_figures_are_those_of_the_committed_results():
    study, bench = written(ROOT / "results").results, written(ROOT / "results/bench").results
    example = study["worked_example"]
    digits = min(run["digits"] for d in study["datasets"] for run in d["convergence"]["runs"])
    assert study["passed"]
    assert bench["passed"]
    assert (len(bench["cost"]["standings"]), bench["machine"]["threads"]) == (9, 2)
    bad, good = study["disagreements"]["most_surprising"]
    checks, faults = bench["cost"]["checks"], study["faults"]
    weights, speeds = [c["weights"] for c in checks], [c["gradcheck"] / c["proof"] for c in checks]
    caught = [sum(m["caught_by"][name] for m in faults["mutants"]) for name in faults["checkers"]]
    matches = [each["comparison"]["match"] for each in study["optimisers"]["namesakes"]]
    unlike = matches.count("different")
    releases = {"JAX": "jax", "PyTorch": "torch"}
    good_one, bad_one = (
        f"{name} {study['machine']['versions'][releases[name]].rpartition('.')[0]}"
        for name in (good["framework"], bad["framework"])
    )
    for figure in (
        f"{bad['case']} at a logit of {bad['x'][0]:g}, in {bad['dtype']}, {good_one} gets "
        f"{good['digits']} digits of the slope right and {bad_one} returns "
        f"{bad['returned'][0]:g}",
        f"{min(weights)} to {round(max(weights), -4):,} weights, the checker is "
        f"{min(speeds):.1f}× to {max(speeds):.0f}× as fast as `gradcheck`",
        f"Of {len(faults['mutants'])} mutants that a program made, it catches {caught[0]}, "
        f"`gradcheck` {caught[1]} and `check_grads` {caught[2]}",
        f"Of {len(matches)} that `torch.optim` and Optax both have, {unlike} take",
        f"at least {int(digits)} digits",
        f"{example['centred']['runs'][0]['distances'][-1]:.0%} off",
        f"at {example['dummy_column']['runs'][0]['w'][0]:.1e}".replace("+", ""),
        f"{bench['cost']['tuned_beats_autodiff']:.1f}× as fast",
    ):
        assert figure in flat(README)


def test_links_lead_somewhere():
    links = [
        p.parent / target for p in PAGES for target in re.findall(r"\]\(([^)#]+)", p.read_text())
    ]
    assert len(links) > 10
    assert [link for link in links if not link.exists()] == []


def test_every_option_is_in_the_manual():
    manual = (ROOT / "docs/commands.md").read_text()
    commands = get_command(app).commands.values()
    options = {
        flag
        for command in commands
        for p in command.params
        for flag in p.opts
        if flag.startswith("--")
    }
    assert [flag for flag in options if f"`{flag}" not in manual] == []
