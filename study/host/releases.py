"""The oldest releases of the frameworks that we work with. A light install doesn't enforce them."""

import re
from functools import cache
from importlib.metadata import version

from study.errors import BadInput

OLDEST = {"jax": "0.10", "torch": "2.11", "optax": "0.2.6"}  # as in pyproject.toml


@cache
def refuse_old(*packages: str) -> None:
    """Raises BadInput, with the release that is needed, if one of these is installed too old."""
    for package in packages:
        installed, needed = version(package), OLDEST[package]
        if _numbers(installed) < _numbers(needed):
            raise BadInput(f"gradstudy needs {package} {needed} or later, and this is {installed}.")


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]
