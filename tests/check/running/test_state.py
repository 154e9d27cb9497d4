"""Whatever a function reaches is found, and put back as it was."""

import random

import numpy as np
import torch

from study.check.running.state import Surroundings, lent

calls = 0


def test_python_state_is_put_back():
    class Model:
        __slots__ = ("last",)
        seen = None

    model, cache, history, buffer, count = Model(), {"old": 1}, [0], np.zeros(2), 0
    model.last = "before"

    def function():
        global calls
        nonlocal count
        calls, count = calls + 1, count + 1
        cache["new"], model.last, Model.seen, buffer[0] = cache.pop("old"), "after", True, 5
        history.append(1)

    with Surroundings(function):
        function()
    assert (calls, count, cache, history) == (0, 0, {"old": 1}, [0])
    assert (model.last, Model.seen, buffer[0]) == ("before", None, 0)


def test_random_state_is_rewound_only_at_the_end():
    own = np.random.default_rng(0)

    def draw():
        return own.random(), np.random.rand(), random.random(), torch.rand(1).item()

    with Surroundings(draw) as surroundings:
        first = draw()
        surroundings.put_back()
        assert not set(first) & set(draw())
    assert draw() == first


def test_a_module_keeps_its_parameters_buffers_and_gradients():
    net = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    weight, storage, x = net[0].weight, net[0].weight.data_ptr(), torch.randn(3, 2)
    with Surroundings(lambda: net(x)) as surroundings:
        assert dict(surroundings.parameters)["net.0.weight"] is weight
        with lent([weight], [torch.zeros(2, 2)]):
            assert not net[0].weight.any()
            net(x).sum().backward()
    assert net[0].weight is weight and weight.data_ptr() == storage and weight.grad is None
    assert not net[1].running_mean.any() and net[1].num_batches_tracked == 0
