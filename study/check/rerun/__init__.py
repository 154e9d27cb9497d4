"""A user's code, run again in float64 by the framework's own kernels.

It needs no rule for any operation, takes any size, and costs a few real calls.
"""


class CannotWiden(Exception):
    """The code does something that has no meaning in another precision. The message says what."""
