"""original.py in JAX, with two slips. Try: gradstudy diff docs/original.py docs/port.py"""

import jax
import jax.numpy as jnp
import original

weights = {name: jnp.asarray(w.numpy()) for name, w in original.model.state_dict().items()}


def norm(x):
    centred = x - x.mean(-1, keepdims=True)
    scaled = centred / jnp.sqrt(x.var(-1, keepdims=True) + 1e-6)
    return scaled * weights["norm.weight"] + weights["norm.bias"]


def forward(x):
    h = norm(x) @ weights["up.weight"].T + weights["up.bias"]
    h = jax.nn.gelu(h)
    return x + h @ weights["down.weight"].T + weights["down.bias"]
