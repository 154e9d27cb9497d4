"""Fitting a table: reading it, the exact closed form, descent and the estimator."""
