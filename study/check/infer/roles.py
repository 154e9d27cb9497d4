"""What a function's parameters stand for, going by their usual names."""

import inspect
from collections.abc import Callable
from enum import Enum
from functools import partial
from inspect import Parameter
from typing import Any


class Role(Enum):
    """What an argument is for. Each value lists its usual names."""

    WEIGHTS = (
        "w weight weights theta thetas θ beta betas β param params parameters "
        "coef coefs coeff coeffs coefficients slope"
    )
    BIAS = "b bias intercept offset"
    TABLE = "x xs features inputs data design matrix phi tx"
    TARGET = "y ys t target targets label labels outputs response actual true truth dout upstream"
    PENALTY = (
        "lam lamb lambd lambda lamda lmbda lmbd λ alpha reg regularization regularisation "
        "strength decay wd l penalty ridge"
    )
    ROWS = "m samples"
    PREDICTION = "pred preds predt predicted prediction predictions hat yhat logits scores probs"


CORE = (Role.WEIGHTS, Role.TABLE, Role.TARGET)


def signed(function: Callable) -> Callable:
    """What has the names of its arguments: for a PyTorch module or rule, that is its `forward`."""
    owner: Any = getattr(function, "__self__", None)
    if getattr(function, "__name__", "") == "apply" and hasattr(owner, "setup_context"):
        from study.check.frameworks.in_torch.custom_rules import takes_context

        return partial(owner.forward, None) if takes_context(owner) else owner.forward
    inner = getattr(function, "_orig_mod", function)  # of a compiled module
    return getattr(inner, "forward", function)


def parameters(function: Callable, usual: bool = True) -> list[Parameter]:
    """One that names none is taken to have the `usual` three."""
    try:
        found = list(inspect.signature(function).parameters.values())
    except (ValueError, TypeError):  # compiled code may have no signature
        found = []
    named = [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return named or [Parameter(name, Parameter.POSITIONAL_ONLY) for name in "wXy" if usual]


def role_of(name: str) -> Role | None:
    """The last word counts only where it says more than the first: y_pred, weight_decay."""
    words = [word.rstrip("0123456789") for word in name.lower().strip("_").split("_")]
    first, last = (
        next((r for r in Role if word in r.value.split()), None) for word in (words[0], words[-1])
    )
    return last if last in (Role.PENALTY, Role.PREDICTION, Role.ROWS) else first


def roles(function: Callable) -> dict[str, Role | None]:
    """By name, and failing that by elimination."""
    every = parameters(function)
    required = [p.name for p in every if p.default is p.empty]
    needed = required if len(required) >= 3 else [p.name for p in every[:3]]
    found = {p.name: role_of(p.name) for p in every}
    if sorted(needed) in (["A", "b", "x"], ["A", "x", "y"], ["a", "b", "x"]):  # Ax = b
        return found | {
            n: {"a": Role.TABLE, "x": Role.WEIGHTS}.get(n.lower(), Role.TARGET) for n in needed
        }

    def having(role: Role | None) -> list[str]:
        return [name for name in needed if found[name] is role]

    if len(weights := having(Role.WEIGHTS)) == 2 and min(weights).endswith("0"):  # θ0 + θ1·x
        found[min(weights)] = Role.BIAS
    if not having(Role.WEIGHTS) and "m" in needed:  # mx + c
        found |= {"m": Role.WEIGHTS} | dict.fromkeys({"c"} & set(needed), Role.BIAS)
    if len(needed) == 3 and not having(Role.PREDICTION):  # three arguments can only be w, X and y
        found |= {name: None for name in needed if found[name] not in CORE}
    unclaimed = [role for role in CORE if not having(role)]
    if len(unclaimed) == len(having(None)):
        if "b" in having(None) and Role.TARGET in unclaimed:
            found["b"] = unclaimed.pop()
        found |= dict(zip(having(None), unclaimed, strict=True))
    for p in every:
        if found[p.name] is None and type(p.default) is float and p.default == 0:
            found[p.name] = Role.PENALTY  # a term that is off unless asked for
    return found
