"""What the tests of the replay's operations share."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import torch

from study.check.assertions import _on
from study.check.exact.evaluation import Assumptions
from study.check.frameworks import Library
from study.check.frameworks.program import Program
from study.check.gradients.by_replay.recording import replay_function
from study.check.gradients.call import Options
from study.check.infer.choice import verdict_for
from study.check.infer.request import Request


def complex_normal(rng, shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def verdict_on(function, *arrays, module=np, loss=None, order=1):
    """On the function as the gradient of `loss`, or else on its autodiff by all of the arrays."""
    request = Request(function, loss) if loss else Request(None, function, only_autodiff=True)
    request = replace(request, options=Options(order))
    with jax.enable_x64(True):
        given = tuple(map(module.asarray, arrays))
        return verdict_for(_on(request, given, None if loss else range(len(arrays))))


def assert_proved(module, function, *arrays, order=1):
    """`function` takes the framework's module before the arrays."""
    verdict = verdict_on(
        lambda *given: function(module, *given), *arrays, module=module, order=order
    )
    assert verdict.passed and verdict.proved, str(verdict)


def assert_replayed(module, function, *arrays):
    def flat(*given):
        return module.concatenate([module.ravel(y) for y in function(module, *given)])

    program = Program.of(flat, {np: Library.NUMPY, jnp: Library.JAX, torch: Library.TORCH}[module])
    with jax.enable_x64(True):
        real = replace(program, compiles=True).run(arrays)
        replay = replay_function(program, arrays, Assumptions(), [np.ones(len(real))])
    np.testing.assert_allclose(replay.tape.floats(replay.results), real, rtol=1e-12, atol=1e-13)
