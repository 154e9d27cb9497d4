"""All that is particular to NumPy, JAX or PyTorch. Each is imported only when it is asked for."""

from study.check.frameworks.record import Framework


def numpy() -> Framework:
    return Framework("NumPy")


def jax() -> Framework:
    from study.check.frameworks.in_jax import JAX

    return JAX


def torch() -> Framework:
    from study.check.frameworks.in_torch import TORCH

    return TORCH
