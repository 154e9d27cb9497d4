"""Why two optimisers of one name differ, and what to write in each library to do as the other."""

# ruff: noqa: E501

from typing import NamedTuple


class Lines(NamedTuple):
    cause: str
    torch: str | None
    optax: str | None


# fmt: off
LINES = {
    "Adagrad": Lines(
        "The sum of squared gradients starts at 0 in PyTorch and at 0.1 in Optax. PyTorch adds ε after the square root, and Optax inside it.",
        "torch.optim.Adagrad(params, rate, initial_accumulator_value=0.1 + 1e-7, eps=0)",
        "optax.adagrad(rate, initial_accumulator_value=0, eps=1e-20)",
    ),
    "RMSprop": Lines(
        "At each step, the mean of squared gradients keeps 0.99 of its old value in PyTorch and 0.9 in Optax. PyTorch adds ε after the square root, and Optax inside it.",
        "torch.optim.RMSprop(params, rate, alpha=0.9)",
        "optax.rmsprop(rate, decay=0.99, eps_in_sqrt=False)",
    ),
    "AdamW": Lines(
        "The weight decay is 0.01 in PyTorch and 0.0001 in Optax.",
        "torch.optim.AdamW(params, rate, weight_decay=1e-4)",
        "optax.adamw(rate, weight_decay=0.01)",
    ),
    "AMSGrad": Lines(
        "Both divide by the root of the largest mean of squared gradients so far. Optax corrects that mean for its start at zero before it takes the largest, and PyTorch after.",
        None,
        "optax.inject_hyperparams(optax.amsgrad)(lambda t: rate * (1 - 0.999 ** (t + 1)) ** 0.5, eps=lambda t: 1e-8 * (1 - 0.999 ** (t + 1)) ** 0.5, bias_correction_nu=False)",
    ),
    "NAdam": Lines(
        "PyTorch starts with half the momentum and raises it over thousands of steps. Optax uses all of it from the first.",
        'torch.optim.NAdam(params, rate, momentum_decay=float("inf"))',
        None,
    ),
    "RAdam": Lines(
        "PyTorch adds ε before it corrects the mean of squared gradients for its start at zero, and Optax after.",
        None,
        "optax.inject_hyperparams(optax.radam)(rate, eps=lambda t: 1e-8 / (1 - 0.999 ** (t + 1)) ** 0.5)",
    ),
    "Rprop": Lines(
        "Optax takes each step one call late, so its first call moves nothing.", None, None
    ),
    "Adafactor": Lines(
        "For a matrix of weights, PyTorch always keeps one mean of squared gradients for each row and each column. Optax does that only if both sides are at least 128 long, and it works out how fast the means fade in float32.",
        None,
        "optax.adafactor(rate, min_dim_size_to_factor=0)",
    ),
}
# fmt: on
