# ruff: noqa: E501
"""The operations that both frameworks have, one to a line, the most widely used first.

Each is source text in `x`, so that the code which the report shows is the code that ran.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

Point = float | tuple[float, ...]  # one entry of x, or one row of it


@dataclass(frozen=True)
class Case:
    name: str
    definition: str  # in NumPy's and SciPy's names. It is replayed exactly, so it may be naive.
    jax: str
    torch: str
    special: Sequence[Point] = ()  # kinks, ties, zeros and the seams of an implementation
    domain: tuple[float, float] | None = (-inf, inf)  # of the tails, or None for no tails
    beside: tuple[float, ...] = ()  # for a function of rows: what follows the entry that is swept

    @property
    def example(self) -> Point:
        if self.special:
            return self.special[0]
        return (0.5, *self.beside) if self.beside else 0.5

    def call(self, framework: str) -> str:
        return self.jax if framework == "JAX" else self.torch


@dataclass(frozen=True)
class Namesake:
    name: str
    at: Point
    jax: str
    torch: str
    jax_as_torch: str
    meanings: dict[str, str]  # in words, and as a definition


POSITIVE, UNIT, WITHIN_ONE = (0, inf), (0, 1), (-1, 1)
TANH_GELU = "x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2"

# fmt: off
CASES = (
    Case("binary cross-entropy", "log1p(exp(-x))", "optax.sigmoid_binary_cross_entropy(x, jnp.ones_like(x))", "F.binary_cross_entropy_with_logits(x, torch.ones_like(x), reduction='none')", [0]),
    Case("cross-entropy", "log(exp(x).sum(1)) - x[:, 0]", "optax.softmax_cross_entropy_with_integer_labels(x, jnp.zeros(len(x), int))", "F.cross_entropy(x, torch.zeros(len(x), dtype=int), reduction='none')", [(1, 1)], beside=(0,)),
    Case("softmax", "exp(x[:, 0]) / exp(x).sum(1)", "jax.nn.softmax(x)[:, 0]", "F.softmax(x, 1)[:, 0]", beside=(0,)),
    Case("log_softmax", "x[:, 0] - log(exp(x).sum(1))", "jax.nn.log_softmax(x)[:, 0]", "F.log_softmax(x, 1)[:, 0]", beside=(0,)),
    Case("logsumexp", "log(exp(x).sum(1))", "jax.nn.logsumexp(x, 1)", "torch.logsumexp(x, 1)", [(1, 1)], beside=(0,)),
    Case("squared error", "(x - 1) ** 2", "optax.squared_error(x, jnp.ones_like(x))", "F.mse_loss(x, torch.ones_like(x), reduction='none')"),
    Case("Huber loss", "where(abs(x) < 1, x**2 / 2, abs(x) - 0.5)", "optax.huber_loss(x, jnp.zeros_like(x))", "F.huber_loss(x, torch.zeros_like(x), reduction='none')", [0, 1]),
    Case("hinge loss", "maximum(1 - x, 0)", "optax.hinge_loss(x, jnp.ones_like(x))", "F.hinge_embedding_loss(x, -torch.ones_like(x), reduction='none')", [1]),
    Case("cosine similarity", "x[:, 0] / sqrt((x**2).sum(1))", "optax.cosine_similarity(x, jnp.array([1.0, 0.0]))", "F.cosine_similarity(x, x.new_tensor([[1, 0]]))", beside=(1,)),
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
    Case("relu6", "clip(x, 0, 6)", "jax.nn.relu6(x)", "F.relu6(x)", [6]),
    Case("hardtanh", "clip(x, -1, 1)", "jax.nn.hard_tanh(x)", "F.hardtanh(x)", [1]),
    Case("hardsigmoid", "clip(x + 3, 0, 6) / 6", "jax.nn.hard_sigmoid(x)", "F.hardsigmoid(x)", [0]),
    Case("hardswish", "x * clip(x + 3, 0, 6) / 6", "jax.nn.hard_swish(x)", "F.hardswish(x)", [3]),
    Case("abs", "abs(x)", "jnp.abs(x)", "torch.abs(x)", [0]),
    Case("clip", "clip(x, -1, 1)", "jnp.clip(x, -1, 1)", "torch.clip(x, -1, 1)", [1]),
    Case("exp", "exp(x)", "jnp.exp(x)", "torch.exp(x)"),
    Case("expm1", "exp(x) - 1", "jnp.expm1(x)", "torch.expm1(x)"),
    Case("log", "log(x)", "jnp.log(x)", "torch.log(x)", domain=POSITIVE),
    Case("log1p", "log(1 + x)", "jnp.log1p(x)", "torch.log1p(x)", domain=(-1, inf)),
    Case("sqrt", "sqrt(x)", "jnp.sqrt(x)", "torch.sqrt(x)", domain=POSITIVE),
    Case("rsqrt", "1 / sqrt(x)", "jax.lax.rsqrt(x)", "torch.rsqrt(x)", domain=POSITIVE),
    Case("logaddexp", "log(exp(x) + 1)", "jnp.logaddexp(x, 0)", "torch.logaddexp(x, torch.zeros_like(x))", [0]),
    Case("logit", "log(x / (1 - x))", "jax.scipy.special.logit(x)", "torch.logit(x)", domain=UNIT),
    Case("entr", "-x * log(x)", "jax.scipy.special.entr(x)", "torch.special.entr(x)", domain=POSITIVE),
    Case("arctan", "arctan(x)", "jnp.arctan(x)", "torch.atan(x)"),
    Case("arccos", "arccos(x)", "jnp.arccos(x)", "torch.acos(x)", domain=WITHIN_ONE),
    Case("arcsinh", "arcsinh(x)", "jnp.arcsinh(x)", "torch.asinh(x)"),
    Case("arctanh", "arctanh(x)", "jnp.arctanh(x)", "torch.atanh(x)", domain=WITHIN_ONE),
    Case("sinc", "sin(pi * x) / (pi * x)", "jnp.sinc(x)", "torch.sinc(x)", [0]),
    Case("erf", "erf(x)", "jax.scipy.special.erf(x)", "torch.erf(x)"),
    Case("ndtr", "ndtr(x)", "jax.scipy.special.ndtr(x)", "torch.special.ndtr(x)", [0]),
    Case("log_ndtr", "log(ndtr(x))", "jax.scipy.special.log_ndtr(x)", "torch.special.log_ndtr(x)", domain=(-1e6, inf)),  # further out, FLINT's ball for ndtr holds 0
    Case("gammaln", "gammaln(x)", "jax.scipy.special.gammaln(x)", "torch.lgamma(x)", domain=POSITIVE),
    Case("norm", "sqrt((x**2).sum(1))", "jnp.linalg.norm(x, axis=1)", "torch.linalg.norm(x, dim=1)", [(0, 0)], beside=(1,)),
    Case("hypot", "sqrt((x**2).sum(1))", "jnp.hypot(x[:, 0], x[:, 1])", "torch.hypot(x[:, 0], x[:, 1])", [(0, 0)], beside=(1,)),
    Case("std", "x.std(1)", "jnp.std(x, 1)", "torch.std(x, 1, correction=0)", [(1, 1)], None),
    Case("max", "x.max(1)", "jnp.max(x, 1)", "torch.max(x, 1).values", [(1, 1)], None),
    Case("maximum", "x.max(1)", "jnp.maximum(x[:, 0], x[:, 1])", "torch.maximum(x[:, 0], x[:, 1])", [(1, 1)], None),
    Case("median", "sort(x)[:, 1]", "jnp.median(x, 1)", "torch.stack([row.median() for row in x])", [(1, 1, 1)], None),
    Case("prod", "x.prod(1)", "jnp.prod(x, 1)", "torch.prod(x, 1)", [(0, 2, 3)], None),
    Case("x**0.0", "x**0", "x**0.0", "x**0.0", [0], None),
    Case("ldexp(x, 3)", "x * 2**3", "jnp.ldexp(x, 3)", "torch.ldexp(x, torch.tensor(3))", [0], None),
)

NAMESAKES = (
    Namesake("gelu", -2.5, "jax.nn.gelu(x)", "F.gelu(x)", "jax.nn.gelu(x, approximate=False)", {"is exact": "x * ndtr(x)", "approximates with tanh": TANH_GELU}),
    Namesake("std", (1, 2, 4), "jnp.std(x)", "torch.std(x)", "jnp.std(x, ddof=1)", {"divides by n": "x.std()", "divides by n − 1": "x.std(ddof=1)"}),
    Namesake("var", (1, 2, 4), "jnp.var(x)", "torch.var(x)", "jnp.var(x, ddof=1)", {"divides by n": "x.var()", "divides by n − 1": "x.var(ddof=1)"}),
    Namesake("median", (1, 2), "jnp.median(x)", "torch.median(x)", "jnp.quantile(x, 0.5, method='lower')", {"averages the middle two": "x.mean()", "takes the lower of the middle two": "x.min()"}),
    Namesake("Huber loss", (0.5, 2), "optax.huber_loss(x, 0 * x)", "F.huber_loss(x, 0 * x)", "optax.huber_loss(x, 0 * x).mean()", {"keeps each entry's loss": "x[0, 0] ** 2 / 2 + x[0, 1]", "averages the entries": "(x[0, 0] ** 2 / 2 + x[0, 1]) / 2"}),
    Namesake("KL divergence", (-1, -2), "optax.kl_divergence(x, jnp.full_like(x, 0.5))", "F.kl_div(x, torch.full_like(x, 0.5))", "optax.kl_divergence(x, jnp.full_like(x, 0.5)) / x.size", {"sums over the classes": "-x.sum() / 2", "averages over the classes": "-x.mean() / 2"}),
)
# fmt: on
