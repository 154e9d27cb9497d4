"""The implementations of least squares."""

from dataclasses import replace

from study.check import frameworks
from study.fit.implementation import Idiom, Implementation, three_ways
from study.results.cost import Kind

_IDIOMS, _GRAM, _JIT = "implementations.idioms", "implementations.gram_form", ("jit(grad)",)
_OF_JAX = (
    Idiom("by rows", f"{_IDIOMS}.with_jax:by_rows", _JIT),
    Idiom("on Xᵀ", f"{_IDIOMS}.with_jax:transposed", _JIT, transposed=True),
    Idiom("of the Gram form", f"{_GRAM}:loss", _JIT, f"{_GRAM}:prepare"),
    Idiom("of the Gram form", f"{_GRAM}:loss", _JIT, f"{_GRAM}:prepare_transposed", True),
)
_OF_TORCH = (
    Idiom("with mse_loss", f"{_IDIOMS}.with_torch:built_in", ("autograd.grad",)),
    Idiom("of the Gram form", f"{_GRAM}:loss", ("autograd.grad",), f"{_GRAM}:prepare"),
)

BY_HAND, JAX, TORCH = three_ways("implementations")
STUDIED = (BY_HAND, replace(JAX, idioms=_OF_JAX), replace(TORCH, idioms=_OF_TORCH))

_ALONE = replace(BY_HAND, loss=None)
BY_COORDINATE = {
    BY_HAND: replace(_ALONE, name="By hand, by coordinate", gradient="gradient_by_coordinate")
}
FUSED = Implementation("Fused", "implementations.fused", kind=Kind.TUNED, loss=None)
FUSED_ON_GPU = Implementation(
    "Fused, Triton", "implementations.fused.gpu", frameworks.torch, Kind.TUNED, loss=None
)
GRAM_FORM = Implementation("Gram form", _GRAM, kind=Kind.PREPARED, loss=None, prepare="prepare")
