# PASS: Newton's root ends at once for a=2
import scipy.special as sp

from study import assert_gradient


def root(a):
    x = sp.i0(0 * a)  # 1, by way of an operation with no rule
    while abs(x * x - a) > 1e-12:
        x = (x + a / x) / 2
    return x


print(assert_gradient(lambda a: 0.5 / root(a), 2.0, loss=root))
