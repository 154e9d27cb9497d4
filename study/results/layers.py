"""The part of a run's record that holds the layers of torch.nn to those of Flax.

Each pair holds JAX's side and then PyTorch's.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from study.results.float32 import Float32Trial


class LayerMatch(StrEnum):
    """In float64, at one ordinary input."""

    SAME = "same"  # in outputs and gradients
    OTHER_SHAPE = "other shape"  # of the output
    DIFFERENT = "different"


@dataclass(frozen=True)
class LayerLine:
    """Code in one framework that is meant to do as the other's default does."""

    framework: str
    code: str
    confirmed: bool
    weights: str = ""  # as in ComparedLayer, if the line needs the weights laid out otherwise
    trials: list[Float32Trial] = field(default_factory=list)  # against the other's default


@dataclass(frozen=True)
class ComparedLayer:
    name: str
    calls: list[str]
    weights: str  # code for Flax's variables, from PyTorch's `w`; empty if there are none
    input_shape: tuple[int, ...]  # these are in PyTorch's order of axes
    output_shapes: list[tuple[int, ...]]
    with_slopes: bool  # whether gradients were compared too
    match: LayerMatch
    digits: int | None  # that the two share in float64, if they are the same
    gap: float | None  # between the outputs, as a share of their size, if they are different
    cause: str  # empty if they are the same
    lines: list[LayerLine]
    trials: list[Float32Trial] = field(default_factory=list)  # if they are the same in float64
    float32_cause: str = ""  # if Flax's call lost digits in a trial, here or of a line
    float32_line: LayerLine | None = None  # that keeps them, if no other line is needed


@dataclass(frozen=True)
class InitialScale:
    """What a new layer's random weights look like."""

    name: str
    calls: list[str]
    spreads: dict[str, list[float]]  # the standard deviations of the weights, and of the biases
    differ: bool
    cause: str  # empty if they don't
    lines: list[LayerLine]


@dataclass(frozen=True)
class Layers:
    flax: str | None  # its version, if it is installed
    sizes: dict[str, int]  # the names in the calls
    compared: list[ComparedLayer]
    initial_sizes: dict[str, int]
    initial_scales: list[InitialScale]
    left_out: dict[str, str]  # each with the reason
