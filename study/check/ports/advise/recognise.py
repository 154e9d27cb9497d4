"""Which of the known conventions a region of a program has, read from its steps."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from study.check.frameworks import Library
from study.check.ports import known
from study.check.ports.known import Convention, Known
from study.check.ports.locate.region import Region
from study.check.ports.record.journal import Intermediate, Made, origin

_SQUARING = ("square", "integer_pow", "pow", "power", "mul", "multiply")
_FUSED_NORMS = ("native_layer_norm", "native_group_norm")
_INTO_ROWS = ("embedding_dense_backward", "scatter-add", "index_put")  # the way back of a lookup

# Differences in how the libraries are called, which the table of their defaults has no place for.
TRAINING = Known(
    "batch norm's mode",
    "A batch norm uses the batch's own mean and variance in training, and its running averages in "
    "evaluation. PyTorch and Flax's NNX both start in training mode.",
    Convention("is in training mode"),
    Convention("is in evaluation mode"),
)
CLIPPING = Known(
    "clipping by the norm",
    "PyTorch's `clip_grad_norm_` adds 1e-6 to the norm, and Optax does not. No setting changes it.",
    Convention("divides by the norm plus 1e-6"),
    Convention("divides by the norm"),
)
RATE = Known(
    "the learning rate",
    "If it follows a schedule, compare the two schedules' lengths and first steps.",
    Convention("takes a step at the rate {value}"),
    Convention("takes a step at the rate {value}"),
)
DECAYED = Known(
    "which weights decay",
    "PyTorch sets the decay for each group of parameters. Optax's `adamw` takes a `mask`, which is "
    "true for the weights that decay.",
    Convention("decays this weight"),
    Convention("does not decay this weight"),
)
PADDING_ROW = Known(
    "the embedding's padding row",
    "PyTorch gives the row at `padding_idx` no gradient, and JAX's embeddings have no such "
    "setting. It shows only where the input has that token.",
    Convention("gives the padding row no gradient"),
    Convention("gives every row its gradient"),
)


class Usage(NamedTuple):
    """A convention, and the step that shows it."""

    convention: Convention
    step: Intermediate
    value: float | None = None  # of the convention's setting
    by_library: bool = True  # or else written out
    has_arguments: bool = True  # whether the user's call can be told to do otherwise

    @property
    def does(self) -> str:
        return self.convention.filled(self.value).does


Reader = Callable[[Region], Usage | None]


def recognised(first: Region, second: Region) -> Iterator[tuple[Known, Usage, Usage]]:
    """The known differences in which each region has another convention."""
    for difference, read in _READERS.items():
        ours, theirs = read(first), read(second)
        if not (ours and theirs and (ours.by_library or theirs.by_library)):
            continue
        if ours.does != theirs.does:
            yield difference, ours, theirs
            if difference in (TRAINING, DECAYED):  # which explain all that follows
                return


def _gelu(region: Region) -> Usage | None:
    for step in region.computed:
        is_near = any(abs(number / 0.044715 - 1) < 1e-6 for number in step.numbers)
        if is_near or (step.operation == "gelu" and step.settings["approximate"] == "tanh"):
            return Usage(known.GELU.of_jax, step)
        if step.operation in ("gelu", "erf", "erfc", "ndtr"):
            return Usage(known.GELU.of_torch, step)
    return None


def _epsilon(difference: Known, layers: tuple[str, ...], region: Region) -> Usage | None:
    for step in region.having("add", *_FUSED_NORMS, "_fused_rms_norm"):
        for number in (each for each in step.numbers if 0 < each <= 0.01):
            by_library = step.operation in layers or step.site.is_within(*layers)
            return Usage(difference.of_torch, step, number, by_library)
    return None


def _variance(region: Region) -> Usage | None:
    for step in region.computed:
        if (lost := _degrees_lost(step)) in (0, 1):
            convention = known.VARIANCE.of_torch if lost else known.VARIANCE.of_jax
            is_call = step.operation in ("var", "std") or step.site.is_within("_var")
            return Usage(convention, step, None, is_call or lost == 1, has_arguments=is_call)
    return None


def _degrees_lost(step: Intermediate) -> float | None:
    """By how much less than n it divides a sum of n squares, if that is what it does."""
    if step.operation in ("var", "std", "var_mean", "std_mean"):
        if "correction" in step.settings:
            return 1 if step.settings["correction"] is None else step.settings["correction"]
        return step.settings.get("ddof", 0)
    if step.operation in _FUSED_NORMS:
        return 0
    parent = origin(step.parents[0]) if step.parents else step
    if step.operation == "mean" and parent.operation in _SQUARING:
        return 0
    is_of_sum = parent.operation in ("sum", "reduce_sum") and parent.parents and step.numbers
    if step.operation in ("div", "divide") and is_of_sum:
        squares = parent.parents[0]
        if origin(squares).operation in _SQUARING:
            return squares.size / parent.size - step.numbers[0]
    return None


def _momentum(region: Region) -> Usage | None:
    for step in region.having("running_mean", "running_var"):
        return Usage(known.MOMENTUM.of_torch, step, step.numbers[0])
    for step in region.having("mul", "multiply"):
        is_new = step.parents and origin(step.parents[0]).operation in ("div", "max", "mean", "var")
        if is_new and len(step.numbers) == 1 and 0 < step.numbers[0] < 1:
            by_library = step.site.is_within("BatchNorm")
            return Usage(known.MOMENTUM.of_jax, step, round(step.numbers[0], 7), by_library)
    return None


def _training(region: Region) -> Usage | None:
    for step in region.computed:
        is_flax = region.library is Library.JAX and step.site.is_within("BatchNorm")
        if step.operation == "native_batch_norm" or is_flax:
            trains = step.settings.get("training") or _has_run(region, step, "_compute_stats")
            return Usage(TRAINING.of_torch if trains else TRAINING.of_jax, step)
    return None


def _has_run(region: Region, step: Intermediate, function: str) -> bool:
    """Whether the line of a step has been through a library's function."""
    steps = (x for x in region.journal.steps if x.site.place == step.site.place)
    return any(x.site.is_within(function) for x in steps)


def _running_variance(region: Region) -> Usage | None:
    for step in region.having("running_var"):
        return Usage(known.RUNNING_VARIANCE.of_torch, step)
    for step in region.within("BatchNorm") if region.library is Library.JAX else ():
        return Usage(known.RUNNING_VARIANCE.of_jax, step)
    return None


def padding_of(step: Intermediate) -> tuple[tuple[int, int], ...]:
    """What a convolution or a pooling adds at both ends of each axis of the image."""
    padding = _by_axis(step, step.settings["padding"])
    return tuple((x, x) if isinstance(x, int) else (int(x[0]), int(x[1])) for x in padding)


def strides_of(step: Intermediate) -> tuple[int, ...]:
    settings = step.settings
    strides = settings.get("stride") or settings.get("window_strides") or settings["kernel_size"]
    return tuple(_by_axis(step, strides))


def _by_axis(step: Intermediate, setting: Sequence) -> Sequence:
    """A setting for each axis of the image. JAX's pooling has one for every other axis too."""
    if window := step.settings.get("window_dimensions"):
        return [each for each, width in zip(setting, window, strict=True) if width > 1]
    return list(setting) * (2 if "2d" in step.operation and len(setting) == 1 else 1)


def _paddings(region: Region) -> Iterator[tuple[Intermediate, tuple]]:
    """Each plain convolution or pooling, with its padding."""
    is_padded_before = any("pad" in x.operation for x in [*region.steps, *region.operands])
    if is_padded_before or transposed_convolution(region):
        return
    for step in region.computed:
        if isinstance(step.settings.get("padding"), list | tuple) and not step.is_backward:
            yield step, padding_of(step)


def _uneven_padding(region: Region) -> Usage | None:
    for step, padding in _paddings(region):
        if any(end == start + 1 for start, end in padding):
            return Usage(known.SAME_PADDING.of_jax, step)
        if any(map(any, padding)):
            return Usage(known.SAME_PADDING.of_torch, step, by_library=False)
    return None


def _any_padding(region: Region) -> Usage | None:
    for step, padding in _paddings(region):
        is_padded = any(map(any, padding))
        if step.operation.startswith("conv") and not is_padded:
            return Usage(known.CONVOLUTION.of_torch, step)
        if step.operation.startswith("conv") and set(strides_of(step)) == {1}:
            return Usage(known.CONVOLUTION.of_jax, step)
    return None


def _pooling(difference: Known, operations: tuple[str, str], region: Region) -> Usage | None:
    for step in region.having(*operations):
        window = step.settings.get("kernel_size") or step.settings["window_dimensions"]
        strides = strides_of(step)
        if max(strides) in (1, max(window)):
            return Usage(difference.of_jax if max(strides) == 1 else difference.of_torch, step)
    return None


def transposed_convolution(region: Region) -> Usage | None:
    for step in region.having("convolution", "conv_general_dilated"):
        if step.settings.get("transposed"):
            return Usage(known.TRANSPOSED_CONVOLUTION.of_torch, step)
        if step.site.is_within("conv_transpose") or max(step.settings.get("lhs_dilation", [1])) > 1:
            return Usage(known.TRANSPOSED_CONVOLUTION.of_jax, step)
    return None


def _resizing(difference: Known, marks: tuple[tuple, tuple], region: Region) -> Usage | None:
    """Each convention is marked by the names of PyTorch's kernel and of a function inside JAX."""
    for convention, names in zip((difference.of_torch, difference.of_jax), marks, strict=True):
        for step in [*region.having(*names), *region.within(*names)]:
            if not step.settings.get("align_corners"):
                return Usage(convention, step)
    return None


def _adamw(region: Region) -> Usage | None:
    for step in region.computed:
        if step.settings.get("optimiser's decoupled_weight_decay"):
            return Usage(known.ADAMW.of_torch, step, step.settings["optimiser's weight_decay"])
        if step.operation == "mul" and step.numbers and step.site.is_within("add_decayed_weights"):
            return Usage(known.ADAMW.of_jax, step, step.numbers[0])
    return None


def _decayed(region: Region) -> Usage | None:
    """Only where the first's or the second's weights don't all decay alike."""
    for step in region.computed:
        if step.settings.get("optimiser's decoupled_weight_decay"):
            decays = {x.settings.get("optimiser's weight_decay") for x in region.journal.steps}
            convention = (
                DECAYED.of_torch if step.settings["optimiser's weight_decay"] else DECAYED.of_jax
            )
            return Usage(convention, step, by_library=len(decays - {None}) > 1)
    for step in region.within("add_decayed_weights", "apply_updates"):
        is_decayed = any(any(x.numbers) for x in region.within("add_decayed_weights"))
        convention = DECAYED.of_torch if is_decayed else DECAYED.of_jax
        return Usage(
            convention,
            step,
            by_library=any(x.site.is_within("masked") for x in region.journal.steps),
        )
    return None


def _rate(region: Region) -> Usage | None:
    for step in region.computed:
        if isinstance(rate := step.settings.get("optimiser's lr"), float):
            return Usage(RATE.of_torch, step, float(f"{rate:.6g}"))
        if step.numbers and step.site.is_within("scale_by_schedule", "scale"):
            return Usage(RATE.of_jax, step, float(f"{abs(step.numbers[0]):.6g}"))
    return None


def _padding_row(region: Region) -> Usage | None:
    """A table's gradient that lacks that row agrees, as the other program has all its numbers."""
    steps = (x for x in [*region.steps, *region.operands] if x.is_backward)
    for step in (x for x in steps if x.operation in _INTO_ROWS):
        if step.settings.get("padding_idx", -1) < 0:
            return Usage(PADDING_ROW.of_jax, step, by_library=False)
        if region.matching.agrees(region.side, step):
            return Usage(PADDING_ROW.of_torch, step)
    return None


def _clipping(region: Region) -> Usage | None:
    for step in region.within("clip_grad_norm_"):
        return Usage(CLIPPING.of_torch, step)
    return _optimiser(CLIPPING, "", "clip_by_global_norm", region)


def _rmsprop(region: Region) -> Usage | None:
    for step in region.within("RMSprop"):
        return Usage(known.RMSPROP.of_torch, step, step.settings.get("optimiser's alpha"))
    for step in region.within("scale_by_rms"):
        steps = [each for each in region.journal.steps if each.site.is_within("scale_by_rms")]
        share = next(
            x.numbers[0] for x in steps if x.operation == "mul" and x.made is Made.COMPUTED
        )
        under_root = any(each.operation == "rsqrt" for each in steps)
        convention = known.RMSPROP.of_jax if under_root else known.RMSPROP.of_torch
        return Usage(convention, step, round(1 - share, 7))
    return None


def _adagrad(region: Region) -> Usage | None:
    for step in region.within("Adagrad", "scale_by_rss"):
        steps = (x for x in region.journal.steps if x.site.is_within("Adagrad", "scale_by_rss"))
        start = next(x for x in steps if x.operation in ("add", "addcmul") and x.parents)
        is_raised = any(abs(number - 0.1) < 1e-6 for number in start.numbers)
        return Usage(known.ADAGRAD.of_jax if is_raised else known.ADAGRAD.of_torch, step)
    return None


def _amsgrad(region: Region) -> Usage | None:
    for step in region.computed:
        if step.settings.get("optimiser's amsgrad"):
            return Usage(known.AMSGRAD.of_torch, step)
    return _optimiser(known.AMSGRAD, "", "scale_by_amsgrad", region)


def _nadam(region: Region) -> Usage | None:
    for step in region.within("NAdam"):
        is_fixed = step.settings.get("optimiser's momentum_decay") == math.inf
        return Usage(known.NADAM.of_jax if is_fixed else known.NADAM.of_torch, step)
    return _optimiser(known.NADAM, "", "scale_by_adam", region)


def _optimiser(difference: Known, in_torch: str, in_optax: str, region: Region) -> Usage | None:
    """One whose convention is its library's, and shows by the names of the functions that ran."""
    for convention, name in ((difference.of_torch, in_torch), (difference.of_jax, in_optax)):
        for step in region.within(name):
            return Usage(convention, step)
    return None


_READERS: dict[Known, Reader] = {
    TRAINING: _training,
    DECAYED: _decayed,
    RATE: _rate,
    CLIPPING: _clipping,
    PADDING_ROW: _padding_row,
    known.GELU: _gelu,
    known.LAYER_NORM: partial(_epsilon, known.LAYER_NORM, ("LayerNorm", "native_layer_norm")),
    known.GROUP_NORM: partial(_epsilon, known.GROUP_NORM, ("GroupNorm", "native_group_norm")),
    known.RMS_NORM: partial(_epsilon, known.RMS_NORM, ("RMSNorm", "rms_norm")),
    known.VARIANCE: _variance,
    known.MOMENTUM: _momentum,
    known.RUNNING_VARIANCE: _running_variance,
    known.SAME_PADDING: _uneven_padding,
    known.CONVOLUTION: _any_padding,
    known.MAX_POOLING: partial(
        _pooling, known.MAX_POOLING, ("max_pool2d_with_indices", "reduce_window_max")
    ),
    known.AVERAGE_POOLING: partial(
        _pooling, known.AVERAGE_POOLING, ("avg_pool2d", "reduce_window_sum")
    ),
    known.BICUBIC: partial(
        _resizing,
        known.BICUBIC,
        (
            ("upsample_bicubic2d", "_fill_opencv_cubic_kernel"),
            ("_upsample_bicubic2d_aa", "_fill_keys_cubic_kernel"),
        ),
    ),
    known.BILINEAR: partial(
        _resizing,
        known.BILINEAR,
        (("upsample_bilinear2d",), ("_upsample_bilinear2d_aa", "_fill_triangle_kernel")),
    ),
    known.NEAREST: partial(
        _resizing,
        known.NEAREST,
        (("upsample_nearest2d",), ("_upsample_nearest_exact2d", "_resize_nearest")),
    ),
    known.ADAMW: _adamw,
    known.RMSPROP: _rmsprop,
    known.ADAGRAD: _adagrad,
    known.AMSGRAD: _amsgrad,
    known.NADAM: _nadam,
    known.RADAM: partial(_optimiser, known.RADAM, "RAdam", "scale_by_radam"),
    known.RPROP: partial(_optimiser, known.RPROP, "Rprop", "scale_by_rprop"),
}
