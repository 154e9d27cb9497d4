"""What a check costs: against `gradcheck`, on a large model, and on solvers."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from statistics import median
from typing import Any

from study import SEED
from study.bench import stopwatch
from study.results.cost import CheckTiming, LargeCheckTiming, SolverCheckTiming

ROWS, CLASSES = 8, 10
ROUNDS, SLOW_SECONDS = 5, 2  # a slower gradcheck is timed once


def _classifier(kind: str, width: int) -> tuple[Any, tuple[int, ...], Callable]:
    """A module, the shape of one row of its input, and the way from its output to the scores."""
    from torch import nn

    if kind == "CNN":
        layers = [nn.Conv2d(1, width, 3), nn.ReLU(), nn.MaxPool2d(2)]
        layers += [nn.Conv2d(width, 2 * width, 3), nn.ReLU(), nn.Flatten()]
        return nn.Sequential(*layers, nn.Linear(50 * width, CLASSES)), (1, 16, 16), lambda y: y
    if kind == "LSTM":
        return nn.LSTM(8, width, batch_first=True), (10, 8), lambda y: y[0][:, -1]
    if kind == "transformer layer":
        layer = nn.TransformerEncoderLayer(width, 2, 2 * width, dropout=0, batch_first=True)
        return layer, (6, width), lambda y: y[:, 0]
    inputs = 784 if width > 16 else 4
    layers = [nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, CLASSES)]
    return nn.Sequential(*layers), (inputs,), lambda y: y


def against_gradcheck(kind: str, width: int) -> CheckTiming:
    """`gradcheck` moves the module's own parameters in place, which is its quickest way."""
    import torch

    from study.check.assertions import assert_autodiff

    torch.manual_seed(SEED)
    module, shape, scores = _classifier(kind, width)
    weights = tuple(module.double().parameters())
    X, labels = torch.randn(ROWS, *shape, dtype=torch.float64), torch.randint(CLASSES, (ROWS,))

    def loss(*_: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(scores(module(X)), labels)

    def ours() -> None:
        if not assert_autodiff(loss, *weights).proved:
            raise AssertionError("the check was no proof")

    full = partial(torch.autograd.gradcheck, loss, weights)
    fast = partial(full, fast_mode=True)
    fast()  # what either imports on first use is off the clock
    ours()
    proofs, fulls, fasts = list[float](), list[float](), list[float]()
    for _ in range(ROUNDS):
        proofs.append(stopwatch.once(ours))
        fasts.append(stopwatch.once(fast))
        if not fulls or fulls[0] < SLOW_SECONDS:
            fulls.append(stopwatch.once(full))
    count = sum(each.numel() for each in weights)
    return CheckTiming(count, ROWS, median(proofs), median(fulls), median(fasts), kind)


def large_model(activation: str, layers: int = 8, width: int = 768) -> LargeCheckTiming:
    """Transformer layers in float32, far too large for a proof."""
    import torch

    from study.check.assertions import assert_autodiff

    torch.manual_seed(SEED)
    make = partial(torch.nn.TransformerEncoderLayer, width, 4, 4 * width, 0, activation)
    model, x = torch.nn.Sequential(*(make() for _ in range(layers))), torch.randn(32, 2, width)
    weights, incoming = list(model.parameters()), torch.randn_like(x)
    times = [
        stopwatch.once(lambda: torch.autograd.grad(model(x), weights, incoming)) for _ in range(5)
    ]
    checks: list[float] = []
    check = partial(assert_autodiff, model, x)
    peak = stopwatch.peak_bytes(lambda: checks.append(stopwatch.once(check)))
    seconds = checks[0] if checks else stopwatch.once(check)
    count, name = (
        sum(each.numel() for each in weights),
        f"{layers} transformer layers, {activation}",
    )
    return LargeCheckTiming(name, count, median(times), seconds, peak)


def _solver(name: str) -> Callable:
    """From a few numbers to the solution of a small problem."""
    import jax.numpy as jnp

    def field(y: Any, rates: Any) -> Any:
        return -rates * jnp.tanh(y) + 0.25 * jnp.roll(y, 1)

    start = jnp.array([1.0, -0.5, 0.25])
    if name == "diffrax":
        import diffrax

        term = diffrax.ODETerm(lambda _, y, rates: field(y, rates))
        steps = diffrax.PIDController(rtol=1e-8, atol=1e-8)
        solve = partial(diffrax.diffeqsolve, term, diffrax.Tsit5(), 0, 1, 0.1, start)
        return lambda rates: solve(args=rates, stepsize_controller=steps).ys
    if name == "optimistix":
        import optimistix

        newton: Any = optimistix.Newton(rtol=1e-10, atol=1e-10)
        return lambda rates: (
            optimistix.root_find(lambda y, r: field(y, r) - y + start, newton, start, rates).value
        )
    from jax.experimental.ode import odeint

    return lambda rates: odeint(lambda y, _, r: field(y, r), start, jnp.array([0.0, 1]), rates)


def installed_solvers() -> list[str]:
    return [
        name
        for name in ("diffrax", "optimistix", "jax.experimental.ode")
        if find_spec(name.partition(".")[0])
    ]


def solver(name: str) -> SolverCheckTiming:
    import jax

    from study.check.assertions import assert_autodiff

    jax.config.update("jax_enable_x64", True)
    solve, rates = _solver(name), jax.numpy.array([0.7, 1.3, 0.4])
    own = stopwatch.once(lambda: (solve(rates), jax.grad(lambda r: solve(r).sum())(rates).tolist()))
    return SolverCheckTiming(name, own, stopwatch.once(partial(assert_autodiff, solve, rates)))
