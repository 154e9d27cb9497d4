"""Least squares keeps its exact reference, its large probes and its own diagnoses."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from study.check.finding import Evidence, examine, length
from study.check.frameworks.method import About, CallFailed, Function, LocalMethod, to_numpy
from study.check.infer.binding import Bound, Keys
from study.check.infer.layouts import Layout, Ones
from study.check.infer.roles import CORE, Role
from study.check.infer.ways import Request, Way, ways
from study.check.least_squares import verdict as probing
from study.check.least_squares.bound import SHARP, gamma
from study.check.least_squares.diagnosis import low_precision
from study.check.least_squares.judge import Trial
from study.check.least_squares.loss import HALF_MEAN, LOSSES, SquaredError
from study.check.least_squares.probe import DTYPES
from study.check.least_squares.probes import probes_for, uncancelled
from study.check.subject import Subject
from study.check.trace.program import Library, Program
from study.check.trace.tape import TooLarge, Unreplayable
from study.check.trees import is_array, leaves, part
from study.check.verdict import Outcome, Verdict
from study.errors import BadInput
from study.results.agreement import Quantity
from study.text import tenths

FEW_ROWS = 100  # a probe with more is slow to replay, if the code is a loop


def loss_of(convention: SquaredError) -> Callable:
    def least_squares(w: Any, X: Any, y: Any, b: Any = 0) -> Any:
        r = X.reshape(len(X), -1) @ w.reshape(-1) + b - y.reshape(len(X))
        return np.mean(r**2) / 2 * convention.scale(len(X))

    return least_squares


def convention_of(request: Request, way: Way) -> SquaredError | None:
    """Only recognises the loss. Whether it is right is for the bound to say, afterwards."""
    example, layout = way.example, way.layout
    if layout is None or layout.classes or Role.PENALTY in example.roles.values():
        return None
    if way.loss is None:
        return request.convention or HALF_MEAN
    dtype = np.asarray(example.values[example.floats(None)[0]]).dtype
    if dtype.name not in DTYPES:
        return None
    sample = layout.fitted(uncancelled("", 7, 3))
    if request.table:  # the code may know its width
        sample = layout.fitted(uncancelled("", 7, request.table[0].shape[1]))
    w, function = list(sample.points.values())[-1], _function(way, way.loss, [way.value])
    try:
        data = function.data(tuple(a.astype(dtype) for a in sample.args))
        value = to_numpy(function.call(function.weights(w.astype(dtype)), *data))
    except CallFailed:
        return None
    return next(
        (c for c in LOSSES if np.allclose(value, loss_of(c)(w, *sample.args), 0.01, 0)), None
    )


def method_of(way: Way) -> LocalMethod:
    assert way.gradient is not None
    functions = {Quantity.GRADIENT: _function(way, way.gradient, _wanted(way))}
    if way.loss:
        functions[Quantity.LOSS] = _function(way, way.loss, [way.value])
    return LocalMethod(About("", tuple(functions), users=True), functions)


def for_the_study(request: Request) -> tuple[LocalMethod, SquaredError]:
    """For `compare`, which needs a least-squares gradient that takes a table of any shape."""
    for way in ways(request):
        layout, convention = way.layout or Layout(), convention_of(request, way)
        if way.gradient and convention and layout.ones is Ones.IN_TABLE and not layout.one_feature:
            method, notes = method_of(way), [_held_to(convention)]
            if request.convention not in (None, convention):
                notes.insert(0, f"Its own loss is {convention.name}, which overrules --loss.")
            return replace(method, about=replace(method.about, notes=tuple(notes))), convention
    raise BadInput(
        "The study takes a gradient(w, X, y) for a table of any shape, of the loss "
        f"{', or '.join(each.formula for each in LOSSES)}. For anything else, run gradstudy check."
    )


def _held_to(convention: SquaredError) -> str:
    return f"Held to the loss {convention.formula}, with r = Xw − y."


def _wanted(way: Way) -> list[Keys]:
    """The gradient by w, and then that by b."""
    if way.reading is None:
        return [()]
    roles = {k: way.example.roles[way.example.paths[k][0]] for k in way.reading.gradients}
    return [way.reading.gradients[k] for k in sorted(roles, key=lambda k: roles[k] is Role.BIAS)]


def _parts(way: Way, bound: Bound, wanted: list[Keys], w: Any, X: Any, y: Any) -> list:
    layout = way.layout or Layout()
    by_role = layout.arguments(w, X, y)
    if bound.arrays.tracked and layout != Layout():  # only a leaf gets a .grad
        weights = by_role.keys() & {Role.WEIGHTS, Role.BIAS}
        by_role |= {role: by_role[role].detach().requires_grad_() for role in weights}
    result = bound.caller({name: by_role[role] for name, role in way.example.roles.items() if role})
    try:
        return [part(result, keys) for keys in wanted]
    except KeyError:
        raise CallFailed("it returned other things than for other inputs") from None


def _function(way: Way, bound: Bound, wanted: list[Keys]) -> Function:
    """As a function of the study's own w, X and y."""
    layout, arrays = way.layout or Layout(), bound.arrays
    is_loss = way.loss is bound and wanted == [way.value]

    names = {role: name for name, role in way.example.roles.items()}
    by_w, by_X, by_y = (names[role] for role in CORE)
    plain = layout == Layout() and wanted == [()] and len(names) == len(CORE)

    def call(w: Any, X: Any, y: Any) -> Any:
        if plain:  # with nothing of ours on the clock
            return bound.caller({by_w: w, by_X: X, by_y: y})
        parts = _parts(way, bound, wanted, w, X, y)
        flat = np.concatenate([to_numpy(each).ravel() for each in parts])
        if is_loss or len(flat) == len(w):
            flat = flat.reshape(()) if is_loss and len(flat) == 1 else flat[layout.order(len(flat))]
        dtypes = {to_numpy(each).dtype for each in parts if is_array(each)}
        return flat.astype(np.result_type(*dtypes)) if dtypes else flat.tolist()

    if arrays.library is Library.NUMPY:
        return Function(call)
    return Function(call, arrays.convert, lambda w: arrays.convert(w, varied=True))


def check(request: Request, way: Way) -> Verdict | None:
    """None, if it is not least squares after all."""
    convention = convention_of(request, way) if way.gradient else None
    dtype = np.asarray(way.example.values[way.example.floats(None)[0]]).dtype.name
    if convention is None or way.layout is None or dtype not in DTYPES:
        return None
    method = method_of(way)
    probes = [way.layout.fitted(p) for p in probes_for(dtype, request.device, request.table)]
    found = probing.check(method, convention, probes, request.patience)
    if any(trial.fault and trial.quantity is Quantity.LOSS for trial in found.trials):
        return None
    width = way.layout.fitted(uncancelled("", 1, 3)).shape[1]
    gradients = [trial for trial in found.trials if trial.quantity is Quantity.GRADIENT]
    others = [trial for trial in gradients if trial.probe.shape[1] != width]
    if others and all(trial.fault for trial in others) and any(t.reply.error for t in others):
        return None  # it is written for just as many columns as our example has
    notes = [_held_to(convention)]
    if found.failure and _is_only_rounding(way, convention, found.trials):
        larger = probing.check(method, convention, found.skipped, request.patience)
        trials = found.trials + larger.trials
        if larger.failure is None or _is_only_rounding(way, convention, trials):
            larger = replace(larger, trials=[trial for trial in trials if not trial.fault])
            notes.insert(0, "Where it rounds more than the bound covers, a replay proves it right.")
        found = larger
    first, *lines = found.describe().split("\n")
    outcome, _, headline = first.partition(": ")
    verdict = Verdict(
        Outcome(outcome), headline, (*lines, *notes), outcome != "INCONCLUSIVE", dtype
    )
    if found.diagnosis:
        return replace(verdict, mistake=found.diagnosis.name)
    if not found.passed:
        return verdict
    sharp = [t for t in found.trials if t.quantity is Quantity.GRADIENT and t.resolution <= SHARP]
    errors = [length(t.received - t.expected) / length(t.expected) for t in sharp]
    digits = tenths(-np.log10(max(np.median(errors), gamma(1, dtype))))
    headline = f"{headline} The {dtype} result typically has {digits:g} correct digits."
    return replace(verdict, headline=headline, digits=digits)


def _is_only_rounding(way: Way, convention: SquaredError, trials: list[Trial]) -> bool:
    """Right code may round in a way that the bound doesn't cover, as a running mean does."""
    gradients = [trial for trial in trials if trial.quantity is Quantity.GRADIENT]
    failed = [trial for trial in gradients if trial.fault]
    if not all("rounding can explain" in trial.fault for trial in failed):
        return False
    with np.errstate(all="ignore"):
        if failed and low_precision(gradients):
            return False

    def as_if_every_row_rounds(trial: Trial) -> np.bool:
        return trial.within(
            trial.expected, gamma(4 * trial.n, trial.probe.dtype) * trial.magnitude.size
        ).all()

    doubtful = [t for t in failed if t.n <= FEW_ROWS or not as_if_every_row_rounds(t)]
    if any(trial.n > probing.LARGE for trial in doubtful):
        return False
    small = [t for t in gradients if 2 < t.n <= FEW_ROWS and t.resolution <= SHARP][:2]
    replayed = small + doubtful
    return bool(replayed) and all(_replays_right(way, convention, trial) for trial in replayed)


def _replays_right(way: Way, convention: SquaredError, trial: Trial) -> bool:
    bound, layout = way.gradient, way.layout
    assert bound is not None and layout is not None

    def call(values: list) -> list:
        entries = [leaf for _, leaf in leaves(_parts(way, bound, _wanted(way), *values))]
        if layout.order(len(trial.w))[0] == 0:
            return entries
        first, *rest = [entry.reshape(-1) if is_array(entry) else entry for entry in entries]
        return [*rest, first] if rest else [first[1:], first[:1]]

    gradient = Program(call, (0,), bound.arrays, bound.library, (bound.caller.function,))
    loss = Program.of(loss_of(convention), Library.NUMPY)
    subject = Subject(["w", "X", "y"], [trial.w, *trial.probe.args], loss, gradient)
    try:
        finding = examine(subject, subject.start())
    except (Unreplayable, TooLarge):
        return False
    if finding is None or finding.evidence is not Evidence.PROOF:
        return False
    return bool(np.isfinite(finding.error).all() and not finding.wrong.any())
