"""Does what holds for least squares hold for other models?"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from study.experiments.models import descents, gradients
from study.experiments.models.blame import Broken, blaming
from study.experiments.models.others import Model, TrialPoint
from study.results.models import ModelStudy


@contextmanager
def _one_thread() -> Iterator[None]:
    """PyTorch shares out even tiny losses, and waits milliseconds for a core that is busy."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def study(model: Model) -> ModelStudy:
    """The three are held to one another, so one that can't be run ends the model's study."""
    (n, d), sources = model.X.shape, {way.name: "" for way in model.ways}
    found = ModelStudy(model.name, model.data, (n, d), model.penalty, sources)
    try:
        with _one_thread(), blaming(model.ways[0]):  # whose loss leads to the optimum
            _fill_in(found, model)
    except Broken as broken:
        name, fault = broken.args
        found.faults[name] = fault
    return found


def _fill_in(found: ModelStudy, model: Model) -> None:
    bound = {}
    for way in model.ways:
        with blaming(way):
            method = way.load()
            found.sources[way.name] = method.about.source
            bound[way.name] = blaming(way)(method.bind(model.args))
    optimum, slope = descents.locate(model, bound)
    spots = [
        TrialPoint("start", model.start, model.args),
        TrialPoint("optimum", optimum, model.args),
    ]
    if model.saturate:
        spots.append(model.saturate(model, optimum))
    for gradient in bound.values():  # a plain call says most plainly what is wrong
        gradient(model.start)
    found.checks, found.faults = gradients.check(model, spots)
    if model.bend is None:
        found.partings = [descents.part(model, bound, rate) for rate in descents.RATES]
    else:
        found.descent = descents.reach(model, model.bend, bound, optimum, slope)
        if model.ways[0].name not in found.faults:  # the optimum is that of its loss
            found.faults = descents.faults(found.descent) | found.faults


def failures(studies: list[ModelStudy]) -> list[str]:
    return [
        f"{method} fails on the {each.name} model: {fault}"
        for each in studies
        for method, fault in each.faults.items()
    ]
