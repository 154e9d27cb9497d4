"""The checker against `gradcheck`, on a network with one hidden layer. It runs in a child."""

from functools import partial

from study import SEED
from study.bench import stopwatch
from study.results.cost import CheckTiming

ROWS, INPUTS, CLASSES = 8, 784, 10


def network(hidden: int) -> CheckTiming:
    import torch

    from study.check.assertions import assert_autodiff

    torch.manual_seed(SEED)
    X, labels = torch.randn(ROWS, INPUTS, dtype=torch.float64), torch.randint(CLASSES, (ROWS,))
    shapes = (INPUTS, hidden), (hidden,), (hidden, CLASSES), (CLASSES,)
    weights = [torch.randn(shape, dtype=torch.float64) / shape[0] ** 0.5 for shape in shapes]
    weights = [each.requires_grad_() for each in weights]

    def loss(A: torch.Tensor, a: torch.Tensor, B: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(torch.tanh(X @ A + a) @ B + b, labels)

    def ours() -> None:
        if not assert_autodiff(loss, *weights).proved:
            raise AssertionError("the check was no proof")

    full = partial(torch.autograd.gradcheck, loss, tuple(weights))
    fast = partial(full, fast_mode=True)
    fast()  # what either imports on first use is off the clock
    assert_autodiff(torch.sin, torch.ones(1))
    proof, one_direction = (sorted(stopwatch.once(f) for _ in range(3))[1] for f in (ours, fast))
    count = sum(each.numel() for each in weights)
    return CheckTiming(count, ROWS, proof, stopwatch.once(full), one_direction)
