# FAIL: (or an error) each gradient comes back under the wrong key or in the wrong place
import numpy as np

from study import assert_gradient

r = np.random.default_rng(0)
W, b, X = r.normal(size=(3, 2)), r.normal(size=2), r.normal(size=(4, 3))


def f(W, b):
    return ((X @ W + b) ** 2).sum()


def dW(W, b):
    return 2 * X.T @ (X @ W + b)


def db(W, b):
    return 2 * (X @ W + b).sum(0)


for v in (
    assert_gradient(
        lambda p: {"W": db(**p), "b": dW(**p)}, {"W": W, "b": b}, loss=lambda p: f(**p)
    ),
    assert_gradient(lambda p: [db(*p), dW(*p)], [W, b], loss=lambda p: f(*p)),
    assert_gradient(lambda W, b: (db(W, b), dW(W, b)), W, b, loss=f, wrt=("W", "b")),
):
    print(v.proved, str(v).splitlines()[0], str(v).splitlines()[-1])
