"""Which function in a file is the gradient, and which the loss. Where it is not plain, we ask."""

import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from study.check.infer.roles import parameters
from study.errors import BadInput

JACOBIAN = re.compile("jacobian|(^|_)jac($|_)", re.IGNORECASE)
GRADIENT = re.compile(f"grad|deriv|backprop|{JACOBIAN.pattern}|^d_?(loss|cost)|_prime$", re.I)
LOSS = re.compile("loss|cost|objective", re.IGNORECASE)
SHORT_LOSS = re.compile(r"(.*_)?(mse|sse|nll|bce|cross_?entropy|squared_error)|[jl]", re.IGNORECASE)
NEITHER = re.compile(
    "descent|ascent|check|test|plot|numeric|finite|history|step|update", re.IGNORECASE
)

FUNCTIONS = """\
example = dict(w=…, X=…, y=…)  # small inputs, by argument name

def loss(w, X, y):
    return …  # one number

def gradient(w, X, y):
    return …  # in the shape of w; leave it out to check JAX's or PyTorch's autodiff"""

METHODS = """\
def loss(w, X, y):
    model = {owner}()
    model.w = w  # wherever it keeps its weights
    return model.loss(X, y)

def gradient(w, X, y):
    …  # likewise; for a PyTorch module, call study.assert_autodiff(model, X) instead"""


def functions_in(
    module: ModuleType, file: str, gradient: str | None, loss: str | None
) -> tuple[Callable | None, Callable | None]:
    """The gradient and the loss, of which one may be missing. The names are the user's choice."""
    own = [name for name, value in vars(module).items() if _is_own(value, module)]
    for name in filter(None, (gradient, loss)):
        if not _is_function(getattr(module, name, None)):
            choice = f" Choose one of {', '.join(own)}." if own else ""
            raise BadInput(f"{file} defines no top-level function `{name}`.{choice}")
    if gradient and LOSS.search(gradient) and not GRADIENT.search(gradient) and not loss:
        gradient, loss = None, gradient  # FILE.py:my_loss

    def only(usual: str, likely: list[str], how: str) -> str | None:
        if _is_function(getattr(module, usual, None)) and usual not in (gradient, loss):
            return usual
        likely = [name for name in likely if name not in (gradient, loss)]
        if len(likely) > 1:
            raise BadInput(
                f"{file} has several functions that may be the {usual}: {', '.join(likely)}. "
                f"Choose one with {how}."
            )
        return likely[0] if likely else None

    names = [name for name in own if not NEITHER.search(name)]
    plain = [name for name in names if not GRADIENT.search(name)]
    losses = list(filter(LOSS.search, plain)) or filter(SHORT_LOSS.fullmatch, plain)
    loss = loss or only("loss", list(losses), "--loss NAME")
    several = [name for name in own if len(parameters(getattr(module, name))) > 1]
    if loss is None or loss in several:  # then sigmoid_grad(z) is only a helper
        names = [name for name in names if name in several]
    grads = [name for name in names if "grad" in name.lower()] or filter(GRADIENT.search, names)
    gradient = gradient or only("gradient", list(grads), f"{file}:NAME")
    if gradient and not loss and JACOBIAN.search(gradient):  # of a function by any other name
        alike = lookalikes(module, getattr(module, gradient))
        loss = only("loss", [name for name in alike if name in plain], "--loss NAME")
    if not (gradient or loss):
        raise _nothing_to_check(module, file, own)
    return getattr(module, gradient or "", None), getattr(module, loss or "", None)


def lookalikes(module: ModuleType, function: Callable) -> list[str]:
    """Other functions with the same arguments: one may be a loss or a gradient by another name."""
    names = {p.name for p in parameters(function)}
    return [
        name
        for name, value in vars(module).items()
        if _is_own(value, module)
        and value is not function
        and {p.name for p in parameters(value)} == names
    ]


def _is_function(value: object) -> bool:
    return callable(value) and not isinstance(value, type)


def _is_own(value: object, module: ModuleType) -> bool:
    """From the file or from one beside it, and not from a library."""
    if not _is_function(value):
        return False
    home = sys.modules.get(getattr(getattr(value, "func", value), "__module__", None) or "")
    file = getattr(home, "__file__", None)
    return file is not None and Path(file).parent == Path(module.__file__ or "").parent


def _nothing_to_check(module: ModuleType, file: str, functions: list[str]) -> BadInput:
    for value in vars(module).values():
        if inspect.isclass(value) and value.__module__ == module.__name__:
            return BadInput(
                f"{file} has its code in the class {value.__name__}, and a method's state is no "
                "argument that we could vary. Add two functions:",
                METHODS.format(owner=value.__name__),
            )
    choice = f"Choose one of {', '.join(functions)} with {file}:NAME, or" if functions else "So"
    return BadInput(
        f"{file} has no function named as a gradient or a loss. {choice} take one step out of the "
        "training loop:",
        FUNCTIONS,
    )
