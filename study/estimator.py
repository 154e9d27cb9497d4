"""The name under which the pickles of earlier releases look for the estimator."""

from study.fit.estimator import LinearRegression

__all__ = ["LinearRegression"]
