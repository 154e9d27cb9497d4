"""Every mistake that the checker has a name for, with what it tells the user."""

from dataclasses import dataclass
from enum import Enum

from study.check.running.source_lines import Place


class Mistake(Enum):
    """Each has its name, and a template for what to tell the user."""

    # Scale
    SIGN = "sign flipped", "It is minus the right value. Carry the sign of each subtraction."
    TWO = "a factor of 2", "It is {times} the right value. Is there a ½ on one side only?"
    SUM_FOR_MEAN = "sum for mean", "It is {n} times the right value: a 1/{n} is missing."
    MEAN_FOR_SUM = "mean for sum", "It is the right value over {n}: one 1/{n} too many."
    ONE_FEWER = "n − 1 for n", "It divides by {n} − 1, and the function by {n}."
    FACTOR = "a constant factor", "It is the right value × {factor}."

    # Terms
    MISSING = "a missing gradient", "It is 0 where the true gradient is not."
    ENTRY_MISSING = "one entry missing", "{entry} is {how}; the rest are right."
    ENTRY_WRONG = "one entry wrong", "{entry} is wrong; the rest are right.{hint}"
    PENALTY = (
        "an extra term proportional to w",
        "Each wrong entry is off by {strength} times its own weight. Compare the penalty in the "
        "two: its sign, its factor, and whether it spares the intercept.",
    )
    TRANSPOSED = "transposed", "It is the transpose of the right matrix."
    CONJUGATE = (
        "a missing conjugate",
        "{sign} In PyTorch and NumPy a gradient is ∂/∂re + i·∂/∂im, and "
        "a backward rule multiplies by the conjugate of the slope. In JAX neither has one.",
    )
    BRANCH = (
        "one branch wrong",
        "It is right until {operation} goes the other way. Derive each case by itself.",
    )
    SMALL_CONSTANT = (
        "a small constant left out",
        "The code adds {value}{where}. Without that constant the two agree, so one of them "
        "leaves it out.",
    )
    SHORT_CONSTANT = (
        "a constant cut short",
        "The code has {value}{where}. With {fitted} in its place the two agree. Write the constant "
        "out in full, or as the expression that it stands for.",
    )
    SLOPE_AT_KINK = (
        "a slope that no side has",
        "At a kink any slope between those of the two sides will do. By {entry} those are {low} "
        "and {high}, and it gives {received}.",
    )
    CORNERS = (
        "corners that cancel",
        "The function is smooth here, but its parts are not: {operation} is at a corner, and the "
        "slopes chosen at the corners don't add up. Use a form without corners, such as "
        "logaddexp, or the library's own loss.",
    )
    STOPPED = (
        "a stopped gradient",
        "Autodiff treats a value on {lines} as a constant, but the function depends on it. If you "
        "mean that, check the function without the stop.",
    )
    BROADCASTING = (
        "broadcasting to n × n",
        "One of Xw and y has shape (n, 1) and the other (n,), so their difference is n × n. "
        "Flatten both.",
    )
    STEP = (
        "a step of the chain rule",
        "{right}The step back through {lines}{indexing} is wrong or missing.",
    )
    LAST_ROWS = "the last rows left out", "Look at a loop's end, or a last partial block."

    # Precision
    FLOAT32 = (
        "float32 inside",
        "{sign} Look for a cast or a default dtype. In JAX, turn on float64 with "
        'jax.config.update("jax_enable_x64", True); in PyTorch, avoid torch.Tensor() and .float().',
    )
    LOW_PRECISION = (
        "half precision inside",
        "{sign} The function itself keeps more digits. If that is meant, give rtol.",
    )
    TF32 = (
        "reduced-precision products (TF32)",
        "The errors are those of factors cut to 11 bits, as a GPU may do in a large float32 "
        'product. In JAX use jax.config.update("jax_default_matmul_precision", "highest"); in '
        'PyTorch, torch.set_float32_matmul_precision("highest").',
    )
    NAN_AT_ZERO = (
        "NaN at a zero residual",
        "A norm or a square root has no derivative at 0. Write sum(r**2), not norm(r)**2.",
    )

    # Behaviour
    INPUTS_CHANGED = (
        "inputs changed",
        "The call wrote to {name}. Look for an operation in place, such as -= or *=.",
    )
    ACCUMULATES = (
        "state kept between calls",
        "The same arguments gave another answer the second time. Start sums from zero on each "
        "call; in PyTorch .grad accumulates, so use torch.autograd.grad.",
    )
    STALE = (
        "state kept between calls",
        "It gave the answer to another call's arguments. Look for a cache.",
    )
    UNREPEATABLE = "not repeatable", "Two calls differ by rounding: sum in a fixed order."
    RAISES = "an error on some inputs", "Where it gives an answer, that is right."
    SHAPE = "wrong shape", "{advice}"
    DTYPE = "wrong dtype", "The values are right. Make new arrays with dtype=X.dtype."

    # What is expected of a hand-written rule
    INCOMING_IGNORED = (
        "the incoming gradient is ignored",
        "Twice the incoming gradient must give twice the result, and here it doesn't. "
        "A backward rule multiplies by the gradient that it is handed.",
    )
    INCOMING_MIXED = (
        "the incoming gradient's entries are mixed up",
        "It is right if all entries of the incoming gradient are equal, as they are behind a sum. "
        "Each result needs its own entry.{read}",
    )
    INCOMING_CLIPPED = (
        "the incoming gradient is clipped",
        "An incoming gradient {factor} times as large must give a result {factor} times as large, "
        "and here it doesn't. So the rule is wrong once the loss is scaled.",
    )
    INCOMING_SIGN = (
        "the incoming gradient's sign is lost",
        "Minus the incoming gradient must give minus the result, and here it doesn't. Look for "
        "abs, relu or a clip on the gradient that a backward rule is handed.",
    )
    ZERO_INCOMING = (
        "a zero incoming gradient",
        "An incoming gradient of zero must give zero, and here it gives {result}. That happens "
        "whenever the result is masked out or not used.",
    )
    MISSING_INCOMING = (
        "a missing incoming gradient",
        "When one result is not used, the backward rule gets None for it, and then it fails "
        "({failure}). Treat None as zero.",
    )
    WRITES_TO_INCOMING = (
        "the incoming gradient is changed",
        "{rule} writes to the gradient that it is handed, which other rules may share. "
        "Write g * 2, not g.mul_(2) or g *= 2.",
    )
    SECOND_CALL = (
        "state kept between calls",
        "A second backward pass over the same forward pass {what}. A backward rule must not "
        "change what the forward pass saved.",
    )
    NOT_LINEAR = (
        "not linear in the tangent",
        "Twice the tangent must give twice the result, and minus the tangent minus the result. "
        "A forward rule multiplies by the tangent that it is handed.",
    )
    FORWARD_VALUE = (
        "the rule's own value is wrong",
        "While it is being differentiated, the function returns another value, off by {share} of "
        "its size. The first result of a rule's forward pass must be the function's own.",
    )

    UNKNOWN = "no known pattern", "None of the usual mistakes accounts for every point."

    def __init__(self, label: str, advice: str) -> None:
        self.label, self.advice = label, advice

    def told(self, at: Place | None = None, **details: object) -> "Diagnosis":
        return Diagnosis(self, self.advice.format(**details), at)


@dataclass(frozen=True)
class Diagnosis:
    """A mistake, with its advice filled in and any line that is to blame."""

    mistake: Mistake
    advice: str
    place: Place | None = None
