# ruff: noqa: E501
"""The layers that torch.nn and Flax both have, each with nothing set that has a default.

Each is source text, so that the code which the guide shows is the code that ran. What to write
where two differ is not here: it is in the table that `assert_same` advises from.
"""

from dataclasses import dataclass

from study.check.ports import known
from study.check.ports.known import Known

SIZES = {"features": 4, "groups": 2, "heads": 2}
ROWS, SEQUENCES, IMAGES = (6, 4), (2, 3, 4), (2, 4, 6, 7)  # shapes of x, as PyTorch takes it
# For each, one with another rank or with sides of the other parity.
SECOND_SHAPES = {ROWS: (3, 4, 4), SEQUENCES: (3, 5, 4), IMAGES: (3, 4, 5, 12)}
RESIZED = (4, 9)  # so that one side shrinks and the other grows
JAX_USE, TORCH_USE = "layer.apply(variables, x)", "layer(x)"


@dataclass(frozen=True)
class Layer:
    name: str
    jax: str  # these two give a layer, or else the result for x
    torch: str
    shape: tuple[int, ...]
    weights: str = ""  # it sets Flax's `variables`, from PyTorch's state dict `w` in NumPy
    difference: Known | None = None
    jax_use: str = JAX_USE
    torch_use: str = TORCH_USE
    weights_for_line: str = ""  # if the line in Flax needs others
    with_slopes: bool = True  # a running average is not trained, so it has none
    float32_line: str = ""  # Flax's call without FAST_VARIANCE, if nothing else differs

    @property
    def needs_flax(self) -> bool:
        return self.jax.startswith("nn.")

    @property
    def has_channels(self) -> bool:
        """Whether the features are x's second axis in PyTorch, and its last in JAX."""
        return self.shape == IMAGES or "BatchNorm" in self.torch

    @property
    def has_fast_variance(self) -> bool:
        return self.jax.startswith(("nn.BatchNorm", "nn.GroupNorm", "nn.LayerNorm"))

    @property
    def as_shown(self) -> list[str]:
        """Both calls, with their uses if either is not the plain one."""
        if (self.jax_use, self.torch_use) == (JAX_USE, TORCH_USE):
            return [self.jax, self.torch]
        return [f"layer = {self.jax}\n{self.jax_use}", f"layer = {self.torch}\n{self.torch_use}"]


def _params(entries: str) -> str:
    return f"variables = {{'params': {{{entries}}}}}"


BIAS = "'bias': w['bias']"
SCALE_AND_BIAS = f"'scale': w['weight'], {BIAS}"
KERNEL = _params(f"'kernel': w['weight'].transpose(2, 3, 1, 0), {BIAS}")
BATCH_NORM = f"""stats = {{'mean': w['running_mean'], 'var': w['running_var']}}
variables = {{'params': {{{SCALE_AND_BIAS}}}, 'batch_stats': stats}}"""
ATTENTION = """kernels = w['in_proj_weight'].reshape(3, heads, -1, features).transpose(0, 3, 1, 2)
biases = w['in_proj_bias'].reshape(3, heads, -1)
params = {name: {'kernel': kernels[k], 'bias': biases[k]} for k, name in enumerate(['query', 'key', 'value'])}
params['out'] = {'kernel': w['out_proj.weight'].T.reshape(heads, -1, features), 'bias': w['out_proj.bias']}
variables = {'params': params}"""
LSTM = """biases = w['bias_ih_l0'] + w['bias_hh_l0']  # Flax has one bias for PyTorch's two
cell = {}
for k, gate in enumerate('ifgo'):
    rows = slice(k * features, (k + 1) * features)
    cell['i' + gate] = {'kernel': w['weight_ih_l0'][rows].T}
    cell['h' + gate] = {'kernel': w['weight_hh_l0'][rows].T, 'bias': biases[rows]}
variables = {'params': {'cell': cell}}"""
FAST_VARIANCE = "By default (use_fast_variance=True), Flax takes a variance as mean(x²) − mean(x)². Where the mean is large beside the spread, as in a column of years, that cancels most of float32's digits."
UPDATED = "layer.apply(variables, x, mutable='batch_stats')[1]['batch_stats']"

# fmt: off
LAYERS = (
    Layer("linear", "nn.Dense(features)", "torch.nn.Linear(features, features)", ROWS, _params(f"'kernel': w['weight'].T, {BIAS}")),
    Layer("convolution", "nn.Conv(features, (3, 3))", "torch.nn.Conv2d(features, features, 3)", IMAGES, KERNEL, known.CONVOLUTION),
    Layer("convolution with a stride", "nn.Conv(features, (3, 3), strides=2)", "torch.nn.Conv2d(features, features, 3, stride=2, padding=1)", IMAGES, KERNEL, known.SAME_PADDING),
    Layer("transposed convolution", "nn.ConvTranspose(features, (3, 3), (2, 2), padding='VALID')", "torch.nn.ConvTranspose2d(features, features, 3, stride=2)", IMAGES, _params(f"'kernel': w['weight'].transpose(2, 3, 0, 1), {BIAS}"), known.TRANSPOSED_CONVOLUTION, weights_for_line=KERNEL),
    Layer("transposed convolution's padding", "nn.ConvTranspose(features, (3, 3), (2, 2), transpose_kernel=True)", "torch.nn.ConvTranspose2d(features, features, 3, stride=2)", IMAGES, KERNEL, known.TRANSPOSED_PADDING),
    Layer("max pooling", "nn.max_pool(x, (2, 2))", "torch.nn.MaxPool2d(2)", IMAGES, difference=known.MAX_POOLING),
    Layer("average pooling", "nn.avg_pool(x, (2, 2))", "torch.nn.AvgPool2d(2)", IMAGES, difference=known.AVERAGE_POOLING),
    Layer("layer norm", "nn.LayerNorm()", "torch.nn.LayerNorm(features)", ROWS, _params(SCALE_AND_BIAS), known.LAYER_NORM),
    Layer("group norm", "nn.GroupNorm(groups)", "torch.nn.GroupNorm(groups, features)", IMAGES, _params(SCALE_AND_BIAS), known.GROUP_NORM),
    Layer("RMS norm", "nn.RMSNorm()", "torch.nn.RMSNorm(features)", ROWS, _params("'scale': w['weight']"), known.RMS_NORM),
    Layer("batch norm in evaluation", "nn.BatchNorm(use_running_average=True)", "torch.nn.BatchNorm1d(features).eval()", ROWS, BATCH_NORM),
    Layer("batch norm in training", "nn.BatchNorm(use_running_average=False)", "torch.nn.BatchNorm1d(features)", ROWS, BATCH_NORM, jax_use="layer.apply(variables, x, mutable='batch_stats')[0]", float32_line="nn.BatchNorm(use_running_average=False, use_fast_variance=False)"),
    Layer("batch norm's running mean", "nn.BatchNorm(use_running_average=False)", "torch.nn.BatchNorm1d(features)", ROWS, BATCH_NORM, known.MOMENTUM, f"{UPDATED}['mean']", "layer(x)\nlayer.running_mean", with_slopes=False),
    Layer("batch norm's running variance", "nn.BatchNorm(use_running_average=False, momentum=0.9)", "torch.nn.BatchNorm1d(features)", ROWS, BATCH_NORM, known.RUNNING_VARIANCE, f"{UPDATED}['var']", "layer(x)\nlayer.running_var", with_slopes=False),
    Layer("attention", "nn.MultiHeadDotProductAttention(heads)", "torch.nn.MultiheadAttention(features, heads, batch_first=True)", SEQUENCES, ATTENTION, torch_use="layer(x, x, x)[0]"),
    Layer("attention with a mask", "nn.MultiHeadDotProductAttention(heads)", "torch.nn.MultiheadAttention(features, heads, batch_first=True)", SEQUENCES, ATTENTION, known.ATTENTION_MASK, known.ATTENTION_MASK.of_jax.jax, known.ATTENTION_MASK.of_torch.torch),
    Layer("LSTM", "nn.RNN(nn.LSTMCell(features))", "torch.nn.LSTM(features, features, batch_first=True)", SEQUENCES, LSTM, torch_use="layer(x)[0]"),
    Layer("resizing, nearest", "jax.image.resize(x, shape, 'nearest')", "F.interpolate(x, size, mode='nearest')", IMAGES, difference=known.NEAREST),
    Layer("resizing, bilinear", "jax.image.resize(x, shape, 'bilinear')", "F.interpolate(x, size, mode='bilinear')", IMAGES, difference=known.BILINEAR),
    Layer("resizing, bicubic", "jax.image.resize(x, shape, 'bicubic')", "F.interpolate(x, size, mode='bicubic')", IMAGES, difference=known.BICUBIC),
)
# fmt: on
