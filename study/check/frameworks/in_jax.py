"""JAX, as the study runs it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import jax
import numpy as np

from study.check.frameworks.record import Framework, Variant
from study.errors import BadInput


@contextmanager
def _precision() -> Iterator[None]:
    """Left alone, JAX turns float64 into float32 and, on a GPU, float32 products into TF32."""
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        yield


@jax.enable_x64(True)
def _array(values: np.ndarray, device: str) -> jax.Array:
    try:
        found = jax.devices(device)[0]
    except (RuntimeError, AssertionError) as error:  # the second, if no listed platform starts
        setting = jax.config.values["jax_platforms"]
        cure = f"JAX_PLATFORMS is {setting}: unset it." if setting else "Install jax[cuda13]."
        raise BadInput(f"JAX can't use the {device} device. {cure}") from error
    return jax.device_put(values, found)


def _repeat(step: Callable, times: int) -> Callable:
    return jax.jit(lambda w, *args: jax.lax.fori_loop(0, times, lambda _, w: step(w, *args), w))


def _jitted(derivative: Callable) -> Callable:
    return lambda loss: (jax.jit(loss), jax.jit(derivative(loss)))


JAX = Framework(
    name="JAX",
    array=_array,
    has_strides=False,
    parameter=np.asarray,  # jit takes in a new w several times quicker than device_put does
    wait=lambda result: result.block_until_ready(),
    precision=_precision,
    full_precision='jax.config.update("jax_default_matmul_precision", "highest")',
    compile=jax.jit,
    repeat=_repeat,
    variants=(
        Variant("grad", "jax.grad(loss)", lambda loss: (loss, jax.grad(loss))),
        Variant("jit(grad)", "jax.jit(jax.grad(loss))", _jitted(jax.grad)),
        Variant("jit(jacfwd)", "jax.jit(jax.jacfwd(loss))", _jitted(jax.jacfwd), forward_mode=True),
    ),
)
