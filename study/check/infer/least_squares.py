"""Recognising least squares, which has an exact reference and can be tried on any table."""

from collections.abc import Callable
from typing import Any

import numpy as np

from study.check.frameworks import Library
from study.check.gradients.least_squares.loss import HALF_MEAN, LOSSES, SquaredError
from study.check.gradients.least_squares.method import About, Function, LocalMethod, to_numpy
from study.check.gradients.least_squares.probe import DTYPES
from study.check.gradients.least_squares.probes import probes_for, uncancelled
from study.check.gradients.least_squares.trials import Probing
from study.check.infer.arrangements import Arrangement, Ones
from study.check.infer.attempts import Attempt
from study.check.infer.binding import Caller, Invocation, bind
from study.check.infer.example import Example
from study.check.infer.readings import Reading
from study.check.infer.request import Request
from study.check.infer.roles import CORE, Role
from study.check.running.trees import Keys, is_array, part
from study.errors import BadInput, CallFailed
from study.results.agreement import Quantity


def as_loss(request: Request, example: Example, arrangement: Arrangement | None) -> Invocation:
    """Least squares on the example's arguments, for a gradient that comes with no loss."""
    names = {role: name for name, role in example.roles.items()}
    keys = [names.get(role) for role in CORE] + [names[r] for r in {Role.BIAS} & names.keys()]
    if None not in keys and len(keys) == len(set(example.roles.values()) - {Role.ROWS}):
        caller = Caller(_formula(request.convention or HALF_MEAN, arrangement), tuple(keys), {})
        try:
            return bind(caller, example.varying(example.floats()), "cpu")
        except CallFailed:
            pass
    listed = ", ".join(example.arguments)
    raise BadInput(
        f"There is no loss, and ({listed}) are not the arguments of least squares. Add "
        f"`def loss({listed})`, which returns the number that this is the gradient of."
    )


def convention_of(request: Request, attempt: Attempt, reading: Reading) -> SquaredError | None:
    """Only recognises the loss. Whether it is right is for the bound to say, afterwards."""
    example, arrangement = attempt.example, attempt.arrangement
    if arrangement is None or arrangement.classes or Role.PENALTY in example.roles.values():
        return None
    if (dtype := _dtype(example)) not in DTYPES:
        return None
    if reading.loss is None:
        return request.convention or HALF_MEAN
    width = request.table[0].shape[1] if request.table else 3  # the code may know a table's
    sample = arrangement.fitted(uncancelled("", 7, width))
    w, function = list(sample.points.values())[-1], _function(attempt, reading.loss, reading.value)
    try:
        data = function.data(tuple(a.astype(dtype) for a in sample.args))
        value = to_numpy(function.call(function.weights(w.astype(dtype)), *data))
    except CallFailed:
        return None
    fits = (c for c in LOSSES if np.allclose(value, _formula(c)(w, *sample.args), 0.01, 0))
    return next(fits, None)


def method_of(attempt: Attempt, reading: Reading) -> LocalMethod:
    """The user's functions as those of the study's own w, X and y."""
    by_w_first = sorted(reading.match, key=lambda k: attempt.example.role(k) is Role.BIAS)
    wanted = [reading.match[k] for k in by_w_first] or [()]
    functions = {Quantity.GRADIENT: _function(attempt, attempt.last, wanted, is_loss=False)}
    if reading.loss:
        functions[Quantity.LOSS] = _function(attempt, reading.loss, reading.value)
    return LocalMethod(About("", tuple(functions), users=True), functions)


def probing_of(request: Request, attempt: Attempt, reading: Reading, loss: SquaredError) -> Probing:
    example, arrangement = attempt.example, attempt.arrangement
    assert arrangement is not None

    def values_at(w: np.ndarray, X: np.ndarray, y: np.ndarray) -> list[Any]:
        by_role = arrangement.arguments(w, X, y)
        found = [by_role[role] for role in example.roles.values() if role]
        return [np.array(value) if is_array(value) else value for value in found]

    probes = probes_for(_dtype(example), request.device, request.table)
    fitted = [arrangement.fitted(probe) for probe in probes]
    return Probing(method_of(attempt, reading), loss, fitted, values_at, request.patience)


def held_to(convention: SquaredError) -> str:
    return f"Held to the loss {convention.formula}, with r = Xw − y."


def overruling(request: Request, own: SquaredError | None) -> list[str]:
    """A sentence, if the file's own loss is not the one that --loss asked for."""
    if request.convention in (None, own):
        return []
    assert request.convention is not None
    what = f"is {own.name}, which" if own else "is used, and"
    return [f"Its own loss {what} overrules --loss {request.convention.name}."]


def _formula(convention: SquaredError, arrangement: Arrangement | None = None) -> Callable:
    arranged = arrangement or Arrangement()

    def least_squares(w: Any, X: Any, y: Any, b: Any = 0) -> Any:
        w, X = w.reshape(-1), X.T if arranged.transposed else X
        if arranged.ones is Ones.ADDED_FIRST:
            w, b = w[1:], w[0]
        elif arranged.ones is Ones.ADDED_LAST:
            w, b = w[:-1], w[-1]
        r = X.reshape(len(X), -1) @ w + b - y.reshape(len(X))
        return np.mean(r**2) / 2 * convention.scale(len(X))

    return least_squares


def _dtype(example: Example) -> str:
    return np.asarray(example.values[example.floats()[0]]).dtype.name


def _function(
    attempt: Attempt, invocation: Invocation, wanted: list[Keys], is_loss: bool = True
) -> Function:
    arrangement, arrays = attempt.arrangement or Arrangement(), invocation.arrays
    caller, roles = invocation.caller, attempt.example.roles
    names = {role: name for name, role in roles.items()}
    by_w, by_X, by_y = (names[role] for role in CORE)

    def as_written(w: Any, X: Any, y: Any) -> Any:
        """With nothing of ours on the clock."""
        return caller.guarded({by_w: w, by_X: X, by_y: y})

    def rearranged(w: Any, X: Any, y: Any) -> Any:
        by_role = arrangement.arguments(w, X, y)
        if arrays.tracked and arrangement != Arrangement():  # only a leaf gets a .grad
            weights = by_role.keys() & {Role.WEIGHTS, Role.BIAS}
            by_role |= {role: by_role[role].detach().requires_grad_() for role in weights}
        result = caller.guarded({name: by_role[role] for name, role in roles.items() if role})
        try:
            parts = [0.0 if (x := part(result, keys)) is None else x for keys in wanted]
        except KeyError:
            raise CallFailed("it returned other things than for other inputs") from None
        flat = np.concatenate([to_numpy(each).ravel() for each in parts])
        if is_loss and len(flat) == 1:
            flat = flat.reshape(())
        elif len(flat) == len(w):
            flat = flat[arrangement.order(len(flat))]
        dtypes = {to_numpy(each).dtype for each in parts if is_array(each)}
        return flat.astype(np.result_type(*dtypes)) if dtypes else flat.tolist()

    is_plain = arrangement == Arrangement() and wanted == [()] and len(names) == len(CORE)
    call = as_written if is_plain else rearranged
    if arrays.library is Library.NUMPY:
        return Function(call)
    return Function(call, arrays.convert, lambda w: arrays.convert(w, varied=True))
