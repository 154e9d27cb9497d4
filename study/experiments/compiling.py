"""JAX would spend longer optimising each of the study's tiny programs than running it."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax

FLAG = "jax_disable_most_optimizations"


@contextmanager
def compiling_in_a_hurry() -> Iterator[None]:
    """JAX skips most optimisation, which may move a last digit. Grade no slope under it."""
    usual = jax.config.read(FLAG)
    jax.config.update(FLAG, True)
    try:
        yield
    finally:
        jax.config.update(FLAG, usual)
