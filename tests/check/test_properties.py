"""The hunt for false passes: what must not change a verdict, and what is always so.

GRADSTUDY_SEEDS=20 tries twenty times as many programs.
"""

import os
import random
import re
from dataclasses import replace

import jax
import numpy as np
import pytest

from study import assert_gradient
from tests.check.answers import answer, holds
from tests.check.programs import AWAY_FROM_THE_EXAMPLE, FAULTS, MODULES, TERMS, Program

each_seed = pytest.mark.parametrize("seed", range(int(os.environ.get("GRADSTUDY_SEEDS", "1"))))
each_library = pytest.mark.parametrize("library", MODULES)
NAMES = [("x", "y"), ("logits", "target"), ("w", "mask"), ("params", "labels"), ("t", "b")]
PAST_A_PROOF = 1_050_000
CHANGES = {
    "renamed": lambda rng: {"names": rng.choice(NAMES)},
    "with a right term": lambda rng: {"term": rng.choice(TERMS)},
    "in other units": lambda rng: {"units": rng.choice([(1e7, 1), (1e-7, 1), (1, 1e7), (1, 1e-7)])},
    "with an idle loop": lambda rng: {"rounds": rng.randint(1, 12)},
}


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def due(fault):
    return "PASS" if fault == "none" else "FAIL"


@each_seed
@each_library
@pytest.mark.parametrize("fault", FAULTS)
def test_no_change_that_is_beside_the_point_turns_a_verdict(library, fault, seed):
    """The changes pile up, so that each is tried on top of others."""
    program, rng = Program.drawn(library, fault, seed), random.Random(f"{library} {fault} {seed}")
    holds(program.verdict(), due(fault))
    for change in rng.sample(list(CHANGES), len(CHANGES)):
        program = replace(program, **CHANGES[change](rng))
        holds(program.verdict(), due(fault))


@each_seed
@each_library
@pytest.mark.parametrize("fault", [each for each in FAULTS if each not in AWAY_FROM_THE_EXAMPLE])
def test_padding_past_the_size_of_a_proof_turns_no_verdict(library, fault, seed):
    program = replace(Program.drawn(library, fault, seed), padding=PAST_A_PROOF)
    units = CHANGES["in other units"](random.Random(f"{library} {fault} {seed}"))
    holds(replace(program, **units).verdict(), due(fault), evidence="differences")


@each_seed
@each_library
def test_what_a_peer_rejects_does_not_pass(library, seed):
    rng, rejected = random.Random(f"{library} {seed}"), 0
    for exponent in (1, 2.5, 4):
        slip = f"{10**-exponent} * m.asarray({rng.choice(np.eye(3).tolist())}, dtype=u.dtype)"
        fault = rng.choice([(f"du + {slip}", "dv"), ("du", f"dv * (1 + {slip})")])
        changes = {k: v for change in CHANGES.values() for k, v in change(rng).items()}
        program = replace(Program.drawn(library, "none", seed), fault=fault, **changes)
        if (program := replace(program, units=(1, 1))).is_rejected_by_its_peer():
            rejected += 1
            assert not program.verdict().passed, program
    assert rejected


def settling(value):
    """The same function, as the fixed point of a loop."""

    def iterated(a, b):
        y = a
        for _ in range(12):
            y = y + 0.97 * (value(a, b) - y)
        return y

    return iterated


@each_seed
@each_library
@pytest.mark.parametrize("kind", ["proved", "estimated", "solved", "padded", "float32"])
def test_twice_the_stated_resolution_does_not_pass_in_any_entry(library, kind, seed):
    changes = {"estimated": {"term": TERMS[-1]}, "padded": {"padding": PAST_A_PROOF}}.get(kind, {})
    program, m = replace(Program.drawn(library, "none", seed), **changes), MODULES[library]
    code, arguments = program.code(), program.arguments()
    if kind == "solved":
        code["value"] = settling(code["value"])
    if kind == "float32":
        arguments = [m.asarray(each, dtype=m.float32) for each in arguments]

    def verdict(gradient):
        every = range(len(arguments))
        return answer(assert_gradient, gradient, *arguments, loss=code["loss"], wrt=every)

    holds(right := verdict(code["gradient"]), "PASS")
    size = np.linalg.norm(np.concatenate(code["gradient"](*arguments)))
    rng = random.Random(f"{library} {kind} {seed}")
    for k, argument in enumerate(arguments):
        error = np.zeros(len(argument))
        error[rng.randrange(len(error))] = 2 * right.resolution * size * rng.choice([-1, 1])
        error = m.asarray(error, dtype=argument.dtype)

        def planted(*given, k=k, error=error):
            return [x + error if n == k else x for n, x in enumerate(code["gradient"](*given))]

        assert not verdict(planted).passed, (k, right)


@each_seed
@each_library
@pytest.mark.parametrize("changes", [{}, {"term": TERMS[-1]}, {"units": (1e7, 1)}])
def test_the_rtol_that_we_suggest_passes(library, changes, seed):
    rough = "du * (1 + 0.001 * m.sin(5 * u))", "dv * (1 + 0.01 * m.cos(u))"
    program = replace(Program.drawn(library, "none", seed), fault=rough, **changes)
    holds(verdict := program.verdict(), "FAIL")
    rtol = float(re.search(r"rtol=(\S+)", str(verdict))[1])
    holds(program.verdict(rtol=rtol), "PASS", proved=False)
    holds(program.verdict(rtol=rtol / 10), "FAIL")
