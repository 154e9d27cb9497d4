"""Least squares: its exact gradient, the bound on its rounding, its probes and its mistakes."""
