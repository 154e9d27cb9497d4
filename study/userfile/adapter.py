"""A user's functions, written as people write them, as a `Method`."""

import inspect
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from study import frameworks
from study.checker.probe import Probe
from study.errors import BadInput
from study.frameworks.method import About, CallFailed, Function, LocalMethod, to_numpy
from study.models.least_squares.loss import HALF_MEAN, LOSSES, SquaredError
from study.results import Quantity

USUAL_NAMES = {
    "w": "w weight weights theta thetas θ beta betas β param params parameters "
    "coef coefs coeff coeffs coefficients",
    "X": "x xs a features inputs data design matrix phi tx",
    "y": "y ys t b target targets label labels outputs response",
}
ROLES = {name: role for role, names in USUAL_NAMES.items() for name in names.split()}
TORCH_WORDS = {"torch", "backward", "requires_grad_", "detach"}


def adapt(
    name: str,
    gradient: Callable,
    loss: Callable | None,
    convention: SquaredError | None,
    probe: Probe,
    device: str = "cpu",
    guard: Callable | None = None,
) -> tuple[LocalMethod, SquaredError]:
    """Finds out on `probe` how to call the functions. `guard()` decorates each of them."""
    X, y = probe.args
    w = max(probe.points.values(), key=lambda w: (w.any(), np.abs(X @ w - y).max()))
    sample = w, X, y  # at a perfect fit, every loss would look alike
    functions = {Quantity.GRADIENT: _working_function(gradient, sample, device, guard)}
    notes = []
    if loss is not None and len(_required_parameters(loss)) != 3:
        notes.append("Its loss is not a function of w, X and y, so it was not used.")
    elif loss is not None:
        functions[Quantity.LOSS] = _working_function(loss, sample, device, guard)
        own = _convention_of(functions[Quantity.LOSS], sample)
        if own is None:  # that comes first: the gradient may well be right for it
            functions = dict(reversed(functions.items()))
            notes.append(f"Its own loss is none of {', '.join(each.formula for each in LOSSES)}.")
        elif convention and own != convention:
            notes.append(f"Its own loss is {own.name}, which overrules --loss {convention.name}.")
        convention = own or convention
    convention = convention or HALF_MEAN
    notes.append(f"Held to the loss {convention.formula}, with r = Xw − y.")
    about = About(name, tuple(functions), users=True, notes=tuple(notes))
    return LocalMethod(about, functions), convention


def _convention_of(loss: Function, sample: tuple) -> SquaredError | None:
    """Only recognises the loss. Whether it is right is for the bound to say, afterwards."""
    value, probe = _call_on(loss, sample), Probe("", sample[1:], {"": sample[0]})
    for convention in LOSSES:
        exact = float(convention.truths(probe)[0][Quantity.LOSS].exact)
        if value.size == 1 and np.isclose(value.item(), exact, rtol=0.01, atol=0):
            return convention
    return None


def _call_on(function: Function, sample: tuple) -> np.ndarray:
    return to_numpy(function.call(function.weights(sample[0]), *function.data(sample[1:])))


def _working_function(
    function: Callable, sample: tuple, device: str, guard: Callable | None
) -> Function:
    """Offers each kind of array in turn. If none works, reports the attempt that got furthest."""
    call, failures = _in_our_order(function, guard), []
    for candidate in _kinds_of_array(Function(call), function, device):
        try:
            _call_on(candidate, sample)
        except CallFailed as failure:
            failures.append(failure)
        else:
            return candidate
    furthest = max(failures, key=lambda failure: failure.reached)
    shapes = ", ".join(f"{role} {a.shape}" for role, a in zip("wXy", sample, strict=True))
    message = f"{_name(function)} failed on the shapes {shapes}: {furthest}"
    raise BadInput(message) from furthest.__cause__


def _kinds_of_array(plain: Function, function: Callable, device: str) -> list[Function]:
    """Only the frameworks that the user's code has imported, the likeliest first."""
    tensors, jax_arrays = [], []
    if "torch" in sys.modules:
        tensor = frameworks.torch().arrays_on(device)
        tracked = replace(plain, array=tensor, parameter=lambda w: tensor(w).requires_grad_())
        tensors = [replace(plain, array=tensor), tracked]
    if "jax" in sys.modules:
        jax_arrays = [replace(plain, array=frameworks.jax().arrays_on(device))]
    code = _code(function)
    uses_torch = code and TORCH_WORDS & set(code.co_names)
    if device == "cpu":
        return [*tensors, plain, *jax_arrays] if uses_torch else [plain, *tensors, *jax_arrays]
    if not tensors + jax_arrays:  # NumPy arrays would quietly take the check to the CPU
        raise BadInput(f"{_name(function)} uses neither JAX nor PyTorch, so it can't run on a GPU.")
    return tensors if uses_torch and tensors else [*jax_arrays, *tensors]


def _in_our_order(function: Callable, guard: Callable | None) -> Callable:
    parameters = _required_parameters(function)
    order = ["wXy".index(role) for role in _roles([p.name for p in parameters], _name(function))]
    code = _code(function)
    slots = list(zip(parameters, order, strict=True))
    by_name = {p.name: k for p, k in slots if p.kind is p.KEYWORD_ONLY}
    positional = itemgetter(*order)

    def call(*wXy: Any) -> Any:
        try:
            if by_name:
                keywords = {name: wXy[k] for name, k in by_name.items()}
                return function(*positional(wXy)[: -len(by_name)], **keywords)
            return function(*positional(wXy))
        except (Exception, SystemExit) as error:
            raise failure_in(code.co_filename if code else "", error) from error

    return guard()(call) if guard else call


def failure_in(file: str, error: BaseException) -> CallFailed:
    """`error` in one line, pointing at the innermost place in `file` that it passed through."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename == file]
    line, text = (frames[-1].lineno, frames[-1].line) if frames else (0, "")
    message = str(error).strip().partition("\n")[0]
    what = f"{type(error).__name__}: {message[:300]}"
    if isinstance(error, SyntaxError) and error.filename == file:
        line, text, what = error.lineno, error.text, f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, SystemExit):
        what = f"it called exit({error.code!r})"
    place = f"{Path(file).name}, line {line}: " if line else ""
    quoted = f", in `{text.strip()}`" if text else ""
    return CallFailed(place + what.rstrip(": ") + quoted, (frames[0].lineno or 0) if frames else 0)


def _required_parameters(function: Callable) -> list[inspect.Parameter]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # compiled code may have no signature
        parameters = []
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if not named:
        return [inspect.Parameter(role, inspect.Parameter.POSITIONAL_ONLY) for role in "wXy"]
    required = [p for p in named if p.default is p.empty]
    return required if len(required) >= 3 else named[:3]


def _roles(names: list[str], function: str) -> list[str]:
    """Which of w, X and y each parameter is: by its name, and failing that by elimination."""
    stems = [name.lower().strip("_").split("_")[0].rstrip("0123456789") for name in names]
    if sorted(stems) in (["a", "b", "x"], ["a", "x", "y"]):  # Ax = b
        return [{"a": "X", "x": "w"}.get(stem, "y") for stem in stems]
    roles = [ROLES.get(stem, "") for stem in stems]
    # `a` and `b` mean X and y only where nothing has a better claim
    roles = [
        "" if stem in "ab" and roles.count(role) > 1 else role
        for stem, role in zip(stems, roles, strict=True)
    ]
    unclaimed = [role for role in "wXy" if role not in roles]
    if len(names) == 3 and len(unclaimed) == roles.count(""):
        return [role or unclaimed.pop(0) for role in roles]
    raise BadInput(
        f"{function}({', '.join(names)}) should take three arguments: the weights, the table and "
        "the target. Name them w, X and y, in any order, and give any others a default."
    )


def _code(function: Callable) -> CodeType | None:
    return getattr(inspect.unwrap(function), "__code__", None)


def _name(function: Callable) -> str:
    return getattr(function, "__name__", "the function")
