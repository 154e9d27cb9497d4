from jax import Array


def by_rows(w: Array, X: Array, y: Array) -> Array:
    """A product and a sum, which the compiler makes one loop of. It can beat @ on a tall table."""
    return (((X * w).sum(axis=1) - y) ** 2).mean() / 2


def transposed(w: Array, XT: Array, y: Array) -> Array:
    """JAX has only row-major arrays, so it takes a column-major X as its transpose."""
    return ((w @ XT - y) ** 2).mean() / 2
