# ruff: noqa: E501
"""Calls that a porter would take for the same, each with nothing but its defaults."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from study.check.ports.known import GELU, VARIANCE
from study.experiments.disagreements.cases import CASES, TANH_GELU
from study.experiments.disagreements.kinks import JAX_HINGE, TORCH_HINGE


@dataclass(frozen=True)
class Namesake:
    name: str
    at: Sequence[Sequence[float]]  # the rows of the example that is shown
    jax: str
    torch: str
    jax_as_torch: str
    torch_as_jax: str
    meanings: dict[str, str]  # in words, and as a definition
    labels: Sequence[float] = ()  # for y. Whole numbers are classes, with one for each row.
    ignored: int | None = None  # the class that masks an example
    caution: str = ""  # differences that the example doesn't show


def _loss(
    name: str, at: Sequence[Sequence[float]], jax_each: str = "", torch_each: str = ""
) -> Namesake:
    """A case whose PyTorch call averages, unless it is told not to."""
    (case,) = (case for case in CASES if case.name == name)
    meanings = {
        "returns each example's loss": case.definition,
        "averages over the examples": f"({case.definition}).mean()",
    }
    averaging = case.torch.replace(", reduction='none'", "")
    labels = [y for y in case.labels if not isinstance(y, tuple)]
    return Namesake(
        name,
        at,
        case.jax,
        averaging,
        f"{jax_each or case.jax}.mean()",
        torch_each or case.torch,
        meanings,
        labels,
    )


JAX_CROSS_ENTROPY = """kept = y != -100
scores, labels = jnp.moveaxis(x, 1, -1), jnp.where(kept, y, 0)
optax.softmax_cross_entropy_with_integer_labels(scores, labels).mean(where=kept)"""
CLASSES = "PyTorch also takes the classes along axis 1, and Optax along the last. And PyTorch leaves out examples whose label is its ignore_index, -100, which Optax takes for a class: the result is NaN or, with 100 classes or more, another loss."
TORCH_MEDIAN = """ordered = {}.sort(stable=True).values
n = ordered.shape[-1]
(ordered[..., (n - 1) // 2] + ordered[..., n // 2]) / 2"""
MEDIANS = {"averages the middle two": "x.mean()", "takes the lower of the middle two": "x.min()"}

# fmt: off
NAMESAKES = (
    Namesake("gelu", [[-2.5]], "jax.nn.gelu(x)", "F.gelu(x)", GELU.of_torch.jax, GELU.of_jax.torch, {"is exact": "x * ndtr(x)", "approximates with tanh": TANH_GELU}),
    Namesake("std", [[1, 2, 4]], "jnp.std(x)", "torch.std(x)", "optax.safe_norm(x - x.mean(), 0.0) / (x.size - 1) ** 0.5", "torch.std(x, correction=0)", {"divides by n": "x.std()", "divides by n − 1": "x.std(ddof=1)"}),
    Namesake("var", [[1, 2, 4]], "jnp.var(x, -1)", "torch.var(x, -1)", VARIANCE.of_torch.jax, VARIANCE.of_jax.torch, {"divides by n": "x.var()", "divides by n − 1": "x.var(ddof=1)"}),
    Namesake("median", [[1, 2]], "jnp.median(x)", "torch.median(x)", "jnp.mean(x, where=x == jnp.quantile(x, 0.5, method='lower'))", TORCH_MEDIAN.format("x.flatten()"), MEDIANS),
    Namesake("median along an axis", [[1, 2]], "jnp.median(x, -1)", "torch.median(x, -1).values", "jnp.quantile(x, 0.5, -1, method='lower')", TORCH_MEDIAN.format("x"), MEDIANS),
    Namesake("max", [[1, 1, 0]], "jnp.max(x)", "torch.max(x)", "jnp.max(x)", "torch.max(x)", {"shares the slope among ties": "x[:, :2].mean()", "picks the first of a tie": "x[:, 0]"}),
    _loss("binary cross-entropy", [[0.5, 2]]),
    replace(_loss("cross-entropy", [[1, 0], [0, 2]]), jax_as_torch=JAX_CROSS_ENTROPY, torch_as_jax="F.cross_entropy(x.movedim(-1, 1), y, reduction='none')", ignored=-100, caution=CLASSES),
    _loss("squared error", [[0.5, 2]]),
    _loss("Huber loss", [[0.5, 2]]),
    _loss("hinge loss", [[0.5, -2]], JAX_HINGE, TORCH_HINGE),
    Namesake("l2_loss", [[0.5, 2, 3]], "optax.l2_loss(x, y)", "F.mse_loss(x, y)", "optax.squared_error(x, y).mean()", "F.mse_loss(x, y, reduction='none') / 2", {"returns half of each squared error": "(x - y) ** 2 / 2", "averages the squared errors": "((x - y) ** 2).mean()"}, (1.0, -3.0)),
    Namesake("KL divergence", [[-1, -2]], "optax.kl_divergence(x, y)", "F.kl_div(x, y)", "optax.kl_divergence(x, y).sum() / x.size", "F.kl_div(x, y, reduction='none').sum(-1)", {"sums over the classes of each example": "-(x * y).sum()", "averages over all examples and classes": "-(x * y).mean()"}, (0.5, 0.0, 0.25, 1.0)),
)
# fmt: on
