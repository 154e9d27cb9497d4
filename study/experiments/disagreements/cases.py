# ruff: noqa: E501
"""The operations that both frameworks have, one to a line, the most widely used first.

Each is source text, so that the code which the guide shows is the code that ran. The slope is by
`x`. `y` is the other argument, such as a label, and `a` and `b` are the two columns of `x`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

Point = float | tuple[float, ...]  # one entry of an argument, or one row of it


@dataclass(frozen=True)
class Case:
    name: str
    definition: str  # in NumPy's and SciPy's names. It is replayed exactly, so it may be naive.
    jax: str
    torch: str
    special: Sequence[Point] = ()  # kinks, ties, zeros and the seams of an implementation
    domain: tuple[float, float] = (-inf, inf)  # of the tails
    beside: tuple[float, ...] = ()  # for a function of rows: what follows the entry that is swept
    labels: Sequence[Point] = (0.0,)  # the values of y. The tails are those of the first.
    edges: Sequence[Point] = ()  # where there is no true slope, so the two are only compared
    returns_rows: bool = False  # then the slope is that of entry y of each row
    y_like_x: bool = False  # then an offset or a mask is put on both

    @property
    def has_labels(self) -> bool:
        return len(self.labels) > 1

    def call(self, framework: str) -> str:
        return self.jax if framework == "JAX" else self.torch


POSITIVE, UNIT, WITHIN_ONE = (0, inf), (0, 1), (-1, 1)
CLASSES, MASKED = (0, 1, 2), [(1, 0, -inf), (1, -inf, -inf)]
OF_LABEL = "x[arange(len(x)), y]"
TANH_GELU = "x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2"

# fmt: off
CASES = (
    Case("binary cross-entropy", "y * log1p(exp(-x)) + (1 - y) * log1p(exp(x))", "optax.sigmoid_binary_cross_entropy(x, y)", "F.binary_cross_entropy_with_logits(x, y, reduction='none')", [0], labels=(1.0, 0.0, 0.25)),
    Case("cross-entropy", f"log(exp(x).sum(1)) - {OF_LABEL}", "optax.softmax_cross_entropy_with_integer_labels(x, y)", "F.cross_entropy(x, y, reduction='none')", [(1, 1, 1)], beside=(0, -2), labels=CLASSES, edges=MASKED),
    Case("softmax", f"exp({OF_LABEL}) / exp(x).sum(1)", "jax.nn.softmax(x, -1)", "F.softmax(x, -1)", [(1, 1, 1)], beside=(0, -2), labels=CLASSES, edges=MASKED, returns_rows=True),
    Case("log_softmax", f"{OF_LABEL} - log(exp(x).sum(1))", "jax.nn.log_softmax(x, -1)", "F.log_softmax(x, -1)", [(1, 1, 1)], beside=(0, -2), labels=CLASSES, edges=MASKED, returns_rows=True),
    Case("logsumexp", "log(exp(x).sum(1))", "jax.nn.logsumexp(x, -1)", "torch.logsumexp(x, -1)", [(1, 1, 1)], beside=(0, -2), edges=MASKED),
    Case("squared error", "(x - y) ** 2", "optax.squared_error(x, y)", "F.mse_loss(x, y, reduction='none')", labels=(1.0, -3.0), y_like_x=True),
    Case("Huber loss", "where(abs(x - y) < 1, (x - y) ** 2 / 2, abs(x - y) - 0.5)", "optax.huber_loss(x, y)", "F.huber_loss(x, y, reduction='none')", [0, 1], labels=(0.0, 1.0, -3.0), y_like_x=True),
    Case("hinge loss", "maximum(1 - x * y, 0)", "optax.hinge_loss(x, y)", "F.margin_ranking_loss(x, torch.zeros_like(x), y, margin=1, reduction='none')", [1, -1], labels=(1.0, -1.0)),
    Case("cosine similarity", "(x * y).sum(1) / sqrt((x**2).sum(1) * (y**2).sum(1))", "optax.cosine_similarity(x, y)", "F.cosine_similarity(x, y, -1)", beside=(1,), labels=((1.0, 0.0), (0.0, -2.0), (3.0, 4.0)), edges=[(0, 0)]),
    Case("relu", "maximum(x, 0)", "jax.nn.relu(x)", "F.relu(x)", [0]),
    Case("sigmoid", "1 / (1 + exp(-x))", "jax.nn.sigmoid(x)", "torch.sigmoid(x)"),
    Case("tanh", "tanh(x)", "jnp.tanh(x)", "torch.tanh(x)"),
    Case("gelu, exact", "x * ndtr(x)", "jax.nn.gelu(x, approximate=False)", "F.gelu(x)"),
    Case("gelu, tanh form", TANH_GELU, "jax.nn.gelu(x)", "F.gelu(x, approximate='tanh')"),
    Case("silu", "x * expit(x)", "jax.nn.silu(x)", "F.silu(x)"),
    Case("elu", "where(x > 0, x, exp(x) - 1)", "jax.nn.elu(x)", "F.elu(x)", [0]),
    Case("selu", "1.0507009873554805 * where(x > 0, x, 1.6732632423543772 * (exp(x) - 1))", "jax.nn.selu(x)", "F.selu(x)", [0]),
    Case("celu", "where(x > 0, x, 2 * (exp(x / 2) - 1))", "jax.nn.celu(x, 2.0)", "F.celu(x, 2.0)", [0]),
    Case("leaky_relu", "where(x > 0, x, x / 100)", "jax.nn.leaky_relu(x)", "F.leaky_relu(x)", [0]),
    Case("softplus", "log1p(exp(x))", "jax.nn.softplus(x)", "F.softplus(x)", [0, 20.5]),
    Case("log_sigmoid", "-log1p(exp(-x))", "jax.nn.log_sigmoid(x)", "F.logsigmoid(x)", [0]),
    Case("mish", "x * tanh(log1p(exp(x)))", "jax.nn.mish(x)", "F.mish(x)"),
    Case("softsign", "x / (1 + abs(x))", "jax.nn.soft_sign(x)", "F.softsign(x)", [0]),
    Case("relu6", "clip(x, 0, 6)", "jax.nn.relu6(x)", "F.relu6(x)", [6, 0]),
    Case("hardtanh", "clip(x, -1, 1)", "jax.nn.hard_tanh(x)", "F.hardtanh(x)", [1, -1]),
    Case("hardsigmoid", "clip(x + 3, 0, 6) / 6", "jax.nn.hard_sigmoid(x)", "F.hardsigmoid(x)", [0, 3, -3]),
    Case("hardswish", "x * clip(x + 3, 0, 6) / 6", "jax.nn.hard_swish(x)", "F.hardswish(x)", [3, -3]),
    Case("abs", "abs(x)", "jnp.abs(x)", "torch.abs(x)", [0]),
    Case("clip", "clip(x, -1, 1)", "jnp.clip(x, -1, 1)", "torch.clip(x, -1, 1)", [1, -1]),
    Case("exp", "exp(x)", "jnp.exp(x)", "torch.exp(x)"),
    Case("expm1", "exp(x) - 1", "jnp.expm1(x)", "torch.expm1(x)"),
    Case("log", "log(x)", "jnp.log(x)", "torch.log(x)", domain=POSITIVE, edges=[0]),
    Case("log1p", "log(1 + x)", "jnp.log1p(x)", "torch.log1p(x)", domain=(-1, inf)),
    Case("sqrt", "sqrt(x)", "jnp.sqrt(x)", "torch.sqrt(x)", domain=POSITIVE, edges=[0]),
    Case("rsqrt", "1 / sqrt(x)", "jax.lax.rsqrt(x)", "torch.rsqrt(x)", domain=POSITIVE),
    Case("logaddexp", "log(exp(x) + exp(y))", "jnp.logaddexp(x, y)", "torch.logaddexp(x, y)", [0], labels=(0.0, -2.0), edges=[-inf], y_like_x=True),
    Case("logit", "log(x / (1 - x))", "jax.scipy.special.logit(x)", "torch.logit(x)", domain=UNIT, edges=[0, 1]),
    Case("entr", "-x * log(x)", "jax.scipy.special.entr(x)", "torch.special.entr(x)", domain=POSITIVE, edges=[0]),
    Case("arctan", "arctan(x)", "jnp.arctan(x)", "torch.atan(x)"),
    Case("arccos", "arccos(x)", "jnp.arccos(x)", "torch.acos(x)", domain=WITHIN_ONE, edges=[1, -1]),
    Case("arcsinh", "arcsinh(x)", "jnp.arcsinh(x)", "torch.asinh(x)"),
    Case("arctanh", "arctanh(x)", "jnp.arctanh(x)", "torch.atanh(x)", domain=WITHIN_ONE),
    Case("sinc", "sin(pi * x) / (pi * x)", "jnp.sinc(x)", "torch.sinc(x)", [0]),
    Case("erf", "erf(x)", "jax.scipy.special.erf(x)", "torch.erf(x)"),
    Case("ndtr", "ndtr(x)", "jax.scipy.special.ndtr(x)", "torch.special.ndtr(x)", [0]),
    Case("log_ndtr", "log(ndtr(x))", "jax.scipy.special.log_ndtr(x)", "torch.special.log_ndtr(x)", domain=(-1e6, inf)),  # further out, FLINT's ball for ndtr holds 0
    Case("gammaln", "gammaln(x)", "jax.scipy.special.gammaln(x)", "torch.lgamma(x)", domain=POSITIVE),
    Case("norm", "sqrt((x**2).sum(1))", "jnp.linalg.norm(x, axis=-1)", "torch.linalg.norm(x, dim=-1)", [(0, 0)], beside=(1,)),
    Case("hypot", "sqrt((x**2).sum(1))", "jnp.hypot(a, b)", "torch.hypot(a, b)", [(0, 0)], beside=(1,)),
    Case("std", "x.std(1)", "jnp.std(x, -1)", "torch.std(x, -1, correction=0)", [(1, 1, 1)], beside=(1, 2)),
    Case("amax", "x.max(1)", "jnp.amax(x, -1)", "torch.amax(x, -1)", [(1, 1, 0), (1, 1, 1)], beside=(1, 0)),
    Case("max along an axis", "x.max(1)", "jnp.max(x, -1)", "torch.max(x, -1).values", [(1, 1, 0), (0, 1, 1), (1, 1, 1)], beside=(1, 0)),
    Case("maximum", "x.max(1)", "jnp.maximum(a, b)", "torch.maximum(a, b)", [(1, 1)], beside=(1,)),
    Case("median along an axis", "sort(x)[:, 1]", "jnp.median(x, -1)", "torch.median(x, -1).values", [(1, 1, 1), (1, 1, 0), (2, 1, 1)], beside=(1, 2)),
    Case("prod", "x.prod(1)", "jnp.prod(x, -1)", "torch.prod(x, -1)", [(0, 2, 3), (0, 0, 3)], beside=(2, 3)),
    Case("x**0.0", "x**0", "x**0.0", "x**0.0", [0]),
    Case("ldexp", "x * 2.0**y", "jnp.ldexp(x, y)", "torch.ldexp(x, y)", [0, 1], labels=(3, -3, 0, 40)),
)
# fmt: on
