"""Calling a user's code: its arguments, its state, its source lines, and a limit on its loops."""
