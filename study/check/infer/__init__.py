"""Calling functions as people write them, and choosing the check that fits."""
