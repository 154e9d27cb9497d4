# ruff: noqa: E501
"""Why a case goes wrong at a point, and what to write instead.

These are our words and not findings, so one is shown only while the run finds that trouble. A
rewriting takes the arguments of the usual call, and returns what it returns.
"""

from dataclasses import dataclass

from study.experiments.disagreements.cases import Point


@dataclass(frozen=True)
class Remedy:
    case: str
    at: (
        Point | None
    )  # a special point, or an input of the tails. None: wherever float32 parts them.
    cause: str
    jax: str = ""  # a rewriting, for each framework that the cause is about
    torch: str = ""
    label: int = 0  # which of the case's labels the point has

    def call(self, framework: str) -> str:
        return self.jax if framework == "JAX" else self.torch


ONE_MINUS_P = "The slope needs 1 − p, where p is the likeliest class's probability, and p has already been rounded to 1. Subtracting the largest entry changes no result, but that slope then comes from the other classes' probabilities."
EXPM1 = "The slope of expm1(x), which is exp(x) − 1, is taken as expm1(x) + 1, and expm1(x) has already been rounded to -1."
ONE_PLUS_ERF = "The normal distribution's tail is taken as (1 + erf)/2, and erf has already been rounded to -1."
LARGE_RESULT = "The slope is taken from the result as exp(x − result), and a large result has lost the digits that this needs. Subtracting the largest entry first keeps them."
ROOT_OF_ZERO = (
    "The square root has an infinite slope at 0, and the chain rule multiplies that by 0."
)
JAX_SHIFTED, TORCH_SHIFTED = "x - x.max(-1, keepdims=True)", "x - x.amax(-1, keepdim=True)"
JAX_CROSS_ENTROPY = f"optax.softmax_cross_entropy_with_integer_labels({JAX_SHIFTED}, y)"
HIGHEST = "accuracy=lax.AccuracyMode.HIGHEST"
NEGATIVE_PART = "jnp.where(x > 0, 0, x)"
TWICE_U = "(8 / math.pi) ** 0.5 * (x + 0.044715 * x.clip(-100, 100) ** 3)"
SINC = """small = abs(x) < 0.1
t = -((math.pi * {0}.where(small, x, 0)) ** 2)
series = 1 + sum(t**k / float(math.factorial(2 * k + 1)) for k in range(1, 8))
{0}.where(small, series, {0}.sinc({0}.where(small, 1, x)))"""
LOG_NDTR = """far = x < -5
t = fraction = -{0}.where(far, x, -5)
for k in range(30, 0, -1):  # Laplace's continued fraction for the normal tail
    fraction = t + k / fraction
tail = -(t**2 + math.log(2 * math.pi)) / 2 - {0}.log(fraction)
{0}.where(far, tail, {1}.log_ndtr({0}.where(far, 0, x)))"""
HYPOT = """zero = (a == 0) & (b == 0)
torch.where(zero, (a + b) / 2, torch.hypot(torch.where(zero, 1, a), b))"""

# fmt: off
REMEDIES = (
    Remedy("binary cross-entropy", 17, "The slope is taken as sigmoid(x) − y. Here y is 1, and sigmoid(x) has already been rounded to 1.", torch="-y * F.logsigmoid(x) - (1 - y) * F.logsigmoid(-x)"),
    Remedy("cross-entropy", (17, 0, -2), ONE_MINUS_P, JAX_CROSS_ENTROPY, "F.cross_entropy(x - x.amax(1, keepdim=True), y, reduction='none')"),
    Remedy("softmax", (17, 0, -2), ONE_MINUS_P, f"jax.nn.softmax({JAX_SHIFTED}, -1)", f"F.softmax({TORCH_SHIFTED}, -1)"),
    Remedy("log_softmax", (17, 0, -2), ONE_MINUS_P, f"jax.nn.log_softmax({JAX_SHIFTED}, -1)", f"F.log_softmax({TORCH_SHIFTED}, -1)"),
    Remedy("Huber loss", 1e-7, "Optax writes the loss as a square part plus a straight part. For an error e = x − y their slopes come to e − 1 + 1, and a small e is rounded away beside the 1.", "e = x - y\njnp.where(abs(e) < 1, e.clip(-1, 1) ** 2 / 2, abs(e) - 0.5)"),
    Remedy("cosine similarity", (1e4, 1), "For nearly parallel vectors, the slope is the difference of two nearly equal terms. The error that is left points along x, and dividing x by its largest entry first takes it out.", "optax.cosine_similarity(x / abs(x).max(-1, keepdims=True), y)", "top = abs(x).amax(-1, keepdim=True)\nF.cosine_similarity(x / torch.where(top > 0, top, 1), y, -1)"),
    Remedy("sigmoid", 17, "The slope is taken from the result s as s(1 − s), and s has already been rounded to 1.", f"lax.logistic(x, {HIGHEST})", "F.logsigmoid(x).exp()"),
    Remedy("tanh", 10, "The slope is taken from the result t as 1 − t², and t has already been rounded to 1.", f"lax.tanh(x, {HIGHEST})", "torch.where(abs(x) < 1, x.tanh(), 2 * F.logsigmoid(2 * x).exp() - 1)"),
    Remedy("gelu, exact", -10, ONE_PLUS_ERF, torch="x * torch.erfc(-x / 2**0.5) / 2"),
    Remedy("gelu, tanh form", -5, "It needs 1 + tanh, and tanh has already been rounded to -1, or nearly.", f"x * jax.nn.sigmoid({TWICE_U})", f"x * torch.sigmoid({TWICE_U})"),
    Remedy("elu", -30, EXPM1, f"jnp.where(x > 0, x, lax.expm1({NEGATIVE_PART}, {HIGHEST}))"),
    Remedy("selu", -30, EXPM1, f"below = lax.expm1({NEGATIVE_PART}, {HIGHEST})\n1.0507009873554805 * jnp.where(x > 0, x, 1.6732632423543772 * below)"),
    Remedy("celu", -60, EXPM1, f"jnp.where(x > 0, x, 2.0 * lax.expm1({NEGATIVE_PART} / 2.0, {HIGHEST}))"),
    Remedy("expm1", -30, EXPM1, f"lax.expm1(x, {HIGHEST})", "torch.where(x < -1, x.exp() - 1, x.expm1())"),
    Remedy("softsign", 1e8, "The quotient rule subtracts x/(1 + x)² from 1/(1 + x), and for a large x they are nearly equal.", "jnp.where(abs(x) < 1, jax.nn.soft_sign(x), jnp.sign(x) * (1 - 1 / (1 + abs(x))))", "torch.where(abs(x) < 1, F.softsign(x), x.sign() * (1 - 1 / (1 + abs(x))))"),
    Remedy("sinc", 1e-7, "The quotient rule subtracts two terms near 1/x, to leave a slope near x. Near 0, a Taylor series has no such subtraction.", SINC.format("jnp"), SINC.format("torch")),
    Remedy("log_ndtr", -1e4, "The slope is the exponential of -x²/2 − log_ndtr(x), a small difference of two huge numbers.", LOG_NDTR.format("jnp", "jax.scipy.special"), LOG_NDTR.format("torch", "torch.special")),
    Remedy("cross-entropy", None, "Optax subtracts the label's score from logsumexp(x), and both are huge beside the loss.", JAX_CROSS_ENTROPY),
    Remedy("logsumexp", None, LARGE_RESULT, torch="top = x.detach().amax(-1).nan_to_num(0, 0, 0)\ntop + torch.logsumexp(x - top[..., None], -1)"),
    Remedy("logaddexp", None, LARGE_RESULT, "top = lax.stop_gradient(jnp.nan_to_num(jnp.maximum(x, y), posinf=0, neginf=0))\ntop + jnp.logaddexp(x - top, y - top)"),
    Remedy("ndtr", None, ONE_PLUS_ERF, torch="torch.erfc(-x / 2**0.5) / 2"),
    Remedy("softplus", 20.5, "Past a threshold of 20, softplus(x) is replaced by x. That is exact enough for float32 only.", torch="F.softplus(x, threshold=40)"),
    Remedy("hardsigmoid", 0, "The backward pass multiplies by a 1/6 that was rounded to float32, even in float64.", torch="F.relu6(x + 3) / 6"),
    Remedy("norm", (0, 0), ROOT_OF_ZERO, "optax.safe_norm(x, 0.0, axis=-1)"),
    Remedy("hypot", (0, 0), "The slope is taken as a/hypot(a, b), which here is 0/0.", torch=HYPOT),
    Remedy("std", (1, 1, 1), ROOT_OF_ZERO, "optax.safe_norm(x - x.mean(-1, keepdims=True), 0.0, axis=-1) / x.shape[-1] ** 0.5"),
    Remedy("x**0.0", 0, "The power rule gives 0 times 1/x, and 1/x is infinite. A whole-number exponent has a rule of its own.", "x**0"),
    Remedy("ldexp", 0, "At 0 the code returns x itself, which has the right value and the wrong slope.", "x * 2.0 ** y.astype(x.dtype)"),
    Remedy("ldexp", 1, "The slope 2ʸ is worked out in whole numbers, so for a negative y it is 0.", torch="x * 2.0 ** y.to(x.dtype)", label=1),
)
# fmt: on
