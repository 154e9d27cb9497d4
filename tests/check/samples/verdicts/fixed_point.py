# PASS, not proved: the exact implicit rule of an iteration that stops at 1e-10
def show(name, f):
    try:
        v = f()
        print(f"--- {name}: returned, proved={getattr(v, 'proved', v)}\n{v}")
    except Exception as e:
        print(f"--- {name}: {type(e).__name__}\n{e}")


import jax
import jax.numpy as jnp
import mpmath as mp
from jax.test_util import check_grads

from study import assert_autodiff

jax.config.update("jax_enable_x64", True)


@jax.custom_vjp
def solve(a):
    step = lambda x: 0.5 * jnp.tanh(x) + a
    return jax.lax.while_loop(lambda x: jnp.abs(step(x) - x).max() > 1e-10, step, jnp.zeros_like(a))


solve.defvjp(lambda a: (solve(a),) * 2, lambda x, g: (g / (1 - 0.5 / jnp.cosh(x) ** 2),))
a = jnp.array([0.1257, -0.1321])
print(
    "rule",
    jax.grad(lambda a: solve(a).sum())(a).tolist(),
    "mpmath",
    [
        float(1 / (1 - 0.5 / mp.cosh(mp.findroot(lambda x: 0.5 * mp.tanh(x) + v - x, 0)) ** 2))
        for v in a.tolist()
    ],
)
show("check_grads", lambda: check_grads(solve, (a,), 1, modes=["rev"]))
show("assert_autodiff", lambda: assert_autodiff(solve, a))
