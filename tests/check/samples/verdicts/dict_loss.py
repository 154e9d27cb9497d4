# PASS: the gradient of the entry named "loss"
import numpy as np


def loss(w):
    return {"data": w @ w, "loss": w @ w + w.sum()}


def gradient(w):
    return 2 * w + 1


example = dict(w=np.array([0.5, -1, 2]))
