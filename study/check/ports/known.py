"""Known differences between PyTorch and JAX, and what to write so that one does as the other.

This is plain data, for `assert_same` and for the study's guide. The last line of a piece of code
is its result. In it, `F` is `torch.nn.functional`, `nn` is `flax.linen`, and `special` is
`scipy.special`. Images are NCHW in PyTorch and NHWC in JAX.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Convention:
    """One way of doing a thing, with the code for it in each framework that has any."""

    does: str  # completes "This one …"
    torch: str = ""
    jax: str = ""
    numpy: str = ""
    value: float | None = None  # the default of the setting that the texts call {value}

    def filled(self, value: float | None = None) -> "Convention":
        """The same with a number for {value}: the one given, or else the default."""
        value = self.value if value is None else value
        shown = "" if value is None else f"{value:.12g}"
        rest = "" if value is None else f"{1 - value:.12g}"
        texts = [self.does, self.torch, self.jax, self.numpy]
        does, torch, jax, numpy = (text.format(value=shown, rest=rest) for text in texts)
        return Convention(does, torch, jax, numpy, value)


@dataclass(frozen=True)
class Known:
    """Something that has one name and two meanings."""

    name: str
    why: str
    of_torch: Convention  # what PyTorch does unless it is told otherwise
    of_jax: Convention  # and what JAX, Flax or Optax does
    nearest_torch: str = ""  # what comes closest to that, if PyTorch has no code for it


def _setting(name: str, why: str, defaults: tuple[float, float], *texts: str) -> Known:
    """A difference in nothing but the default of one number."""
    does, torch, jax = texts
    of_torch, of_jax = (Convention(does, torch, jax, "", value) for value in defaults)
    return Known(name, why, of_torch, of_jax)


GELU = Known(
    "GELU",
    "PyTorch's GELU is exact by default, and JAX's is an approximation by tanh.",
    Convention(
        "is the exact GELU", "F.gelu(x)", "jax.nn.gelu(x, approximate=False)", "x * special.ndtr(x)"
    ),
    Convention(
        "approximates GELU by tanh",
        'F.gelu(x, approximate="tanh")',
        "jax.nn.gelu(x, approximate=True)",
        "x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))",
    ),
)

LAYER_NORM = _setting(
    "layer norm's ε",
    "A norm adds a small ε to the variance: by default 1e-5 in PyTorch, and 1e-6 in Flax.",
    (1e-5, 1e-6),
    "adds ε = {value}",
    "torch.nn.LayerNorm(features, eps={value})",
    "nn.LayerNorm(epsilon={value}, use_fast_variance=False)",
)

GROUP_NORM = _setting(
    "group norm's ε",
    LAYER_NORM.why,
    (1e-5, 1e-6),
    "adds ε = {value}",
    "torch.nn.GroupNorm(groups, features, eps={value})",
    "nn.GroupNorm(groups, epsilon={value}, use_fast_variance=False)",
)

RMS_NORM = _setting(
    "RMS norm's ε",
    "PyTorch's ε is by default that of the precision, 1.19e-7 in float32, and Flax's is 1e-6.",
    (2.0**-23, 1e-6),
    "adds ε = {value}",
    "torch.nn.RMSNorm(features, eps={value})",
    "nn.RMSNorm(epsilon={value})",
)

VARIANCE = Known(
    "variance",
    "PyTorch's `var` and `std` divide by n − 1 by default, and those of JAX and NumPy by n.",
    Convention("divides by n − 1", "x.var(-1)", "x.var(-1, ddof=1)", "x.var(-1, ddof=1)"),
    Convention("divides by n", "x.var(-1, correction=0)", "x.var(-1)", "x.var(-1)"),
)

MOMENTUM = _setting(
    "batch norm's momentum",
    "PyTorch's momentum is the share of the new batch, 0.1 by default. Flax's is the share of "
    "the old average, 0.99 by default.",
    (0.1, 0.01),
    "gives the new batch a share of {value}",
    "torch.nn.BatchNorm1d(features, momentum={value})",
    "nn.BatchNorm(use_running_average=False, momentum={rest}, use_fast_variance=False)",
)

RUNNING_VARIANCE = Known(
    "batch norm's running variance",
    "PyTorch's running variance averages variances divided by n − 1, and Flax's those divided "
    "by n, for n numbers of each feature in a batch. No setting changes either.",
    Convention(
        "divides by n − 1",
        jax="rows = x.reshape(-1, x.shape[-1])\n"
        'old = variables["batch_stats"]["var"]\n'
        "layer.momentum * old + (1 - layer.momentum) * rows.var(0, ddof=1)",
    ),
    Convention(
        "divides by n",
        "rows = x.detach().movedim(1, -1).flatten(0, -2)\n"
        "y = layer(x)\n"
        "layer.running_var.data.sub_(layer.momentum * rows.var(0) / len(rows))",
    ),
)

CONVOLUTION = Known(
    "convolution's padding",
    "By default PyTorch adds no zeros around an image, so it shrinks. Flax adds enough to keep "
    "its size.",
    Convention(
        "does not pad",
        "torch.nn.Conv2d(features, features, 3)",
        'nn.Conv(features, (3, 3), padding="VALID")',
    ),
    Convention(
        "pads to keep the size",
        'torch.nn.Conv2d(features, features, 3, padding="same")',
        "nn.Conv(features, (3, 3))",
    ),
)

SAME_PADDING = Known(
    "SAME padding",
    'Flax\'s default padding, "SAME", often adds an odd number of rows or columns at a stride of '
    "2, and puts the extra one at the end. PyTorch pads both ends alike.",
    Convention(
        "pads both ends alike",
        "torch.nn.Conv2d(features, features, 3, stride=2, padding=1)",
        "nn.Conv(features, (3, 3), strides=2, padding=1)",
    ),
    Convention(
        "pads the end more than the start",
        "F.conv2d(F.pad(x, (x.shape[3] % 2, 1, x.shape[2] % 2, 1)), weight, bias, stride=2)",
        'nn.Conv(features, (3, 3), strides=2, padding="SAME")',
    ),
)

TRANSPOSED_CONVOLUTION = Known(
    "transposed convolution",
    "PyTorch flips the kernel, top to bottom and left to right, and by default Flax does not. With "
    "transpose_kernel=True, Flax's kernel is PyTorch's weight permuted by (2, 3, 1, 0). For a "
    "kernel of size k, a padding of p in PyTorch is one of k − 1 − p in Flax.",
    Convention(
        "flips the kernel",
        "torch.nn.ConvTranspose2d(features, features, 3, stride=2)",
        'nn.ConvTranspose(features, (3, 3), (2, 2), padding="VALID", transpose_kernel=True)',
    ),
    Convention(
        "does not flip the kernel",
        "F.conv_transpose2d(x, weight.flip(2, 3), bias, stride=2)",
        'nn.ConvTranspose(features, (3, 3), (2, 2), padding="VALID")',
    ),
)

TRANSPOSED_PADDING = Known(
    "transposed convolution's padding",
    "By default PyTorch keeps every pixel that the kernel reaches. Flax trims the result to the "
    "input's size times the stride.",
    Convention(
        "keeps the whole result",
        "torch.nn.ConvTranspose2d(features, features, 3, stride=2)",
        TRANSPOSED_CONVOLUTION.of_torch.jax,
    ),
    Convention(
        "trims the result",
        "layer(x)[..., :-1, :-1]",
        "nn.ConvTranspose(features, (3, 3), (2, 2), transpose_kernel=True)",
    ),
)


def _pooling(name: str, module: str, function: str) -> Known:
    return Known(
        f"{name}'s stride",
        "By default PyTorch moves the window by its own width, and Flax by one pixel.",
        Convention(
            "moves by the window's width",
            f"torch.nn.{module}(2)",
            f"nn.{function}(x, (2, 2), strides=(2, 2))",
        ),
        Convention(
            "moves by one pixel", f"torch.nn.{module}(2, stride=1)", f"nn.{function}(x, (2, 2))"
        ),
    )


MAX_POOLING = _pooling("max pooling", "MaxPool2d", "max_pool")
AVERAGE_POOLING = _pooling("average pooling", "AvgPool2d", "avg_pool")

ATTENTION_MASK = Known(
    "attention's mask",
    "In PyTorch's MultiheadAttention, True in a mask hides a position. In Flax, False hides it. "
    "If a mask leaves a position nothing to attend to, as padding may, the two can still differ.",
    Convention(
        "hides where the mask is true",
        "layer(x, x, x, attn_mask=mask)[0]",
        "layer.apply(variables, x, mask=~mask)",
    ),
    Convention(
        "hides where the mask is false",
        "layer(x, x, x, attn_mask=~mask)[0]",
        "layer.apply(variables, x, mask=mask)",
    ),
)

BICUBIC = Known(
    "bicubic resizing",
    "PyTorch's cubic has a = −0.75 and repeats the edge. JAX's has a = −0.5 and leaves out what "
    "lies beyond the edge, as PyTorch's does with antialias=True.",
    Convention(
        "uses the cubic with a = −0.75",
        'F.interpolate(x, size, mode="bicubic")',
        """def resized(x, axis, new):
    old = x.shape[axis]
    at = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    near = np.floor(at) + np.arange(-1, 3)
    d = abs(near - at)
    cubic = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    weights = (cubic[..., None] * (near.clip(0, old - 1)[..., None] == np.arange(old))).sum(1)
    return (x.swapaxes(axis, -1) @ jax.numpy.asarray(weights.T, x.dtype)).swapaxes(axis, -1)
for axis, new in enumerate(shape):
    x = x if new == x.shape[axis] else resized(x, axis, new)
x""",
    ),
    Convention(
        "uses the cubic with a = −0.5",
        'F.interpolate(x, size, mode="bicubic", antialias=True)',
        'jax.image.resize(x, shape, "bicubic")',
    ),
)

BILINEAR = Known(
    "bilinear resizing",
    "JAX blurs an image before it shrinks it, and by default PyTorch does not.",
    Convention(
        "does not blur",
        'F.interpolate(x, size, mode="bilinear")',
        'jax.image.resize(x, shape, "bilinear", antialias=False)',
    ),
    Convention(
        "blurs first",
        'F.interpolate(x, size, mode="bilinear", antialias=True)',
        'jax.image.resize(x, shape, "bilinear")',
    ),
)

NEAREST = Known(
    "resizing to the nearest pixel",
    "PyTorch's \"nearest\" measures from the corners of the pixels, and JAX's from their centres.",
    Convention("measures from the corners", 'F.interpolate(x, size, mode="nearest")'),
    Convention(
        "measures from the centres",
        'F.interpolate(x, size, mode="nearest-exact")',
        'jax.image.resize(x, shape, "nearest")',
    ),
)

ADAMW = _setting(
    "AdamW's weight decay",
    "By default the weight decay is 0.01 in PyTorch, and 0.0001 in Optax.",
    (1e-2, 1e-4),
    "decays the weights by {value}",
    "torch.optim.AdamW(params, rate, weight_decay={value})",
    "optax.adamw(rate, weight_decay={value})",
)

RMSPROP = Known(
    "RMSprop",
    "By default PyTorch keeps 0.99 of the old mean of squared gradients at each step, and adds ε "
    "after the root. Optax keeps 0.9 and adds ε under the root, which PyTorch has no setting for.",
    Convention(
        "keeps {value} of the mean square, and adds ε after the root",
        "torch.optim.RMSprop(params, rate, alpha={value})",
        "optax.rmsprop(rate, decay={value}, eps_in_sqrt=False)",
        value=0.99,
    ),
    Convention(
        "keeps {value} of the mean square, and adds ε under the root",
        jax="optax.rmsprop(rate, decay={value})",
        value=0.9,
    ),
    nearest_torch="torch.optim.RMSprop(params, rate, alpha=0.9)",
)

ADAGRAD = Known(
    "Adagrad",
    "PyTorch starts the sum of squares at 0 and adds ε = 1e-10 after the root. Optax starts it at "
    "0.1 and adds ε = 1e-7 under the root. Optax has no setting for an ε after the root.",
    Convention(
        "starts the sum at 0",
        "torch.optim.Adagrad(params, rate)",
        "optax.adagrad(rate, initial_accumulator_value=0, eps=1e-20)",
    ),
    Convention(
        "starts the sum at 0.1",
        "torch.optim.Adagrad(params, rate, initial_accumulator_value=0.1 + 1e-7, eps=0)",
        "optax.adagrad(rate)",
    ),
)

AMSGRAD = Known(
    "AMSGrad",
    "Both divide by the root of the largest mean of squared gradients so far. Optax corrects that "
    "mean for its start at 0 before it takes the largest, and PyTorch after.",
    Convention(
        "takes the largest mean, and then corrects it",
        "torch.optim.Adam(params, rate, amsgrad=True)",
        """adam = optax.scale_by_adam()
def update(gradients, state, params=None):
    _, means = adam.update(gradients, state[0])
    largest = jax.tree.map(jnp.maximum, state[1], means.nu)
    m = optax.tree.bias_correction(means.mu, 0.9, means.count)
    v = optax.tree.bias_correction(largest, 0.999, means.count)
    return jax.tree.map(lambda m, v: -rate * m / (v**0.5 + 1e-8), m, v), (means, largest)
optax.GradientTransformation(lambda w: (adam.init(w), optax.tree.zeros_like(w)), update)""",
    ),
    Convention("corrects each mean, and then takes the largest", jax="optax.amsgrad(rate)"),
)

NADAM = Known(
    "NAdam",
    "PyTorch starts with half the momentum, and raises it over thousands of steps. Optax uses all "
    "of it from the first.",
    Convention("raises its momentum as it goes", "torch.optim.NAdam(params, rate)"),
    Convention(
        "keeps its momentum fixed",
        'torch.optim.NAdam(params, rate, momentum_decay=float("inf"))',
        "optax.nadam(rate)",
    ),
)

RADAM = Known(
    "RAdam",
    "PyTorch adds ε before it corrects the mean of squared gradients for its start at 0, and Optax "
    "after.",
    Convention(
        "adds ε before the correction",
        "torch.optim.RAdam(params, rate)",
        "optax.inject_hyperparams(optax.radam)(\n"
        "    rate, eps=lambda t: 1e-8 / (1 - 0.999 ** (t + 1)) ** 0.5\n"
        ")",
    ),
    Convention("adds ε after the correction", jax="optax.radam(rate)"),
)

RPROP = Known(
    "Rprop",
    "Optax takes the step that it worked out in the call before, so its first call moves nothing.",
    Convention("takes each step at once", "torch.optim.Rprop(params, rate)"),
    Convention("takes each step one call late", jax="optax.rprop(rate)"),
)

ADAFACTOR = Known(
    "Adafactor",
    "PyTorch always keeps just one mean of squared gradients for each row and each column of a "
    "weight's last two axes, which in a convolution's kernel are its height and width. Optax takes "
    "the two longest axes, and only if both are at least 128 long. PyTorch also caps the rate at "
    "1/√t in step t, and has another ε. No setting of Optax's does all that.",
    Convention(
        "keeps means by row and column for every matrix",
        "torch.optim.Adafactor(params, rate)",
        """def squares(g):  # PyTorch's last two axes are the first two of Flax's kernels
    return [(g**2).mean(axis, keepdims=True) for axis in (0, 1)] if g.ndim > 1 else [g**2]
def step(t, w, g, means):
    eps, v = jnp.finfo(w.dtype).eps, means[0]
    if g.ndim > 1:
        v = v * means[1] / v.mean(1, keepdims=True).clip(eps)
    u = g / v.clip(eps**2) ** 0.5
    size = jnp.minimum(rate, t**-0.5) * ((w**2).mean() ** 0.5).clip(1e-3)
    return -size * u / ((u**2).mean() ** 0.5).clip(1)
def update(gradients, state, params):
    t, new = state[0] + 1, jax.tree.map(squares, gradients)
    means = jax.tree.map(lambda a, b: (1 - t**-0.8) * a + t**-0.8 * b, state[1], new)
    return jax.tree.map(lambda *each: step(t, *each), params, gradients, means), (t, means)
optax.GradientTransformation(lambda w: (0.0, jax.tree.map(squares, w)), update)""",
    ),
    Convention("keeps a mean for each weight of a small matrix", jax="optax.adafactor(rate)"),
)

KNOWN = (
    *(GELU, LAYER_NORM, GROUP_NORM, RMS_NORM, VARIANCE, MOMENTUM, RUNNING_VARIANCE),
    *(SAME_PADDING, TRANSPOSED_CONVOLUTION, BICUBIC, BILINEAR, NEAREST, ADAMW, RMSPROP, ADAGRAD),
    *(CONVOLUTION, TRANSPOSED_PADDING, MAX_POOLING, AVERAGE_POOLING, ATTENTION_MASK),
    *(AMSGRAD, NADAM, RADAM, RPROP, ADAFACTOR),
)
