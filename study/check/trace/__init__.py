"""Any function, run again in ball arithmetic: its true value, and its true derivative.

A ball is a midpoint and a radius that is sure to hold the exact result. `tape` records the
arithmetic; `of_numpy`, `of_jax` and `of_torch` put each framework's operations in its terms.
"""
