"""What each framework's default call means, and whether the lines that reconcile them do."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from study import SEED
from study.experiments.compiling import compiling_in_a_hurry
from study.experiments.disagreements import autodiff, grading, likeness, truth
from study.experiments.disagreements.autodiff import SlopeAnswer, SlopeRequest
from study.experiments.disagreements.batches import MASKED, as_tuple
from study.experiments.disagreements.namesakes import Namesake
from study.results.disagreements import DTYPES, FRAMEWORKS, Default, Imitation
from study.results.float32 import Condition

SHAPE, DRAWS = (3, 4), 8  # of each trial's x, and how many are drawn of each kind
SECOND_SHAPE = (2, 3, 3)  # its last two axes are equal, so that to mistake them raises no error
OFFSET = 1000
ROLES = ("usual", "line")

Answers = dict[tuple, SlopeAnswer]  # by the name, the role, the shape, the framework and the dtype


def compare_defaults(namesakes: Sequence[Namesake], refusals: list[str]) -> list[Default]:
    answers: Answers = {}
    for framework, dtype in product(FRAMEWORKS, DTYPES):
        requests: dict[tuple, SlopeRequest] = {}
        for each in namesakes:
            in_jax, in_torch = (each.jax, each.jax_as_torch), (each.torch, each.torch_as_jax)
            codes = in_jax if framework == "JAX" else in_torch
            if dtype == "float64":
                requests[each.name, "example", None] = SlopeRequest(codes[0], *_example(each))
            shapes = (SHAPE, SECOND_SHAPE) if dtype == "float64" else (SECOND_SHAPE,)
            for (role, code), shape in product(zip(ROLES, codes, strict=True), shapes):
                x, y, _ = _trials(each, shape)
                requests[each.name, role, shape] = SlopeRequest(code, x, y, one_by_one=True)
        with compiling_in_a_hurry():
            found = autodiff.answers(framework, requests, dtype, refusals)
        answers |= {(*key, framework, dtype): answer for key, answer in found.items()}
        namesakes = [n for n in namesakes if all(k in found for k in requests if k[0] == n.name)]
    return [_default(each, answers) for each in namesakes]


def _example(namesake: Namesake) -> tuple[np.ndarray, np.ndarray]:
    x = np.array(namesake.at, float)
    return x, _labels(namesake.labels[:1], x.shape)


def _trials(
    namesake: Namesake, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The x, the y and the condition of each.

    The plain ones, which in float32 are those that try the shape, have small, middling and large
    numbers, whole numbers with ties, or constants.
    """
    rng = np.random.default_rng(SEED)
    draws, constants = rng.normal(size=(DRAWS, *shape)), [np.full(shape, c) for c in (0, 1, -2.5)]
    hidden = rng.random(draws.shape) < 0.3
    xs = {
        Condition.SHAPE: [*draws / 100, *draws, *draws * 10, *np.round(draws * 2), *constants],
        Condition.OFFSET: [*draws + OFFSET],
        Condition.MASK: [*np.where(hidden, MASKED, draws)],
    }
    x = np.concatenate([*xs.values()])
    y = _labels(namesake.labels, x.shape)
    conditions = np.array([condition for condition, each in xs.items() for _ in each])
    if namesake.ignored is not None:  # in half of the masked ones, as Optax's call then gives NaN
        y[-DRAWS // 2 :, 0] = namesake.ignored
    return x, y, conditions


def _labels(labels: Sequence[float], shape: tuple[int, ...]) -> np.ndarray:
    choices = np.array(labels or [0.0])
    return np.random.default_rng(SEED).choice(
        choices, shape[:-1] if choices.dtype == int else shape
    )


def _default(namesake: Namesake, answers: Answers) -> Default:
    x, y = _example(namesake)
    at_example = [answers[namesake.name, "example", None, name, "float64"] for name in FRAMEWORKS]
    gradients = [answer.slopes.reshape(1, -1) for answer in at_example]
    truths = {
        words: truth.true_slopes(definition, x, y).reshape(1, -1)
        for words, definition in namesake.meanings.items()
    }
    differ = not likeness.alike(*gradients).all()
    imitations = [_imitation(namesake, "line", name, answers) for name in FRAMEWORKS]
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
        differ=differ,
        jax_as_torch=namesake.jax_as_torch,
        reconciled=imitations[0].confirmed,
        imitations=imitations,
        y=as_tuple(namesake.labels[:1]),
        rows=len(x),
        trials=[] if differ else _imitation(namesake, "usual", "JAX", answers).trials,
        caution=namesake.caution,
    )


def _imitation(namesake: Namesake, role: str, framework: str, answers: Answers) -> Imitation:
    """One framework's code against the other's usual call: strictly in float64, then float32."""
    (other,) = set(FRAMEWORKS) - {framework}
    code = namesake.jax_as_torch if framework == "JAX" else namesake.torch_as_jax

    def pair(shape: tuple[int, ...], dtype: str) -> tuple[SlopeAnswer, SlopeAnswer]:
        answer = answers[namesake.name, role, shape, framework, dtype]
        return answer, answers[namesake.name, "usual", shape, other, dtype]

    conditions = _trials(namesake, SECOND_SHAPE)[2]
    rows = np.arange(len(conditions))
    strict = [
        likeness.imitation(framework, code, *pair(shape, "float64"), rows)
        for shape in (SHAPE, SECOND_SHAPE)
    ]
    answer, model = pair(SECOND_SHAPE, "float32")
    gaps = np.where(likeness.is_finite(model), likeness.gaps(answer, model), 0)
    trials = [
        likeness.in_float32(Condition(each), gaps[conditions == each])
        for each in dict.fromkeys(conditions)
    ]
    inputs, misses = sum(each.inputs for each in strict), sum(each.misses for each in strict)
    return Imitation(framework, code, inputs, misses, trials)
