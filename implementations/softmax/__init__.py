"""Softmax regression: the chances of k classes are in proportion to exp(Xw).

X is n × d, w is d × k, and y has n whole numbers from 0 to k − 1.
"""
