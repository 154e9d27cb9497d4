# ruff: noqa: E501
"""Where a case has no one true slope, the code that makes each framework choose as the other does.

Each pair is JAX code with PyTorch's slopes, and then PyTorch code with JAX's.
"""

import torch


def _clamp_has_a_slope_at_its_bound() -> bool:
    """It has in PyTorch 2.13, and not in 2.16."""
    x = torch.zeros((), requires_grad=True)
    return bool(torch.autograd.grad(x.clamp(0, 1), x)[0])


WITHIN = "<=" if _clamp_has_a_slope_at_its_bound() else "<"
JAX_HINGE = f"jnp.where(x * y {WITHIN} 1, 1 - x * y, 0)"
TORCH_HINGE = "torch.maximum(1 - x * y, torch.zeros_like(x))"

# fmt: off
OTHER_CHOICES = {
    "hinge loss": (JAX_HINGE, TORCH_HINGE),
    "cosine similarity": ("# The slopes still differ at lengths between 0 and 1e-8.\noptax.cosine_similarity(x, y, epsilon=1e-16)", ""),
    "leaky_relu": ("jnp.where(x > 0, x, 0.01 * x)", "torch.where(x >= 0, x, 0.01 * x)"),
    "hardtanh": ("jnp.where(abs(x) < 1, x, jnp.sign(x))", "torch.where(abs(x) <= 1, x, x.sign())"),
    "abs": ("x * jnp.sign(x)", "torch.where(x >= 0, x, -x)"),
    "clip": (f"jnp.where(abs(x) {WITHIN} 1, x, jnp.sign(x))", "x.maximum(x.new_tensor(-1)).minimum(x.new_tensor(1))"),
    "max along an axis": ("jnp.take_along_axis(x, x.argmax(-1, keepdims=True), -1)[..., 0]", "torch.amax(x, -1)"),
}
# fmt: on
