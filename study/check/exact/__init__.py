"""Any function, run again in ball arithmetic: its true value, and its true derivative.

A ball is a midpoint and a radius that is sure to hold the exact result. A tape records the steps,
and separate passes evaluate, differentiate and audit them. Nothing here knows a framework.
"""
