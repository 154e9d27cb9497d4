"""Which of the known habits a stretch of a program has, read from its steps."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from study.check.frameworks import Library
from study.check.ports import known
from study.check.ports.known import Habit, Known
from study.check.ports.record.journal import Intermediate, Made, origin
from study.check.ports.stretch import Stretch

_SQUARING = ("square", "integer_pow", "pow", "power", "mul", "multiply")
_FUSED_NORMS = ("native_layer_norm", "native_group_norm")


class Sighting(NamedTuple):
    """A habit, and the step that shows it."""

    habit: Habit
    step: Intermediate
    value: float | None = None  # of the habit's setting
    by_library: bool = True  # or else written out, so that the library's call is no advice

    @property
    def filled(self) -> Habit:
        return self.habit.filled(self.value)


Reader = Callable[[Stretch], Sighting | None]


def recognised(first: Stretch, second: Stretch) -> Iterator[tuple[Known, Sighting, Sighting]]:
    """The known differences in which each stretch has another habit."""
    for difference, read in _READERS.items():
        ours, theirs = read(first), read(second)
        if not (ours and theirs and (ours.by_library or theirs.by_library)):
            continue
        if ours.filled.does != theirs.filled.does:
            yield difference, ours, theirs


def _gelu(stretch: Stretch) -> Sighting | None:
    for step in stretch.computed:
        is_near = any(abs(number / 0.044715 - 1) < 1e-6 for number in step.numbers)
        if is_near or (step.operation == "gelu" and step.settings["approximate"] == "tanh"):
            return Sighting(known.GELU.of_jax, step)
        if step.operation in ("gelu", "erf", "erfc", "ndtr"):
            return Sighting(known.GELU.of_torch, step)
    return None


def _epsilon(difference: Known, layers: tuple[str, ...], stretch: Stretch) -> Sighting | None:
    for step in stretch.having("add", *_FUSED_NORMS, "_fused_rms_norm"):
        for number in (each for each in step.numbers if 0 < each <= 0.01):
            by_library = step.operation in layers or step.site.is_within(*layers)
            return Sighting(difference.of_torch, step, number, by_library)
    return None


def _variance(stretch: Stretch) -> Sighting | None:
    for step in stretch.computed:
        if (lost := _degrees_lost(step)) in (0, 1):
            habit = known.VARIANCE.of_torch if lost else known.VARIANCE.of_jax
            is_call = step.operation in ("var", "std") or step.site.is_within("_var")
            return Sighting(habit, step, by_library=is_call or lost == 1)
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


def _momentum(stretch: Stretch) -> Sighting | None:
    for step in stretch.having("running_mean", "running_var"):
        return Sighting(known.MOMENTUM.of_torch, step, step.numbers[0])
    for step in stretch.having("mul", "multiply"):
        is_new = step.parents and origin(step.parents[0]).operation in ("div", "max", "mean", "var")
        if is_new and len(step.numbers) == 1 and 0 < step.numbers[0] < 1:
            by_library = step.site.is_within("BatchNorm")
            return Sighting(known.MOMENTUM.of_jax, step, round(step.numbers[0], 7), by_library)
    return None


def _running_variance(stretch: Stretch) -> Sighting | None:
    for step in stretch.having("running_var"):
        return Sighting(known.RUNNING_VARIANCE.of_torch, step)
    for step in stretch.within("BatchNorm") if stretch.library is Library.JAX else ():
        return Sighting(known.RUNNING_VARIANCE.of_jax, step)
    return None


def _paddings(stretch: Stretch) -> Iterator[tuple[Intermediate, list]]:
    """Each plain convolution or pooling, with what it adds at both ends of each axis."""
    if stretch.having("constant_pad_nd", "pad") or transposed_convolution(stretch):
        return
    for step in stretch.computed:
        if isinstance(padding := step.settings.get("padding"), list | tuple):
            yield step, [(each, each) if isinstance(each, int) else each for each in padding]


def _uneven_padding(stretch: Stretch) -> Sighting | None:
    for step, padding in _paddings(stretch):
        if any(end == start + 1 for start, end in padding):
            return Sighting(known.SAME_PADDING.of_jax, step)
        if any(map(any, padding)):
            return Sighting(known.SAME_PADDING.of_torch, step, by_library=False)
    return None


def _any_padding(stretch: Stretch) -> Sighting | None:
    for step, padding in _paddings(stretch):
        is_padded = any(map(any, padding))
        if step.operation.startswith("conv") and not is_padded:
            return Sighting(known.CONVOLUTION.of_torch, step)
        if step.operation.startswith("conv") and set(_strides(step)) == {1}:
            return Sighting(known.CONVOLUTION.of_jax, step)
    return None


def _pooling(difference: Known, operations: tuple[str, str], stretch: Stretch) -> Sighting | None:
    for step in stretch.having(*operations):
        window = step.settings.get("kernel_size") or step.settings["window_dimensions"]
        strides = _strides(step) or window
        if max(strides) in (1, max(window)):
            return Sighting(difference.of_jax if max(strides) == 1 else difference.of_torch, step)
    return None


def _strides(step: Intermediate) -> Sequence[int]:
    return step.settings.get("stride") or step.settings.get("window_strides") or ()


def transposed_convolution(stretch: Stretch) -> Sighting | None:
    for step in stretch.having("convolution", "conv_general_dilated"):
        if step.settings.get("transposed"):
            return Sighting(known.TRANSPOSED_CONVOLUTION.of_torch, step)
        if step.site.is_within("conv_transpose") or max(step.settings.get("lhs_dilation", [1])) > 1:
            return Sighting(known.TRANSPOSED_CONVOLUTION.of_jax, step)
    return None


def _resizing(difference: Known, marks: tuple[tuple, tuple], stretch: Stretch) -> Sighting | None:
    """Each habit is marked by the names of PyTorch's kernel and of a function inside JAX."""
    for habit, names in zip((difference.of_torch, difference.of_jax), marks, strict=True):
        for step in [*stretch.having(*names), *stretch.within(*names)]:
            if not step.settings.get("align_corners"):
                return Sighting(habit, step)
    return None


def _adamw(stretch: Stretch) -> Sighting | None:
    for step in stretch.computed:
        if step.settings.get("optimiser's decoupled_weight_decay"):
            return Sighting(known.ADAMW.of_torch, step, step.settings["optimiser's weight_decay"])
        if step.operation == "mul" and step.numbers and step.site.is_within("add_decayed_weights"):
            return Sighting(known.ADAMW.of_jax, step, step.numbers[0])
    return None


def _rmsprop(stretch: Stretch) -> Sighting | None:
    for step in stretch.within("RMSprop"):
        return Sighting(known.RMSPROP.of_torch, step, step.settings.get("optimiser's alpha"))
    for step in stretch.within("scale_by_rms"):
        steps = [each for each in stretch.journal.steps if each.site.is_within("scale_by_rms")]
        share = next(
            x.numbers[0] for x in steps if x.operation == "mul" and x.made is Made.COMPUTED
        )
        under_root = any(each.operation == "rsqrt" for each in steps)
        habit = known.RMSPROP.of_jax if under_root else known.RMSPROP.of_torch
        return Sighting(habit, step, round(1 - share, 7))
    return None


def _adagrad(stretch: Stretch) -> Sighting | None:
    for step in stretch.within("Adagrad", "scale_by_rss"):
        steps = (x for x in stretch.journal.steps if x.site.is_within("Adagrad", "scale_by_rss"))
        start = next(x for x in steps if x.operation in ("add", "addcmul") and x.parents)
        is_raised = any(abs(number - 0.1) < 1e-6 for number in start.numbers)
        return Sighting(known.ADAGRAD.of_jax if is_raised else known.ADAGRAD.of_torch, step)
    return None


def _amsgrad(stretch: Stretch) -> Sighting | None:
    for step in stretch.computed:
        if step.settings.get("optimiser's amsgrad"):
            return Sighting(known.AMSGRAD.of_torch, step)
    return _optimiser(known.AMSGRAD, "", "scale_by_amsgrad", stretch)


def _nadam(stretch: Stretch) -> Sighting | None:
    for step in stretch.within("NAdam"):
        is_fixed = step.settings.get("optimiser's momentum_decay") == math.inf
        return Sighting(known.NADAM.of_jax if is_fixed else known.NADAM.of_torch, step)
    return _optimiser(known.NADAM, "", "scale_by_adam", stretch)


def _optimiser(
    difference: Known, in_torch: str, in_optax: str, stretch: Stretch
) -> Sighting | None:
    """One whose habit is its library's, and shows by the names of the functions that ran."""
    for habit, name in ((difference.of_torch, in_torch), (difference.of_jax, in_optax)):
        for step in stretch.within(name):
            return Sighting(habit, step)
    return None


_READERS: dict[Known, Reader] = {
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
