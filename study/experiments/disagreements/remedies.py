# ruff: noqa: E501
"""Why a case goes wrong at a point, and what to write instead.

These are our words and not findings, so one is shown only while the run finds that trouble.
"""

from dataclasses import dataclass

from study.experiments.disagreements.cases import Point


@dataclass(frozen=True)
class Remedy:
    case: str
    at: Point  # one of the case's special points, or of the inputs of the tails
    cause: str
    jax: str = ""  # a rewriting, for each framework that the cause is about
    torch: str = ""


ONE_MINUS_P = "The slope needs 1 − p, where p is the likeliest class's probability, and p has already been rounded to 1."
EXPM1 = "The slope of expm1 is taken as expm1(x) + 1, and expm1(x) has already been rounded to -1."
ROOT_OF_ZERO = (
    "The square root has an infinite slope at 0, and the chain rule multiplies that by 0."
)
JAX_LOG_P = "jax.nn.log_sigmoid(x[:, 0] - jax.nn.logsumexp(x[:, 1:], 1))"
TORCH_LOG_P = "F.logsigmoid(x[:, 0] - x[:, 1:].logsumexp(1))"
TWICE_U = "1.5957691216057308 * (x + 0.044715 * x**3)"

# fmt: off
REMEDIES = (
    Remedy("binary cross-entropy", 17, "With label 1 the slope is taken as sigmoid(x) − 1, and sigmoid(x) has already been rounded to 1.", torch="-F.logsigmoid(x)"),
    Remedy("cross-entropy", (17, 0), ONE_MINUS_P, f"-{JAX_LOG_P}", f"-{TORCH_LOG_P}"),
    Remedy("softmax", (17, 0), ONE_MINUS_P, f"jnp.exp({JAX_LOG_P})", f"{TORCH_LOG_P}.exp()"),
    Remedy("log_softmax", (17, 0), ONE_MINUS_P, JAX_LOG_P, TORCH_LOG_P),
    Remedy("Huber loss", 1e-7, "Optax writes the loss as a square part plus a straight part. Their slopes come to x − 1 + 1, and a small x is rounded away beside the 1.", "jnp.where(abs(x) < 1, x**2 / 2, abs(x) - 0.5)"),
    Remedy("cosine similarity", (1e4, 1), "For nearly parallel vectors, the slope is the difference of two nearly equal terms.", "1 - ((x / jnp.linalg.norm(x, axis=1, keepdims=True) - jnp.array([1, 0])) ** 2).sum(1) / 2", "1 - ((F.normalize(x) - torch.tensor([1, 0])) ** 2).sum(1) / 2"),
    Remedy("sigmoid", 17, "The slope is taken from the result s as s(1 − s), and s has already been rounded to 1.", "jnp.exp(jax.nn.log_sigmoid(x))", "F.logsigmoid(x).exp()"),
    Remedy("tanh", 10, "The slope is taken from the result t as 1 − t², and t has already been rounded to 1.", "jnp.where(abs(x) < 1, jnp.tanh(x), 2 * jnp.exp(jax.nn.log_sigmoid(2 * x)) - 1)", "torch.where(abs(x) < 1, x.tanh(), 2 * F.logsigmoid(2 * x).exp() - 1)"),
    Remedy("gelu, exact", -10, "The normal distribution's tail is taken as (1 + erf)/2, and erf has already been rounded to -1.", torch="x * torch.erfc(-x / 2**0.5) / 2"),
    Remedy("gelu, tanh form", -5, "It needs 1 + tanh, and tanh has already been rounded to -1, or nearly.", f"x * jax.nn.sigmoid({TWICE_U})", f"x * torch.sigmoid({TWICE_U})"),
    Remedy("elu", -30, EXPM1, "jnp.where(x < -1, jnp.exp(x.clip(max=0)) - 1, jax.nn.elu(x))"),
    Remedy("selu", -30, EXPM1, "jnp.where(x < -1, 1.7580993408473766 * (jnp.exp(x.clip(max=0)) - 1), jax.nn.selu(x))"),
    Remedy("celu", -60, EXPM1, "jnp.where(x < -1, 2 * (jnp.exp(x.clip(max=0) / 2) - 1), jax.nn.celu(x, 2.0))"),
    Remedy("expm1", -30, EXPM1, "jnp.where(x < -1, jnp.exp(x) - 1, jnp.expm1(x))", "torch.where(x < -1, x.exp() - 1, x.expm1())"),
    Remedy("softsign", 1e8, "The quotient rule subtracts x/(1 + x)² from 1/(1 + x), and for a large x they are nearly equal.", "jnp.where(abs(x) < 1, jax.nn.soft_sign(x), jnp.sign(x) * (1 - 1 / (1 + abs(x))))", "torch.where(abs(x) < 1, F.softsign(x), x.sign() * (1 - 1 / (1 + abs(x))))"),
    Remedy("sinc", 1e-7, "The quotient rule subtracts two terms near 1/x, to leave a slope near x.", "jnp.where(abs(x) < 0.005, 1 - (jnp.pi * x) ** 2 / 6 + (jnp.pi * x) ** 4 / 120, jnp.sinc(x))", "torch.where(abs(x) < 0.005, 1 - (torch.pi * x) ** 2 / 6 + (torch.pi * x) ** 4 / 120, x.sinc())"),
    Remedy("log_ndtr", -1e4, "The slope is the exponential of -x²/2 − log_ndtr(x), a small difference of two huge numbers.", "jnp.where(x < -5, jnp.log(jax.scipy.special.erfcx(abs(x) / 2**0.5) / 2) - x**2 / 2, jax.scipy.special.log_ndtr(x.clip(-6)))", "torch.where(x < -5, (torch.special.erfcx(abs(x) / 2**0.5) / 2).log() - x**2 / 2, torch.special.log_ndtr(x.clip(-6)))"),
    Remedy("softplus", 20.5, "Past a threshold of 20, softplus(x) is replaced by x. That is exact enough for float32 only.", torch="F.softplus(x, threshold=40)"),
    Remedy("hardsigmoid", 0, "The backward pass multiplies by a 1/6 that was rounded to float32, even in float64.", torch="F.relu6(x + 3) / 6"),
    Remedy("norm", (0, 0), ROOT_OF_ZERO, "optax.safe_norm(x, 0.0, axis=1)"),
    Remedy("hypot", (0, 0), "The slope is taken as x/hypot(x, y), which here is 0/0.", torch="torch.linalg.norm(x, dim=1)"),
    Remedy("std", (1, 1), ROOT_OF_ZERO, "optax.safe_norm(x - x.mean(1, keepdims=True), 0.0, axis=1) / x.shape[1] ** 0.5"),
    Remedy("x**0.0", 0, "The power rule gives 0 times 1/x, and 1/x is infinite. A whole-number exponent has a rule of its own.", "x**0"),
    Remedy("ldexp(x, 3)", 0, "At 0 the code returns x itself, which has the right value and the wrong slope.", "x * 2.0**3"),
)
# fmt: on
