"""From a request to a verdict, by the sharpest check that fits."""

from dataclasses import replace
from itertools import compress

import numpy as np

from study.check.frameworks.method import CallFailed
from study.check.infer import least_squares
from study.check.infer.binding import Bound, Caller, bind
from study.check.infer.layouts import Layout
from study.check.infer.readings import parts_of
from study.check.infer.roles import CORE, Role
from study.check.infer.ways import Request, Way, ways
from study.check.least_squares.diagnosis import UNKNOWN
from study.check.least_squares.loss import HALF_MEAN
from study.check.prove import prove
from study.check.subject import Subject, autodiff, differentiable
from study.check.trace.program import Library
from study.check.trees import is_float, part, to_array
from study.check.verdict import Outcome, Verdict
from study.errors import BadInput

NO_LOSS = "with no loss given, it is held to least squares"
MOST_WAYS = 6
IN_ANY_LAYOUT = ("inputs changed", "state kept between calls", "not repeatable")


def check(request: Request) -> Verdict:
    """With our inputs, a function may run in several layouts and be meant for only one."""
    verdicts: list[tuple[Way, Verdict]] = []
    for way in ways(request):
        if verdicts and not _is_rival(way, verdicts[0][0]):
            continue
        verdict = _verdict(request, way)
        if verdict.passed or (verdict.outcome is not Outcome.FAIL and not verdicts):
            return verdict
        verdicts.append((way, verdict))
        if len(verdicts) == MOST_WAYS or way.layout is None or verdict.mistake in IN_ANY_LAYOUT:
            break
    failures = [verdict for _, verdict in verdicts if verdict.outcome is Outcome.FAIL]
    failure = min(failures, key=lambda verdict: verdict.mistake == UNKNOWN.name)
    return failure.adding(*_if_by_another(request, verdicts[0][0]))


def _if_by_another(request: Request, way: Way) -> list[str]:
    """Where only its position chose the argument, a failure may be our own misreading."""
    if request.wrt or way.layout or not way.reading or len(way.reading.gradients) > 1:
        return []
    example, (chosen,) = way.example, way.reading.gradients
    role_of = {k: example.roles[example.paths[k][0]] for k in example.floats(None)}
    shape = np.shape(example.values[chosen])
    for k, role in list(role_of.items())[:MOST_WAYS]:
        if k == chosen or role is Role.TARGET or np.shape(example.values[k]) != shape:
            continue
        reading = replace(way.reading, gradients={k: way.reading.gradients[chosen]})
        if _proof(request, replace(way, reading=reading)).passed:
            name = example.names[k]
            question = (
                f"The result is right as the gradient by {name}, and wrong by "
                f"{example.names[chosen]}. If you mean {name}, give wrt={name!r}, or return "
                f"it as {{{name!r}: …}}."
            )
            if role_of[chosen] not in (Role.WEIGHTS, Role.PREDICTION):
                raise BadInput(question)
            return [question]
    return []


def _is_rival(way: Way, first: Way) -> bool:
    """A pass on one feature would say nothing of a failure on many."""
    a, b = way.layout or Layout(), first.layout or Layout()
    return (a.one_feature, a.classes) == (b.one_feature, b.classes)


def _verdict(request: Request, way: Way) -> Verdict:
    if way.gradient and not way.reading and (way.loss or way.layout != Layout()):
        raise BadInput(_misfit(way))
    verdict = least_squares.check(request, way) or _proof(request, way)
    if way.gradient and way.loss and verdict.passed:
        backward = _own_backward(request, way)
        if backward and backward.outcome is Outcome.FAIL:
            return backward.adding(
                "The gradient itself passes; the fault is in a backward rule of the loss."
            )
    if way.loss is None and verdict.outcome is Outcome.FAIL:
        headline = f"{NO_LOSS}, and {verdict.headline}"
        verdict = replace(verdict, headline=headline).adding(
            "If it is the gradient of something else, give that function as the loss."
        )
    convention = request.convention
    if way.loss and convention and convention != (own := least_squares.convention_of(request, way)):
        what = f"is {own.name}, which" if own else "is used, and"
        verdict = verdict.adding(f"Its own loss {what} overrules --loss {convention.name}.")
    return verdict.adding(_how(way))


def _misfit(way: Way) -> str:
    assert way.gradient is not None
    name = way.gradient.caller.name
    shapes = ", ".join(map(str, list(parts_of(way.gradient.result).values())[:6]))
    if way.loss is way.gradient and len(parts_of(way.gradient.result)) == 1:
        return (
            f"{name} is in NumPy, which has no autodiff, and there is no gradient to check. "
            "Add `def gradient(…)` with the same arguments."
        )
    return (
        f"Called with {way.example.described()}, {name} returned shape {shapes}. It should return "
        "an array of the same shape for each argument that the derivative is by."
    )


def _proof(request: Request, way: Way) -> Verdict:
    varied = list(way.reading.gradients) if way.reading else _differentiated(request, way)
    if way.gradient is None:
        varied = [k for k in varied if np.size(way.example.values[k])]
    example = way.example.varying(varied)
    loss = way.loss or _least_squares_on(request, way)
    if way.gradient is None:
        wanted = [k for k in parts_of(loss.result) if is_float(to_array(part(loss.result, k)))]
        if not (wanted and varied):
            raise BadInput(f"{loss.caller.name} must take and return arrays of real floats.")
        tracked = differentiable(loss.program(varied, wanted), example.values)
        function = loss.program(varied, list(compress(wanted, tracked)) or wanted)
        gradient = autodiff(function)
    elif way.reading is None:
        raise BadInput(_misfit(way))
    else:
        function = loss.program(varied, [way.value])
        gradient = way.gradient.program(varied, list(way.reading.gradients.values()))
    subject = Subject(
        example.names, example.values, function, gradient, way.gradient is None, example.name
    )
    try:
        return prove(subject)
    except CallFailed as failure:
        raise BadInput(f"It failed at {example.name}: {failure}.") from failure.__cause__


def _differentiated(request: Request, way: Way) -> list[int]:
    """The weights, if any are named so, or else every array of floats but the target."""
    example = way.example
    if request.varied is not None:
        return list(request.varied)
    floats = example.floats(request.wrt)
    roles = {k: example.roles[example.paths[k][0]] for k in floats}
    weights = [k for k in floats if roles[k] in (Role.WEIGHTS, Role.BIAS, Role.PREDICTION)]
    if not any(is_float(example.values[k]) and roles[k] is not Role.BIAS for k in weights):
        weights = []  # a lone `beta=1.5` is a setting
    arrays = [k for k in floats if is_float(example.values[k]) and roles[k] is not Role.TARGET]
    return sorted(floats if request.wrt else weights or arrays or floats)


def _least_squares_on(request: Request, way: Way) -> Bound:
    names = {role: name for name, role in way.example.roles.items()}
    keys = [names.get(role) for role in CORE] + [names[r] for r in {Role.BIAS} & names.keys()]
    if None not in keys and len(keys) == len(way.example.roles):
        loss = least_squares.loss_of(request.convention or HALF_MEAN)
        try:
            return bind(
                Caller(loss, tuple(keys), {}), way.example.varying(way.example.floats(None)), "cpu"
            )
        except CallFailed:
            pass
    listed = ", ".join(way.example.arguments)
    raise BadInput(
        f"There is no loss, and ({listed}) are not the arguments of least squares. Add "
        f"`def loss({listed})`, which returns the number that this is the gradient of."
    )


def _own_backward(request: Request, way: Way) -> Verdict | None:
    """A gradient asks a backward rule only for an incoming gradient of 1."""
    assert way.loss is not None
    if way.loss is way.gradient or way.loss.library is Library.NUMPY or way.reading is None:
        return None
    varied = list(way.reading.gradients)
    if not way.loss.program(varied, [way.value]).has_own_backward(
        way.example.varying(varied).values
    ):
        return None
    return _proof(replace(request, varied=varied), replace(way, gradient=None, reading=None))


def _how(way: Way) -> str:
    example, bound = way.example, way.gradient or way.loss
    assert bound is not None
    what = "Called" if way.gradient else f"Checked {bound.library.value}'s autodiff of"
    how = f"{what} {bound.caller.name} with {example.described()}"
    if way.loss and way.layout:
        y = next(x for name, x in example.arguments.items() if example.roles[name] is Role.TARGET)
        if len(labels := np.unique(y)) == 2:
            how += f", and labels {labels[0]:g} and {labels[1]:g}"
    if way.layout and way.loss is None and way.layout.ones.value in ("first", "last"):
        how += f", and the intercept {way.layout.ones.value}"
    if way.reading:
        returned = list(parts_of(bound.result))
        order = sorted(way.reading.gradients.items(), key=lambda pair: _first_of(pair[1], returned))
        by = [example.names[k] for k, _ in order]
        how += f". Its result is the gradient by {', '.join(by[:8])}{', …' if by[8:] else ''}"
    if way.loss and way.gradient:
        how += (
            f", of {way.loss.caller.name}"
            if way.loss is not way.gradient
            else ", of the loss beside it"
        )
    return how + "."


def _first_of(keys: tuple, returned: list[tuple]) -> int:
    entry = keys[-1] if keys and isinstance(keys[-1], int) else 0  # of one array for them all
    return next((k for k, each in enumerate(returned) if each[: len(keys)] == keys), entry)
