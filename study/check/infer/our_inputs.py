"""Inputs of ours, for functions that take a linear model's weights, table and target."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from study import SEED
from study.check.gradients.least_squares.probe import Probe
from study.check.infer.arrangements import CLASSES, Arrangement, arrangements
from study.check.infer.binding import name_of
from study.check.infer.example import Example
from study.check.infer.request import Request
from study.check.infer.roles import CORE, Role, parameters, roles
from study.errors import BadInput

PENALTY = 0.375
TABLE_ROWS = 50  # of a user's table, that a loss of their own is replayed on


def our_examples(request: Request) -> Iterator[tuple[Example, Arrangement]]:
    """One in each of the usual arrangements, the likeliest first."""
    names, rng = _our_names(request), np.random.default_rng(SEED)
    sample = _of_table(request.table, rng) if request.table else _made_up(rng)
    for arrangement in arrangements(Role.BIAS in names):
        probe = arrangement.fitted(sample)
        w, (X, y) = probe.points[""], probe.args
        if arrangement.classes:
            w = np.outer(w, rng.normal(size=CLASSES))
        arguments = arrangement.arguments(w, X, y) | {Role.PENALTY: PENALTY}
        if arrangement.classes:
            labels = np.arange(len(y)) % CLASSES
            arguments[Role.TARGET] = np.eye(CLASSES)[labels] if arrangement.y_column else labels
        chosen = {name: arguments[role] for role, name in names.items()}
        example = Example.of(chosen, {name: role for role, name in names.items()})
        yield replace(example, name=sample.name, is_given=False), arrangement


def ask_for_example(request: Request) -> str:
    names = [p.name for f in request.functions for p in parameters(f) if p.default is p.empty]
    line = ", ".join(f"{name}=…" for name in dict.fromkeys(names))
    return f"Give inputs that it works with, as arguments or in the file: `example = dict({line})`."


def _made_up(rng: np.random.Generator) -> Probe:
    X, y = rng.normal(size=(9, 3)), rng.normal(size=9) * [1, 1, 0, 1, 3, 1, 1, 1, 1] + 0
    return Probe("our inputs", (X, y), {"": np.array([0.5, -0.7, 0.3]) + rng.normal(size=3) / 20})


def _of_table(table: list[Probe], rng: np.random.Generator) -> Probe:
    """Its first rows, with weights at which no term is large."""
    whole = max(table, key=lambda probe: np.count_nonzero(probe.args[0]))
    largest = np.abs(whole.args[0]).max(axis=0)
    w = rng.normal(size=whole.shape[1]) / np.where(largest > 0, largest, 1)
    name = f"the first {min(TABLE_ROWS, whole.shape[0])} rows of {whole.name}"
    return Probe(name, tuple(a[:TABLE_ROWS] for a in whole.args), {"": w / len(w)})


def _our_names(request: Request) -> dict[Role, str]:
    """What we supply. An optional bias or penalty is switched on if every function takes it."""
    names: dict[Role, str] = {}
    taken = [roles(function) for function in request.functions]
    for function, own in zip(request.functions, taken, strict=True):
        needed = [own[p.name] for p in parameters(function) if p.default is p.empty]
        known = all(r not in (None, Role.PREDICTION) and needed.count(r) == 1 for r in needed)
        if not (known and set(CORE) <= set(own.values())):
            listed = ", ".join(p.name for p in parameters(function))
            raise BadInput(
                f"{name_of(function)}({listed}) doesn't take the weights, the table and the target "
                f"under names that we know, such as w, X and y. {ask_for_example(request)}"
            )
        for p in parameters(function):
            role = own[p.name]
            off = type(p.default) in (int, float) and p.default == 0
            shared = all(role in other.values() for other in taken)
            if role and (p.default is p.empty or role in CORE or (off and shared)):
                names.setdefault(role, p.name)
    return names
