# FAIL: the rule's forward value is cos, not sin, so any loss built on it gets a wrong gradient; check_grads rejects it
import jax
import jax.numpy as jnp
from jax.test_util import check_grads

from study import assert_autodiff

f = jax.custom_vjp(lambda x: jnp.sin(x))
f.defvjp(lambda x: (jnp.cos(x), x), lambda x, g: (g * jnp.cos(x),))
x = jnp.array([0.5, -1, 2])
v = assert_autodiff(f, x)
print(v.proved, v)
print(jax.grad(lambda x: (f(x) ** 2).sum())(x), "should be", jnp.sin(2 * x))
try:
    check_grads(f, (x,), 1, modes=["rev"])
except AssertionError:
    print("check_grads: fails")
