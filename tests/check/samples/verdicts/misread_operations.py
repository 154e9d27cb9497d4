# FAIL: every one. Each gradient is right only for what the replay takes the operation to be
import math

import jax.numpy as jnp
import numpy as np
import torch

from study import assert_autodiff, assert_gradient

x = np.array([4.0, 5.5, 1.0])
index, share = jnp.array([0, 1, 7]), jnp.array([1.0, 1.0, 3e-4])


def with_out(x):
    penalty = np.zeros(3)
    np.einsum("i,i->i", x, x, out=penalty)
    return np.sin(x).sum() + penalty.sum()


for check in (
    lambda: assert_gradient(
        lambda x: 2 * (x % math.tau),
        x,
        loss=lambda x: sum(math.remainder(t, math.tau) ** 2 for t in x),
    ),
    lambda: assert_gradient(lambda x: np.cos(x), x, loss=with_out),
    lambda: assert_gradient(
        lambda x: 2 * (x - x.mean()) / 3,
        torch.tensor(x),
        loss=lambda x: torch.var(x, correction=0.5),
    ),
    lambda: assert_gradient(
        lambda x: 2 * x, x, loss=lambda x: np.copysign(x * x, -np.zeros(3)).sum()
    ),
    lambda: assert_gradient(
        lambda x: 2 * x,
        x + 0.25,
        loss=lambda x: (x * np.multiply(x, 1, dtype=int, casting="unsafe")).sum(),
    ),
    lambda: assert_autodiff(
        lambda w: jnp.sum(share * w[index] ** 2), jnp.array([1.0, 2.0, 3.0])
    ),  # the gather clamps; its transpose drops
):
    try:
        print(str(check())[:60])
    except AssertionError as error:
        print(str(error)[:60])
