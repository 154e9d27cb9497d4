"""After any outcome everything works as before, and no other thread sees a stand-in."""

import builtins
import cProfile
import math
import queue
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from math import exp
from unittest import mock

import numpy as np
import pytest
import torch

from study import assert_autodiff, assert_gradient, assert_same
from study.check.running import state
from tests.check.answers import answer, holds, tensor, with_rule

x = np.array([0.5, -1.25, 2.0])
SINES = {
    "PASS": torch.sin,
    "FAIL": with_rule(torch.sin, lambda x, g: g),
    "Error": with_rule(torch.sin, lambda x, g: x.nonesuch),
}


@pytest.mark.parametrize("outcome", SINES)
def test_a_module_goes_on_training(outcome):
    layer, norm = torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3)
    net, inputs = torch.nn.Sequential(layer, norm, layer), torch.randn(4, 3)
    weight, before = layer.weight, {k: v.clone() for k, v in net.state_dict().items()}
    pending = layer(inputs).square().sum()
    found = answer(assert_autodiff, lambda x: SINES[outcome](net(x)), inputs)
    holds(found, outcome, **{"says": "nonesuch"} if outcome == "Error" else {})
    assert layer.weight is weight and weight.grad is None
    assert all(torch.equal(value, before[k]) for k, value in net.state_dict().items())
    pending.backward()
    assert weight.grad.any()


def test_a_cache_keeps_none_of_our_numbers():
    class Problem:
        x = None

        def update(self, x):
            if self.x is None or not np.array_equal(x, self.x):
                self.x, self.e = x.copy(), np.exp(x)
            return self.e

    problem, kept = Problem(), {}

    def loss(w):
        kept["h"] = np.tanh(w)
        return kept["h"].sum()

    assert assert_gradient(problem.update, x, loss=lambda x: problem.update(x).sum()).proved
    assert assert_gradient(lambda w: 1 - kept["h"] ** 2, x, loss=loss).proved
    assert (vars(problem), kept) == ({}, {})


def test_a_cache_that_ignores_its_arguments_is_still_caught():
    answers = {}
    verdict = answer(
        assert_gradient, lambda w: answers.setdefault(w.shape, np.cos(w)), x, loss=np.sin
    )
    holds(verdict, "FAIL", mistake="state kept between calls")


def test_random_state_is_as_it_was():
    def seeded(x):
        torch.manual_seed(1), np.random.seed(1), random.seed(1)
        return x * torch.rand(3) * np.random.rand() * random.random()

    def draws():
        return torch.rand(1).item(), np.random.rand(), random.random()

    torch.manual_seed(5), np.random.seed(5), random.seed(5)
    due = draws()
    torch.manual_seed(5), np.random.seed(5), random.seed(5)
    assert_autodiff(seeded, tensor(x))
    assert draws() == due


def test_another_thread_sees_the_usual_things_in_the_midst_of_a_replay():
    usual, seen = (np.zeros, math.exp, torch.tensor, torch.Tensor.item), queue.SimpleQueue()

    def look():
        t = torch.tensor([1.5])
        is_same = (np.zeros, math.exp, torch.tensor, torch.Tensor.item) == usual
        seen.put((is_same, type(t.item()), t.numpy().dtype.name, type(np.zeros(1)), exp(0)))

    def function(x):
        (thread := threading.Thread(target=look)).start()
        thread.join()
        return x.sin() * math.exp(np.zeros(1)[0])

    assert assert_autodiff(function, tensor(x)).proved
    looks = {seen.get() for _ in range(seen.qsize())}
    assert looks == {(True, float, "float32", np.ndarray, 1.0)}


@pytest.mark.parametrize("check", ["autodiff", "same"])
def test_a_large_buffer_is_put_back(check):
    model = torch.nn.Linear(3, 2)
    model.register_buffer("queue", torch.zeros(2, 2_500_000))

    def enqueued(x):
        model.queue[:, :1] = (y := model(x)).detach()[:1].T
        return y

    if check == "same":
        assert_same(enqueued, lambda x: enqueued(x) + 0, torch.ones(4, 3))
    else:
        assert_autodiff(enqueued, torch.ones(4, 3))
    assert not model.queue.any()


def test_another_thread_never_draws_the_same_numbers_twice():
    draws, stop = [], threading.Event()

    def load():
        while not stop.wait(0.0005):
            draws.append((np.random.rand(), random.random(), torch.rand(2, dtype=float)[0].item()))

    model = torch.nn.Linear(3, 2)
    (thread := threading.Thread(target=load)).start()
    try:
        for _ in range(3):
            assert_autodiff(model, torch.ones(4, 3))
    finally:
        stop.set()
        thread.join()
    assert len(draws) > 3 and np.unique(draws).size == np.size(draws)


def test_two_checks_at_once_take_turns():
    model, x = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh()), torch.ones(5, 3)
    before = [weight.detach().clone() for weight in model.parameters()]
    checks = [
        lambda: assert_same(model, lambda x: model(x) + 0, x),
        lambda: assert_autodiff(model, x),
    ]
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda check: check().passed, checks * 4))
    for old, now in zip(before, model.parameters(), strict=True):
        assert now.dtype == torch.float32 and torch.equal(old, now)


def test_an_interrupt_while_weights_are_handed_back_leaves_them_as_they_were():
    model, usual = torch.nn.Linear(3, 2), state._hold

    def interrupted(tensors, values):
        if tensors and tensors[0].dtype == torch.float64 and values[0].dtype == torch.float32:
            raise KeyboardInterrupt
        usual(tensors, values)

    with mock.patch.object(state, "_hold", interrupted), pytest.raises(KeyboardInterrupt):
        assert_same(model, lambda x: model(x) + 0, torch.ones(4, 3))
    assert model.weight.dtype == model.bias.dtype == torch.float32


def test_nothing_stays_patched():
    def names():
        homes = np, math, torch, torch.Tensor, builtins
        return [(type(home), dict(vars(home))) for home in homes] + [(dict, dict(globals()))]

    def checks():
        assert_gradient(lambda w: [exp(float(v)) for v in w], x, loss=np.exp)
        assert_autodiff(
            with_rule(torch.exp, lambda x, g: g * torch.tensor(np.exp(x.detach().numpy()))),
            tensor(x),
        )

    checks()  # what imports lazily
    before = names()
    checks()
    for (kind, old), (now, new) in zip(before, names(), strict=True):
        assert kind is now and old.keys() == new.keys()
        assert all(new[name] is value for name, value in old.items())
    assert sys.getprofile() is None


ALONE = """
import sys
import numpy, scipy.special, flint
{framework}
before = {{name.partition(".")[0] for name in sys.modules}}
from study import assert_autodiff, assert_gradient
assert assert_gradient(lambda w, X, y: X.T @ (X @ w - y) / len(y)).proved
assert not assert_gradient(scipy.special.i1, 0.5, loss=scipy.special.i0).proved
{check}
new = {{name.partition(".")[0] for name in sys.modules}} - before - sys.stdlib_module_names
print(*sorted(name for name in new if not name.startswith("_")))
print(*sorted({{name.split(".")[1] for name in sys.modules if name.startswith("study.")}}))
"""


@pytest.mark.parametrize(
    ("framework", "check"),
    [
        ("", ""),
        ("import jax.numpy", "assert assert_autodiff(jax.numpy.sin, jax.numpy.ones(2)).proved"),
        (
            "import torch, sympy",
            "assert assert_autodiff(torch.nn.Linear(2, 2), torch.ones(2)).proved",
        ),
    ],
)
def test_the_checker_stands_alone(framework, check):
    """With one framework it needs NumPy, SciPy and FLINT, and nothing of the study.

    PyTorch itself imports SymPy in its first backward pass.
    """
    script = ALONE.format(framework=framework, check=check)
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert run.stdout.splitlines() == ["study", "check errors host results text"], run.stderr


def test_a_profiler_goes_on_after_a_rule_is_watched():
    def afterwards():
        pass

    with cProfile.Profile() as profile:
        wrong = with_rule(torch.sin, lambda g, x: g * torch.sin(x))
        assert answer(assert_autodiff, wrong, tensor([0.3, 0.8])).outcome.value == "FAIL"
        afterwards()
    assert any(entry.code is afterwards.__code__ for entry in profile.getstats())
