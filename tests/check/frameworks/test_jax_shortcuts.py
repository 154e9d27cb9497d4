"""Where NumPy stands in for JAX in an audit, nobody could tell."""

import jax
import numpy as np
import pytest

from study.check.frameworks.in_jax.shortcuts import bit_for_bit


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["add", "sub", "mul"])
def test_it_gives_the_bits_that_jax_gives_or_nothing(name, dtype):
    a, b = np.random.default_rng(0).normal(size=(2, 1000)).astype(dtype)
    with jax.enable_x64(True):
        assert np.array_equal(bit_for_bit(name, [a, b]), getattr(jax.lax, name)(a, b))
    assert bit_for_bit(name, [a * np.finfo(dtype).tiny, b]) is None
