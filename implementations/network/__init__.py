"""A network with one hidden layer of k units, which predicts tanh(XU)·v.

X is n × d and y has n entries. w is (d + 1) × k: U, with v as a last row.
"""
