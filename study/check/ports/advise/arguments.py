"""For a known difference, the arguments that make the user's own call do as the other's did.

Their values come from the two calls that ran. Where no argument does it, there is no advice.
"""

from collections.abc import Callable

from study.check.frameworks import Library
from study.check.ports import known
from study.check.ports.advise import recognise
from study.check.ports.advise.recognise import Usage
from study.check.ports.known import Known

# For a choice between two conventions: by library, the arguments for PyTorch's and for JAX's.
_SWITCHES: dict[Known, dict[Library, tuple[str, str]]] = {
    known.GELU: {
        Library.TORCH: ('approximate="none"', 'approximate="tanh"'),
        Library.JAX: ("approximate=False", "approximate=True"),
    },
    known.VARIANCE: {
        Library.TORCH: ("correction=1", "correction=0"),
        Library.JAX: ("ddof=1", "ddof=0"),
        Library.NUMPY: ("ddof=1", "ddof=0"),
    },
    known.BICUBIC: {Library.TORCH: ("antialias=False", "antialias=True")},
    known.BILINEAR: dict.fromkeys(
        [Library.TORCH, Library.JAX], ("antialias=False", "antialias=True")
    ),
    known.NEAREST: {Library.TORCH: ('mode="nearest"', 'mode="nearest-exact"')},
    known.NADAM: {Library.TORCH: ("", 'momentum_decay=float("inf")')},
    recognise.TRAINING: {
        Library.TORCH: (".train()", ".eval()"),
        Library.JAX: ("use_running_average=False", "use_running_average=True"),
    },
}
# For one number: its name in PyTorch and in JAX.
_NUMBERS = {
    **dict.fromkeys([known.LAYER_NORM, known.GROUP_NORM, known.RMS_NORM], ("eps", "epsilon")),
    known.MOMENTUM: ("momentum", "momentum"),
    known.ADAMW: ("weight_decay", "weight_decay"),
}


def advice(difference: Known, ours: Usage, theirs: Usage, library: Library) -> str:
    """What our side's call needs, or nothing if we can't tell."""
    if difference in _OF_SETTINGS:
        return _OF_SETTINGS[difference](ours, theirs, library)
    if difference in _NUMBERS and ours.value is not None and theirs.value is not None:
        if not ours.by_library:
            return in_place_of(theirs.value, ours.value) * (difference is not known.MOMENTUM)
        is_complement = difference is known.MOMENTUM and library is Library.JAX
        name = _NUMBERS[difference][library is Library.JAX]
        return f"{name}={1 - theirs.value if is_complement else theirs.value:.12g}"
    is_call = ours.step.operation == "gelu" or ours.step.site.is_within("gelu")
    if difference is known.GELU and not is_call:  # it is written out, and has no settings
        return getattr(theirs.convention, library.name.lower())
    switches = _SWITCHES.get(difference, {}).get(library, ("", ""))
    return switches[theirs.convention is difference.of_jax] * ours.has_arguments


def in_place_of(wanted: float, number: float) -> str:
    return f"{wanted:.12g} in place of {number:.12g}"


def _padding(ours: Usage, theirs: Usage, library: Library) -> str:
    padding = recognise.padding_of(theirs.step)
    if library is Library.JAX:
        return f"padding={padding}" if _is_spatial(ours) else ""
    is_even = all(start == end for start, end in padding)
    return f"padding={tuple(start for start, _ in padding)}" if is_even else ""


def _strides(ours: Usage, theirs: Usage, library: Library) -> str:
    name = "strides" if library is Library.JAX else "stride"
    return f"{name}={recognise.strides_of(theirs.step)}" if _is_spatial(ours) else ""


def _is_spatial(usage: Usage) -> bool:
    """Whether the call takes a value for each axis of the image, and not for the batch's too."""
    return not usage.step.operation.startswith("reduce_window") or usage.step.site.is_within("pool")


def _rmsprop(_ours: Usage, theirs: Usage, library: Library) -> str:
    under_root = theirs.convention is known.RMSPROP.of_jax
    if library is Library.JAX:
        return f"decay={theirs.value:.12g}, eps_in_sqrt={under_root}"
    return "" if under_root else f"alpha={theirs.value:.12g}"


_OF_SETTINGS: dict[Known, Callable[[Usage, Usage, Library], str]] = {
    **dict.fromkeys([known.SAME_PADDING, known.CONVOLUTION], _padding),
    **dict.fromkeys([known.MAX_POOLING, known.AVERAGE_POOLING], _strides),
    known.RMSPROP: _rmsprop,
}
