"""Logistic regression: the chance of a yes is σ(Xw).

X is n × d, w has d entries, and y has n, each 0.0 or 1.0.
"""
