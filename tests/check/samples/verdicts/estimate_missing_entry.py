# FAIL: (or INCONCLUSIVE) the last entry is 0 where it should be 0.02*w; finite differences in float32
import numpy as np
import scipy.special as sp

from study import assert_gradient

w = np.random.default_rng(1).normal(size=20).astype("f4")
loss = lambda w: sp.i0(w[:-1]).sum() + 0.01 * w[-1] ** 2
v = assert_gradient(lambda w: np.append(sp.i1(w[:-1]), np.float32(0)), w, loss=loss)
print(
    v.proved,
    v,
    "\nmissing, as a share of the norm:",
    abs(0.02 * w[-1]) / np.linalg.norm(sp.i1(w[:-1])),
)
