"""What an operation did to the digits, and the usual cure."""

import math
import re

from study.check.exact.audit import Culprit

_KINDS = {
    "subtraction": "r?sub(tract)?",
    "addition": "add|add_any|sum|reduce_sum",
    "division": "div|divide|true_divide",
    "multiplication": "mul|multiply",
    "cast": "astype|_to_copy|copy_|convert_element_type",
}

# Against 1, the first that fits: the culprit, an operation on the error's way, and the cure.
_FOR_ONE_LESS = [
    ("subtraction|addition|tanh_backward", "tanh", "Write 1 − tanh(x)² as 1 / cosh(x)²."),
    (
        "subtraction|addition|sigmoid_backward|binary_cross_entropy.*",
        "expit|logistic|sigmoid",
        "Write 1 − σ(x) as σ(−x), and log σ(x) as −logaddexp(0, −x).",
    ),
    ("subtraction|addition", "erf", "Write 1 + erf(x) as erfc(−x)."),
    (
        "subtraction|addition",
        "exp",
        "Write exp(x) − 1 as expm1(x), and 1 − p as the sum of the other probabilities.",
    ),
]


def explain(culprit: Culprit) -> list[str]:
    """Lines that give the operation, its code and, if one applies, the cure."""
    name, place = culprit.operation
    kind = next((kind for kind, names in _KINDS.items() if re.fullmatch(names, name)), name)
    what = f"The {kind}" if kind in _KINDS else f"The `{name}`"
    digits = next(
        (k for k in range(3, 17) if f"{culprit.real:.{k}g}" != f"{culprit.exact:.{k}g}"), 17
    )
    exact = f"where the exact value is {culprit.exact:.{digits}g}"
    if not math.isfinite(culprit.exact):
        exact = (
            "as floats can't hold the result" if culprit.real > 0 else "as it has no value there"
        )
    real = {"nan": "NaN", "inf": "infinity", "-inf": "−infinity"}.get(str(culprit.real))
    where = f" on {place}" if place else ""
    if place and culprit.is_step_back:
        what, where = "Autodiff's step back", f" through {place}"
    lines = [f"{what}{where} gives {real or f'{culprit.real:.{digits}g}'}, {exact}."]
    if place and place.code:
        lines.append(f"    {place.code}")
    return [*lines, cure] if (cure := _cure(culprit, kind)) else lines


def _cure(culprit: Culprit, kind: str) -> str:
    def met(names: str) -> bool:
        return any(re.fullmatch(names, each) for each in culprit.chain)

    if culprit.edge:
        name, edge = culprit.edge
        return f"`{name}` has an infinite slope at {edge:g}. Keep its argument off that edge."
    if kind == "cast":
        return "Keep that value in the inputs' precision."
    if kind == "exp":
        return (
            "Keep its input from growing: subtract the largest first, as logsumexp does, or use "
            "logaddexp or expit. If `where` discards this value, clip the input too, since both "
            "branches are computed and 0 × ∞ is NaN."
        )
    if not math.isfinite(culprit.real) and met("sqrt|rsqrt|norm|linalg_vector_norm|std"):
        return (
            "A root has no slope at 0. Square without taking the root, or add a small ε under it."
        )
    for blamed, on_the_way, cure in _FOR_ONE_LESS if culprit.is_near_one else ():
        if re.fullmatch(blamed, kind) and met(on_the_way):
            return cure
    if kind not in ("subtraction", "addition"):
        return ""
    if culprit.is_step_back:
        return (
            "The slopes along two paths nearly cancel there, as those through a numerator and its "
            "denominator do if the quotient hardly changes."
        )
    return (
        "Two nearly equal numbers cancel there. Rearrange the formula so that they cancel on "
        "paper, or subtract the mean from the data first."
    )
