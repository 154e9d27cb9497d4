"""The same rules, as `torch.optim` is asked for them."""

from collections.abc import Callable, Iterator

from torch import Tensor, optim

Gradient = Callable[[Tensor], Tensor]
Steps = Iterator[Tensor]


def momentum(gradient: Gradient, w: Tensor, rate: float, beta: float) -> Steps:
    return steps(gradient, w, optim.SGD([w], rate, momentum=beta))


def adagrad(gradient: Gradient, w: Tensor, rate: float, eps: float) -> Steps:
    # PyTorch adds its own eps after the root. A sum that starts at eps puts it inside.
    return steps(gradient, w, optim.Adagrad([w], rate, initial_accumulator_value=eps, eps=0))


def rmsprop(gradient: Gradient, w: Tensor, rate: float, beta: float, eps: float) -> Steps:
    return steps(gradient, w, optim.RMSprop([w], rate, alpha=beta, eps=eps))


def adam(
    gradient: Gradient, w: Tensor, rate: float, beta1: float, beta2: float, eps: float
) -> Steps:
    return steps(gradient, w, optim.Adam([w], rate, (beta1, beta2), eps))


def adamw(
    gradient: Gradient, w: Tensor, rate: float, beta1: float, beta2: float, eps: float, decay: float
) -> Steps:
    return steps(gradient, w, optim.AdamW([w], rate, (beta1, beta2), eps, weight_decay=decay))


def steps(gradient: Gradient, w: Tensor, optimiser: optim.Optimizer) -> Steps:
    """PyTorch keeps its own state, reads the gradient from `w.grad`, and changes w in place."""
    while True:
        w.grad = gradient(w)
        optimiser.step()
        yield w.clone()
