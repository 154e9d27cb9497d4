# PASS: the usual overflow clip, not reached by the example
import numpy as np


def sigmoid(z):
    return 1 / (1 + np.exp(-np.clip(z, -250, 250)))


def loss(z):
    return sigmoid(z).sum()


def gradient(z):
    return sigmoid(z) * (1 - sigmoid(z))


example = dict(z=np.array([1.0, -2.0, 80.0]))
