"""The implementations of least squares."""

from dataclasses import replace

from study import frameworks
from study.frameworks.implementation import Idiom, Implementation, three_ways
from study.results import Kind

BY_ROWS = Idiom("by rows", "implementations.idioms:by_rows", ("jit(grad)",))
BUILT_IN = Idiom("with mse_loss", "implementations.idioms:built_in", ("autograd.grad",))

BY_HAND, JAX, TORCH = three_ways("implementations")
STUDIED = (BY_HAND, replace(JAX, idioms=(BY_ROWS,)), replace(TORCH, idioms=(BUILT_IN,)))

_ALONE = replace(BY_HAND, loss=None)
BY_COORDINATE = {
    BY_HAND: replace(_ALONE, name="By hand, by coordinate", gradient="gradient_by_coordinate")
}
FUSED = Implementation("Fused", "implementations.fused", kind=Kind.TUNED, loss=None)
FUSED_ON_GPU = Implementation(
    "Fused, Triton", "implementations.fused.gpu", frameworks.torch, Kind.TUNED, loss=None
)
GRAM_FORM = Implementation(
    "Gram form", "implementations.gram_form", kind=Kind.PREPARED, loss=None, prepare="prepare"
)
