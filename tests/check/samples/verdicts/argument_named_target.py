# PASS: a right gradient by the first argument, which is named target; asking which argument is meant also counts
import jax
import numpy as np
import optax
import torch

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(7)


def loss(target, start):  # the error after three steps; RMSprop as torch.optim documents it
    w, square = start, torch.zeros_like(start)
    for _ in range(3):
        g = w - target
        square = 0.875 * square + 0.125 * g**2
        w = w - 0.0625 * g / (square.sqrt() + 0.015625)
    return ((w - target) ** 2).sum()


def port(target, start):
    rule = optax.rmsprop(0.0625, decay=0.875, eps=0.015625, eps_in_sqrt=False)
    w, state = start, rule.init(start)
    for _ in range(3):
        step, state = rule.update(w - target, state)
        w = w + step
    return ((w - target) ** 2).sum()


def gradient(target, start):
    return jax.grad(port)(target, start)


example = dict(target=rng.normal(size=3), start=rng.normal(size=3))
