"""The subject of the study: the gradient of mean((Xw − y)²)/2, obtained in several ways.

X is n × d, w has d entries and y has n. An intercept is a column of ones in X.
"""
