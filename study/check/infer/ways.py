"""The ways in which a loss and a gradient can be called together: on an example, or on ours."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from study import SEED
from study.check.frameworks.method import CallFailed
from study.check.infer.binding import Bound, Caller, Example, Guard, Keys, bind
from study.check.infer.layouts import CLASSES, Layout, layouts
from study.check.infer.readings import Reading, is_scalar, numbers_in, parts_of, readings
from study.check.infer.roles import CORE, Role, parameters, roles
from study.check.infer.targets import labelled, with_suitable_targets
from study.check.least_squares.loss import SquaredError
from study.check.least_squares.probe import Probe
from study.check.trace.program import Library
from study.errors import BadInput

Wrt = Sequence[str] | None

PENALTY = 0.375
TABLE_ROWS = 50  # of a user's table, that a loss of their own is replayed on


@dataclass(frozen=True)
class Request:
    gradient: Callable | None  # None: the loss returns it too, or its framework works it out
    loss: Callable | None
    example: Example | None = None
    autodiff: bool = False  # nothing but autodiff will do
    positional: bool = False  # the example's arguments go to both in order, and not by name
    wrt: Wrt = None
    varied: Sequence[int] | None = None  # the leaves for autodiff, if their framework tells
    given: Library = Library.NUMPY  # what the example's arrays were
    convention: SquaredError | None = None
    dtype: str | None = None
    device: str = "cpu"
    table: list[Probe] | None = None
    patience: float = 20.0
    guard: Guard = nullcontext

    @property
    def functions(self) -> list[Callable]:
        return [function for function in (self.loss, self.gradient) if function is not None]


@dataclass(frozen=True)
class Way:
    example: Example
    loss: Bound | None  # None for least squares
    value: Keys  # where the loss is in its result
    gradient: Bound | None  # None for autodiff
    reading: Reading | None  # None if the results fit no arguments
    layout: Layout | None = None


def ways(request: Request) -> Iterator[Way]:
    """Those whose results make sense, the likeliest first. If there is none, says why."""
    failures: list[tuple[Example, CallFailed]] = []
    misfits: list[Way] = []
    for dtype in [request.dtype] if request.dtype else [None, "float32"]:
        found = False
        for example, layout in _examples(request):
            try:
                attempts = _ways_on(request, example.in_dtype(dtype) if dtype else example, layout)
            except CallFailed as failure:
                failures.append((example, failure))
                continue
            for way in attempts:
                if way.gradient and not way.reading:
                    misfits.append(way)
                else:
                    found = True
                    yield way
        if found:
            return
        if misfits:
            yield misfits[0]
            return
    example, cause = failures[0]
    advice = "" if request.example else f" {_example_line(request)}"
    raise BadInput(
        f"It failed when called with {example.described()}: {cause}.{advice}"
    ) from cause.__cause__


def _example_line(request: Request) -> str:
    names = [p.name for f in request.functions for p in parameters(f) if p.default is p.empty]
    line = ", ".join(f"{name}=…" for name in dict.fromkeys(names))
    return f"Give inputs that it works with, as arguments or in the file: `example = dict({line})`."


def _ways_on(request: Request, example: Example, layout: Layout | None) -> list[Way]:
    def bound(function: Callable, on: Example) -> Bound:
        found = bind(_caller(request, function, on), on, request.device, request.given)
        if not parts_of(found.result):
            raise CallFailed(f"it returned {type(found.result).__name__}, not an array of numbers")
        return found

    wrt = example.weights if layout else request.wrt  # nobody wants the derivative by our data
    ours = layout and not (layout.classes or request.table)
    first = bound(request.functions[0], labelled(example) if ours else example)
    has_loss = request.loss or (numbers_in(first) and not any(readings(first, wrt)))
    if layout and has_loss and not request.table:
        example = with_suitable_targets(first, example, layout.classes)
    if layout and not has_loss:  # least squares has no penalty, so an optional one stays off
        example = _without_options(example, request.functions[0])
    calls = [bound(function, example) for function in request.functions]
    by_autodiff = not request.gradient and calls[0].library is not Library.NUMPY
    narrowed = calls[-1].in_single or (by_autodiff and calls[0].library.rounds_doubles)
    if narrowed and example.in_double and not request.dtype:
        return _ways_on(replace(request, dtype="float32"), example.in_dtype("float32"), layout)
    if len(calls) == 2:
        return _of_two(calls[0], calls[1], wrt, layout)
    if by_autodiff:
        return [Way(example, calls[0], (), None, None, layout)]
    if request.autodiff:
        raise BadInput(
            f"{calls[0].caller.name} ran in NumPy, which has no autodiff. Give it tensors or JAX "
            "arrays, or check a gradient of your own with assert_gradient."
        )
    return _of_one(calls[0], request.loss is not None, wrt, layout)


def _without_options(example: Example, function: Callable) -> Example:
    optional = {p.name for p in parameters(function) if p.default is not p.empty}
    off = {name for name in optional if example.roles.get(name) is Role.PENALTY}
    kept = {name: role for name, role in example.roles.items() if name not in off}
    return replace(example, arguments={name: example.arguments[name] for name in kept}, roles=kept)


def _of_two(loss: Bound, gradient: Bound, wrt: Wrt, layout: Layout | None) -> list[Way]:
    """The gradient may return the loss as well."""
    value = _value_in(loss, given=layout is None)
    echoes = [
        keys
        for keys in numbers_in(gradient)
        if np.allclose(gradient.numbers(keys), loss.numbers(value), 1e-3, 0)
    ]
    with_extras = [keys[:1] for keys in echoes if len(keys) > 1]  # as in ((loss, aux), gradient)
    misfit = Way(loss.example, loss, value, gradient, None, layout)
    found = [
        reading
        for keys in [*echoes, *with_extras, None]
        for reading in readings(gradient, wrt, keys)
    ]
    return [replace(misfit, reading=reading) for reading in found] or [misfit]


def _of_one(function: Bound, is_loss: bool, wrt: Wrt, layout: Layout | None) -> list[Way]:
    """It returns a gradient of least squares, or a loss and its gradient."""
    misfit = Way(function.example, function if is_loss else None, (), function, None, layout)
    alone = [] if is_loss else [replace(misfit, reading=each) for each in readings(function, wrt)]
    both = [
        replace(misfit, loss=function, value=keys, reading=reading)
        for keys in numbers_in(function)
        for reading in readings(function, wrt, keys)
    ]
    if wrt is None:  # a spare number is a loss, sooner than the gradient by a setting
        return both or alone or [misfit]
    return alone or both or [misfit]


def _value_in(loss: Bound, given: bool) -> Keys:
    shapes = parts_of(loss.result)
    if numbers := [keys for keys, shape in shapes.items() if is_scalar(shape)]:
        return numbers[0]
    floats = [np.shape(loss.example.values[k]) for k in loss.example.floats(None)]
    if given and len(floats) == 1 and list(shapes.values()) == floats:  # an activation
        return next(iter(shapes))
    raise CallFailed(f"{loss.caller.name} must return one number, so add up or average its results")


def _caller(request: Request, function: Callable, example: Example) -> Caller:
    if request.positional:
        return Caller(function, tuple(example.arguments), {}, request.guard)
    by_role = {role: name for name, role in example.roles.items() if role}
    positional, by_name, own = list[str](), {}, roles(function)
    for turn, p in enumerate(parameters(function)):
        key = by_role.get(own[p.name])  # type: ignore[arg-type]
        if p.name in example.arguments and (request.example or key is None):
            key = p.name
        if key is None or (key != p.name and p.default is not p.empty and request.example):
            if p.default is p.empty:
                raise BadInput(
                    f"Nothing is known for the argument `{p.name}`. {_example_line(request)}"
                )
        elif len(positional) == turn and p.kind is not p.KEYWORD_ONLY:
            positional.append(key)
        else:
            by_name[p.name] = key
    return Caller(function, tuple(positional), by_name, request.guard)


def _examples(request: Request) -> Iterator[tuple[Example, Layout | None]]:
    if request.example and not request.table:
        if not request.example.floats(request.wrt):
            raise BadInput("There is no real float among the inputs to take the derivative by.")
        yield request.example, None
        return
    names = _our_names(request)
    rng = np.random.default_rng(SEED)
    X, y = rng.normal(size=(9, 3)), rng.normal(size=9) * [1, 1, 0, 1, 3, 1, 1, 1, 1] + 0
    sample = Probe("our inputs", (X, y), {"": np.array([0.5, -0.7, 0.3]) + rng.normal(size=3) / 20})
    if request.table:
        whole = max(request.table, key=lambda probe: np.count_nonzero(probe.args[0]))
        w = rng.normal(size=whole.shape[1]) / (
            np.abs(whole.args[0]).max(axis=0) + (~whole.args[0].any(axis=0))
        )
        name = f"the first {min(TABLE_ROWS, whole.shape[0])} rows of {whole.name}"
        sample = Probe(name, tuple(a[:TABLE_ROWS] for a in whole.args), {"": w / len(w)})
    for layout in layouts(Role.BIAS in names):
        probe = layout.fitted(sample)
        w, (X, y) = probe.points[""], probe.args
        if layout.classes:
            w = np.outer(w, rng.normal(size=CLASSES))
        arguments = layout.arguments(w, X, y) | {Role.PENALTY: PENALTY}
        if layout.classes:
            labels = np.arange(len(y)) % CLASSES
            arguments[Role.TARGET] = np.eye(CLASSES)[labels] if layout.y_column else labels
        chosen = {name: arguments[role] for role, name in names.items()}
        example = Example.of(chosen, {name: role for role, name in names.items()})
        yield replace(example, name=sample.name), layout


def _our_names(request: Request) -> dict[Role, str]:
    """What we supply. An optional bias or penalty is switched on if every function takes it."""
    names: dict[Role, str] = {}
    taken = [roles(function) for function in request.functions]
    for function, own in zip(request.functions, taken, strict=True):
        needed = [own[p.name] for p in parameters(function) if p.default is p.empty]
        known = all(
            role not in (None, Role.PREDICTION) and needed.count(role) == 1 for role in needed
        )
        if not (known and set(CORE) <= set(own.values())):
            listed = ", ".join(p.name for p in parameters(function))
            raise BadInput(
                f"{Caller(function, (), {}).name}({listed}) doesn't take the weights, the table "
                f"and the target under names that we know, such as w, X and y. "
                + _example_line(request)
            )
        for p in parameters(function):
            role = own[p.name]
            off = type(p.default) in (int, float) and p.default == 0
            shared = all(role in other.values() for other in taken)
            if role and (p.default is p.empty or role in CORE or (off and shared)):
                names.setdefault(role, p.name)
    return names
