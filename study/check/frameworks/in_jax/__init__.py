"""JAX: one interpreter of a jaxpr, with a handler each to widen, replay, edit and limit it."""
