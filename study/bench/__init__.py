"""Timing: each implementation in a process of its own, one after another."""
