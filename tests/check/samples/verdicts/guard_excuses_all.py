# FAIL: the L1 slope lacks sign(w). Without the unrelated guard on w[0] it does FAIL
import numpy as np

from study import assert_gradient

w = np.array([0.2, 0.5, 0.7])
loss = lambda w: np.abs(w[1:]).sum() + np.log(np.maximum(w[0], 1e-8))
grad = lambda w: np.array([(w[0] > 1e-8) / w[0], 1, 1])
v = assert_gradient(grad, w, loss=loss)
print(v.proved, v)
try:
    assert_gradient(
        lambda w: np.array([2 * w[0], 1, 1]), w, loss=lambda w: np.abs(w[1:]).sum() + w[0] ** 2
    )
except AssertionError as e:
    print("no guard:", str(e).splitlines()[0])
