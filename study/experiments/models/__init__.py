"""Does what holds for least squares hold for other models?"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from study.experiments.models import descents, gradients
from study.models.others import Model, Spot
from study.results import ModelStudy


@contextmanager
def _one_thread() -> Iterator[None]:
    """PyTorch shares out even tiny losses, and waits milliseconds for a core that is busy."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_one_thread()
def study(model: Model) -> ModelStudy:
    methods = {way.name: way.load() for way in model.ways}
    bound = {name: method.bind(model.args) for name, method in methods.items()}
    optimum, slope = descents.locate(model, bound)
    spots = [Spot("start", model.start, model.args), Spot("optimum", optimum, model.args)]
    if model.saturate:
        spots.append(model.saturate(model, optimum))
    checks, faults = gradients.check(model, spots)
    descent, partings = None, []
    if model.bend is None:
        partings = [descents.part(model, bound, rate) for rate in descents.RATES]
    else:
        descent = descents.reach(model, model.bend, bound, optimum, slope)
        if model.ways[0].name not in faults:  # the optimum is that of its loss
            faults = descents.faults(descent) | faults
    sources = {name: method.about.source for name, method in methods.items()}
    n, d = model.X.shape
    return ModelStudy(
        model.name, model.data, (n, d), model.penalty, sources, faults, checks, descent, partings
    )


def failures(studies: list[ModelStudy]) -> list[str]:
    return [
        f"{method} fails on the {each.name} model: {fault}"
        for each in studies
        for method, fault in each.faults.items()
    ]
