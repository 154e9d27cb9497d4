"""What each framework's default call means, and whether the lines that reconcile them do."""

from collections.abc import Sequence

import numpy as np

from study import SEED
from study.experiments.compiling import compiling_in_a_hurry
from study.experiments.disagreements import autodiff, grading, likeness, truth
from study.experiments.disagreements.autodiff import SlopeAnswer, SlopeRequest
from study.experiments.disagreements.batches import as_tuple
from study.experiments.disagreements.namesakes import Namesake
from study.results.disagreements import FRAMEWORKS, Default

SHAPE, DRAWS = (3, 4), 8  # of each trial's x, and how many are drawn of each kind


def compare_defaults(namesakes: Sequence[Namesake], refusals: list[str]) -> list[Default]:
    answers = {}
    for framework in FRAMEWORKS:
        requests = {}
        for each in namesakes:
            usual = each.jax if framework == "JAX" else each.torch
            line = each.jax_as_torch if framework == "JAX" else each.torch_as_jax
            requests[each.name, "example"] = SlopeRequest(usual, *_example(each))
            requests[each.name, "usual"] = SlopeRequest(usual, *_trials(each), one_by_one=True)
            requests[each.name, "imitation"] = SlopeRequest(line, *_trials(each), one_by_one=True)
        with compiling_in_a_hurry():
            answers[framework] = autodiff.answers(framework, requests, "float64", refusals)
    found = []
    for each in namesakes:
        pairs = [
            [answers[name][key] for name in FRAMEWORKS if key in answers[name]]
            for key in ((each.name, "example"), (each.name, "usual"), (each.name, "imitation"))
        ]
        if all(len(pair) == len(FRAMEWORKS) for pair in pairs):
            found.append(_default(each, *pairs))
    return found


def _example(namesake: Namesake) -> tuple[np.ndarray, np.ndarray]:
    x = np.array(namesake.at, float)
    return x, _labels(namesake.labels[:1], x.shape)


def _trials(namesake: Namesake) -> tuple[np.ndarray, np.ndarray]:
    """Matrices of small, middling and large numbers, of whole numbers with ties, and constants."""
    draws = np.random.default_rng(SEED).normal(size=(DRAWS, *SHAPE))
    constants = np.multiply.outer([0, 1, -2.5], np.ones(SHAPE))
    x = np.concatenate([draws / 100, draws, draws * 10, np.round(draws * 2), constants])
    return x, _labels(namesake.labels, x.shape)


def _labels(labels: Sequence[float], shape: tuple[int, ...]) -> np.ndarray:
    choices = np.array(labels or [0.0])
    return np.random.default_rng(SEED).choice(
        choices, shape[:-1] if choices.dtype == int else shape
    )


def _default(
    namesake: Namesake,
    at_example: list[SlopeAnswer],
    usual: list[SlopeAnswer],
    imitating: list[SlopeAnswer],
) -> Default:
    x, y = _example(namesake)
    gradients = [answer.slopes.reshape(1, -1) for answer in at_example]
    truths = {
        words: truth.true_slopes(definition, x, y).reshape(1, -1)
        for words, definition in namesake.meanings.items()
    }
    lines, rows = (namesake.jax_as_torch, namesake.torch_as_jax), np.arange(len(usual[0].slopes))
    imitations = [
        likeness.imitation(*each, rows)
        for each in zip(FRAMEWORKS, lines, imitating, reversed(usual), strict=True)
    ]
    return Default(
        name=namesake.name,
        x=as_tuple(x),
        calls=[namesake.jax, namesake.torch],
        meanings=[
            next((words for words, true in truths.items() if likeness.alike(got, true).all()), None)
            for got in gradients
        ],
        gradients=[gradient[0].tolist() for gradient in gradients],
        shared_digits=int(grading.correct_digits(gradients[0], gradients[1], "float64").item()),
        differ=not likeness.alike(*gradients).all(),
        jax_as_torch=namesake.jax_as_torch,
        reconciled=imitations[0].confirmed,
        imitations=imitations,
        y=as_tuple(namesake.labels[:1]),
        rows=len(x),
    )
