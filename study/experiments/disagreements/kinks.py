# ruff: noqa: E501
"""Where a case has no one true slope, the code that makes each framework choose as the other does.

Each pair is JAX code with PyTorch's slopes, and then PyTorch code with JAX's.
"""

JAX_HINGE = "jnp.where(x * y <= 1, 1 - x * y, 0)"
TORCH_HINGE = "torch.maximum(1 - x * y, torch.zeros_like(x))"

# fmt: off
OTHER_CHOICES = {
    "hinge loss": (JAX_HINGE, TORCH_HINGE),
    "cosine similarity": ("# The slopes still differ at lengths between 0 and 1e-8.\noptax.cosine_similarity(x, y, epsilon=1e-16)", ""),
    "leaky_relu": ("jnp.where(x > 0, x, 0.01 * x)", "torch.where(x >= 0, x, 0.01 * x)"),
    "hardtanh": ("jnp.where(abs(x) < 1, x, jnp.sign(x))", "torch.clip(x, -1, 1)"),
    "abs": ("x * jnp.sign(x)", "torch.where(x >= 0, x, -x)"),
    "clip": ("jnp.where((-1 <= x) & (x <= 1), x, jnp.clip(x, -1, 1))", "x.maximum(x.new_tensor(-1)).minimum(x.new_tensor(1))"),
    "max along an axis": ("jnp.take_along_axis(x, x.argmax(-1, keepdims=True), -1)[..., 0]", "torch.amax(x, -1)"),
}
# fmt: on
