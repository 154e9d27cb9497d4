"""Ridge regression: least squares, with a penalty on large coefficients.

X is n × d, w has d entries and y has n.
"""
