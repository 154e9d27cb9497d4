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

# The first that fits: the culprit, an operation on the error's way, and the cure.
_CURES = [
    ("cast", "", "Keep that value in the inputs' precision."),
    (
        "exp",
        "",
        "Keep its input from growing: subtract the largest first, as logsumexp does, or use "
        "logaddexp or expit. If `where` discards this value, clip the input too, since both "
        "branches are computed and 0 × ∞ is NaN.",
    ),
    (
        ".*",
        "sqrt|rsqrt|norm|linalg_vector_norm|std",
        "A root has no slope at 0. Square without taking the root, or add a small ε under it.",
    ),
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
    (
        "subtraction|addition",
        "",
        "Two nearly equal numbers cancel there. Rearrange the formula so that they cancel on "
        "paper, or subtract the mean from the data first.",
    ),
]


def explain(culprit: Culprit) -> list[str]:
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
    lines = [f"{what}{where} gives {real or f'{culprit.real:.{digits}g}'}, {exact}."]
    if place and place.code:
        lines.append(f"    {place.code}")
    for blamed, on_the_way, cure in _CURES:
        met = not on_the_way or any(re.fullmatch(on_the_way, each) for each in culprit.chain)
        is_about_zero = "sqrt" in on_the_way
        if met and re.fullmatch(blamed, kind) and (real or not is_about_zero):
            return [*lines, cure]
    return lines
