"""Do PyTorch's and Optax's optimisers of one name take the same steps, and what makes them?"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import optax
import torch

from study.check.ports import known
from study.experiments.models.blame import Broken, blaming
from study.experiments.optimisers.course import RATE, SIZES, Course
from study.experiments.optimisers.destinations import (
    CHARTED_STEPS,
    STEPS,
    STEPS_RUN_ON,
    Decay,
    destination,
    rounded,
    run_on,
)
from study.experiments.optimisers.porting import in_float32
from study.experiments.optimisers.running import OPTAX, TORCH, feed, follow, rule_of, shares
from study.fit.implementation import Implementation
from study.results.optimisers import (
    Fate,
    Namesakes,
    OptimiserLine,
    OptimiserSide,
    StepComparison,
    StepMatch,
)

SAME_WITHIN = 1e-12  # a few times the most that rounding can do to the matched rules
CLOSE_WITHIN = 1e-4


@dataclass(frozen=True)
class Calls:
    """An optimiser as each library is asked for it, with nothing set that has a default."""

    name: str
    torch: str
    optax: str
    difference: known.Known | None = None  # its cause, and the lines to try
    shape: tuple[int, ...] = SIZES.shape  # of the weights that are handed the shared gradients
    decays: bool = False  # as AdamW does


CALLS = (
    Calls(
        "Momentum", "torch.optim.SGD(params, rate, momentum=0.9)", "optax.sgd(rate, momentum=0.9)"
    ),
    Calls(
        "Nesterov",
        "torch.optim.SGD(params, rate, momentum=0.9, nesterov=True)",
        "optax.sgd(rate, momentum=0.9, nesterov=True)",
    ),
    Calls("Adagrad", "torch.optim.Adagrad(params, rate)", "optax.adagrad(rate)", known.ADAGRAD),
    Calls("RMSprop", "torch.optim.RMSprop(params, rate)", "optax.rmsprop(rate)", known.RMSPROP),
    Calls("Adam", "torch.optim.Adam(params, rate)", "optax.adam(rate)"),
    Calls(
        "AdamW", "torch.optim.AdamW(params, rate)", "optax.adamw(rate)", known.ADAMW, decays=True
    ),
    Calls(
        "AMSGrad",
        "torch.optim.Adam(params, rate, amsgrad=True)",
        "optax.amsgrad(rate)",
        known.AMSGRAD,
    ),
    Calls("NAdam", "torch.optim.NAdam(params, rate)", "optax.nadam(rate)", known.NADAM),
    Calls("RAdam", "torch.optim.RAdam(params, rate)", "optax.radam(rate)", known.RADAM),
    Calls("Adamax", "torch.optim.Adamax(params, rate)", "optax.adamax(rate)"),
    Calls("Adadelta", "torch.optim.Adadelta(params, rate)", "optax.adadelta(rate)"),
    Calls("Rprop", "torch.optim.Rprop(params, rate)", "optax.rprop(rate)", known.RPROP),
    # It alone looks at a weight's row and column, so only a matrix tries all of it.
    Calls(
        "Adafactor",
        "torch.optim.Adafactor(params, rate)",
        "optax.adafactor(rate)",
        known.ADAFACTOR,
        shape=(5, 2),
    ),
)


def study(calls: Calls, course: Course) -> Namesakes:
    """Raises `Broken` if a library won't run its default call."""
    shared = course.shared_gradients().reshape(-1, *calls.shape)
    rules, fed, descents = {}, {}, {}
    for way, call in (TORCH, calls.torch), (OPTAX, calls.optax):
        with blaming(way):
            rule = rules[way] = rule_of(way, call, RATE)
            fed[way] = feed(way, rule, shared)
            descents[way] = follow(way, rule, course.gradient, course.start, STEPS)
    comparison = compare(fed[TORCH], fed[OPTAX])
    is_alike = comparison.match is not StepMatch.DIFFERENT
    cause = for_torch = for_optax = ""
    if calls.difference and comparison.match is not StepMatch.SAME:
        cause, (for_torch, for_optax) = calls.difference.why, _lines(calls.difference)

    def side(way: Implementation, call: str, code: str, goal: np.ndarray) -> OptimiserSide:
        line = _tried(way, code, calls, shared, goal) if code else None
        decay = _default_decay(way) if calls.decays else None
        end = destination(course, descents[way], decay)
        if end.fate is Fate.ARRIVES:
            longer = follow(way, rules[way], course.gradient, course.start, STEPS_RUN_ON)
            end = replace(end, run_on=run_on(course, longer))
        return OptimiserSide(way.name, call, line, end)

    by_torch, by_optax = descents[TORCH][CHARTED_STEPS], descents[OPTAX][CHARTED_STEPS]
    gaps = shares(np.linalg.norm(by_torch - by_optax, axis=1), np.linalg.norm(by_torch, axis=1))
    return Namesakes(
        name=calls.name,
        torch=side(TORCH, calls.torch, for_torch, goal=fed[OPTAX]),
        optax=side(OPTAX, calls.optax, for_optax, goal=fed[TORCH]),
        comparison=comparison,
        cause=cause,
        gaps=rounded(gaps),
        trials=in_float32(calls.torch, calls.optax) if is_alike else [],
    )


def compare(one: np.ndarray, other: np.ndarray) -> StepComparison:
    """Of two paths on the shared gradients. A weight that turns back still counts the whole way."""
    one, other = one.reshape(len(one), -1), other.reshape(len(other), -1)
    travelled = np.maximum(*(np.abs(np.diff(path, axis=0)).cumsum(axis=0) for path in (one, other)))
    gaps = shares(np.abs(one - other)[1:], travelled)
    gap, ordinary_gap = float(gaps.max()), float(gaps[:, SIZES == 1].max())
    if gap <= SAME_WITHIN:
        return StepComparison(StepMatch.SAME, gap, ordinary_gap, None)
    close = ordinary_gap <= CLOSE_WITHIN and np.isfinite(gap)
    parts_at = 1 + int((gaps > SAME_WITHIN).any(axis=1).argmax())
    return StepComparison(
        StepMatch.CLOSE if close else StepMatch.DIFFERENT, gap, ordinary_gap, parts_at
    )


def _lines(difference: known.Known) -> tuple[str, str]:
    """What makes PyTorch do as Optax does, and the reverse. Either is empty if nothing does."""
    for_torch = difference.of_jax.filled().torch or difference.nearest_torch
    return for_torch, difference.of_torch.filled().jax


def _tried(
    way: Implementation, code: str, calls: Calls, shared: np.ndarray, goal: np.ndarray
) -> OptimiserLine | None:
    """A line that the installed library refuses, or that doesn't help, is not passed on."""
    try:
        with blaming(way):
            comparison = compare(feed(way, rule_of(way, code, RATE), shared), goal)
            if comparison.match is StepMatch.DIFFERENT:
                return None
            pair = (code, calls.optax) if way is TORCH else (calls.torch, code)
            return OptimiserLine(code, comparison, in_float32(*pair))
    except Broken:
        return None


def _default_decay(way: Implementation) -> Decay:
    """Read from the installed library, as a release may change it."""
    if way is TORCH:
        usual = _defaults(torch.optim.AdamW)
        return Decay(usual["weight_decay"], usual["betas"][1], usual["eps"])
    usual = _defaults(optax.adamw)
    return Decay(usual["weight_decay"], usual["b2"], usual["eps"])


def _defaults(function: Callable) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}
