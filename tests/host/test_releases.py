"""The releases that we allow, refuse and test are the same ones."""

import tomllib
from unittest import mock

import pytest

from study.errors import BadInput
from study.host import releases
from tests.conftest import ROOT

NEEDED = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
ALLOWED = dict(each.split(">=") for each in NEEDED)


def test_the_oldest_releases_that_are_tested_are_the_oldest_allowed():
    lines = (ROOT / "versions.txt").read_text().splitlines()
    (oldest,) = (line.split()[2:] for line in lines if line.startswith("oldest"))
    tested = dict(each.split("==") for each in oldest)
    assert all(tested[name] in (ALLOWED[name], ALLOWED[name] + ".0") for name in tested)
    assert releases.OLDEST.items() <= ALLOWED.items() and releases.OLDEST.keys() <= tested.keys()


@pytest.mark.parametrize(
    ("installed", "is_refused"),
    [("2.9.1+cpu", True), ("2.10.0", True), ("2.11.0a0+git3", False), ("3.0.0", False)],
)
def test_an_older_release_gets_one_line(installed, is_refused):
    with mock.patch.object(releases, "version", return_value=installed):
        try:
            said = releases.refuse_old.__wrapped__("torch")
        except BadInput as error:
            said = str(error)
    needed = f"gradstudy needs torch 2.11 or later, and this is {installed}."
    assert said == (needed if is_refused else None)
