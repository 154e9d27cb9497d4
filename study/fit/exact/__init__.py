"""The exact closed form of least squares, and what follows from it."""
